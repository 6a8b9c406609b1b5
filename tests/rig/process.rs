//! Processes, folders and ports that end with the program that made them, however it ends.
//!
//! Destructors run neither for statics nor after SIGKILL. So the cleaning is left to small shells that block
//! on a pipe from this program, which the kernel closes when it is gone.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub use rustix::process::{Pid, Signal};
use tempfile::TempDir;

/// A running program. It and its children are killed on drop, or when this program dies.
pub struct Process {
    child: Child,
    watchdog: Child,
    logs: TempDir,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Process {
        // The watchdog leads the process group, so the child is never unwatched.
        let watchdog = when_gone("kill -s KILL 0", Path::new(""));
        let logs = scratch("logs");
        let child = command
            .process_group(Pid::from_child(&watchdog).as_raw_pid())
            .stdin(Stdio::null())
            .stdout(File::create(logs.path().join("stdout")).unwrap())
            .stderr(File::create(logs.path().join("stderr")).unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        Process { child, watchdog, logs }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&mut self, signal: Signal) {
        if self.status().is_none() {
            rustix::process::kill_process(self.pid(), signal).unwrap();
        }
    }

    /// How it ended, or `None` while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// `None` if it still runs after `limit`.
    pub fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        while self.status().is_none() && start.elapsed() < limit {
            let pause = (start.elapsed() / 100).clamp(Duration::from_millis(2), Duration::from_millis(20));
            std::thread::sleep(pause);
        }
        self.status()
    }

    /// Waits for a server to come up, and shows its log if it dies or never does.
    #[track_caller]
    pub fn wait_until_serving(&mut self, name: &str, mut serves: impl FnMut() -> bool) {
        let settled = super::wait::poll(Duration::from_secs(180), || {
            (self.status().is_some() || serves()).then_some(())
        });
        if settled.is_none() || self.status().is_some() {
            panic!("{name} did not come up:\n{}", last_lines(&self.stderr(), 30));
        }
    }

    pub fn stdout(&self) -> String {
        self.log("stdout")
    }

    pub fn stderr(&self) -> String {
        self.log("stderr")
    }

    fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join(name)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes the watchdog's pipe first.
        let _ = self.watchdog.wait();
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs a helper program that must succeed, and returns its standard output.
#[track_caller]
pub fn run(command: &mut Command) -> String {
    let mut process = Process::spawn(command);
    match process.wait(Duration::from_secs(900)) {
        Some(status) if status.success() => process.stdout(),
        status => panic!(
            "`{}` {}:\n{}{}",
            command_line(command),
            status.map_or("did not end".to_owned(), |status| format!("failed ({status})")),
            process.stdout(),
            process.stderr()
        ),
    }
}

pub fn command_line(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name().unwrap_or_default();
    let words = [program].into_iter().chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

pub fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    lines[lines.len().saturating_sub(count)..].concat()
}

fn when_gone(script: &str, argument: &Path) -> Child {
    Command::new("/bin/sh")
        .args(["-c", &format!("trap '' HUP INT TERM; read -r _; {script}"), "watchdog"])
        .arg(argument)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("a shell")
}

/// The folder that holds every temporary file of this run.
pub fn scratch_root() -> &'static Path {
    static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
        let root = TempDir::with_prefix("moorline-rig-").unwrap().keep().canonicalize().unwrap();
        // The second round takes what a dying server wrote during the first.
        let janitor = when_gone(r#"rm -rf "$1"; sleep 1; rm -rf "$1""#, &root);
        (root, janitor)
    });
    &ROOT.0
}

pub fn scratch(purpose: &str) -> TempDir {
    TempDir::with_prefix_in(format!("{purpose}-"), scratch_root()).unwrap()
}

pub fn empty_home() -> &'static Path {
    static HOME: LazyLock<TempDir> = LazyLock::new(|| scratch("home"));
    HOME.path()
}

/// Writes a file, making its folders.
pub fn write_file(path: impl Into<PathBuf>, content: impl AsRef<[u8]>) -> PathBuf {
    let path = path.into();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    path
}

/// A loopback port that nothing listens on. It lies below the range that the kernel gives to outgoing
/// connections, so none takes it before its server starts, or while that restarts.
pub fn free_port() -> u16 {
    static TAKEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let port = fastrand::u16(12_000..30_000);
        // Trying to bind it would let a child that another thread is starting hold it for a moment.
        if TAKEN.lock().insert(port) && !is_listening(port) {
            return port;
        }
    }
}

pub fn is_listening(port: u16) -> bool {
    std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
}
