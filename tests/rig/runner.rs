//! Runs a program with an environment that holds only what it is given.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use super::api::Api;
use super::daemon::Daemon;
use super::leases::expire_leases_of;
use super::output::Output;
use super::process::{Process, Signal, command_line, free_port};
use super::tools::{self, Tool};

/// A command line that can be cloned and added to.
#[derive(Clone)]
pub struct Invocation {
    program: PathBuf,
    args: Vec<OsString>,
    env: BTreeMap<String, OsString>,
    folder: PathBuf,
    deadline: Duration,
    lease_cluster: Option<Api>,
}

impl Invocation {
    /// Runs in `home`, which is also its `HOME`.
    pub fn new(program: impl Into<PathBuf>, home: &Path) -> Invocation {
        std::fs::create_dir_all(home).unwrap();
        Invocation {
            program: program.into(),
            args: Vec::new(),
            env: [("HOME".into(), home.into()), ("PATH".into(), tools::system_path())].into(),
            folder: home.to_owned(),
            deadline: Duration::from_secs(120),
            lease_cluster: None,
        }
    }

    /// moorline, with the renderers on its `PATH` and its home, cache and temporary files under `folder`.
    pub fn moorline(binary: impl Into<PathBuf>, folder: &Path, kubeconfig: &Path) -> Invocation {
        std::fs::create_dir_all(folder.join("tmp")).unwrap();
        [tools::HELM, tools::KUSTOMIZE, tools::SOPS]
            .into_iter()
            .fold(Invocation::new(binary, &folder.join("home")), Invocation::tool)
            .env("TMPDIR", folder.join("tmp"))
            .env("MOORLINE_CACHE_DIR", folder.join("cache"))
            .env("MOORLINE_KUBECONFIG", kubeconfig)
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Invocation {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn args(self, args: &[&str]) -> Invocation {
        args.iter().fold(self, Invocation::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Invocation {
        self.env.insert(name.to_owned(), value.as_ref().to_owned());
        self
    }

    pub fn without_env(mut self, name: &str) -> Invocation {
        self.env.remove(name);
        self
    }

    pub fn kubeconfig(self, path: &Path) -> Invocation {
        self.env("MOORLINE_KUBECONFIG", path)
    }

    /// Puts a tool first on `PATH`.
    pub fn tool(self, tool: Tool) -> Invocation {
        let path = [tool.folder()].into_iter().chain(std::env::split_paths(&self.env["PATH"]));
        let path = std::env::join_paths(path).unwrap();
        self.env("PATH", path)
    }

    pub fn in_folder(mut self, folder: &Path) -> Invocation {
        self.folder = folder.to_owned();
        self
    }

    /// How long it may run before that is a failure.
    pub fn deadline(mut self, deadline: Duration) -> Invocation {
        self.deadline = deadline;
        self
    }

    /// If it is killed, its Leases in this cluster are expired once it is waited for or dropped. A test of
    /// the real wait sends the signal, and does neither.
    pub fn expiring_leases_in(mut self, cluster: &Api) -> Invocation {
        self.lease_cluster = Some(cluster.clone());
        self
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).env_clear().envs(&self.env).current_dir(&self.folder);
        command
    }

    #[track_caller]
    pub fn run(&self) -> Output {
        self.spawn().finish()
    }

    pub fn spawn(&self) -> Running {
        let mut command = self.command();
        let started = Instant::now();
        let process = Process::spawn(&mut command);
        Running {
            process,
            line: command_line(&command),
            started,
            deadline: self.deadline,
            lease_cluster: self.lease_cluster.clone(),
        }
    }

    /// Starts a `run` command, adding `--listen` with a free loopback port.
    pub fn daemon(self) -> Daemon {
        let port = free_port();
        Daemon::new(self.args(&["--listen", &format!("127.0.0.1:{port}")]).spawn(), port)
    }
}

/// A command under way. Dropping it kills it.
pub struct Running {
    pub process: Process,
    pub line: String,
    started: Instant,
    deadline: Duration,
    lease_cluster: Option<Api>,
}

impl Running {
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        self.finish_within(self.deadline.saturating_sub(self.started.elapsed()))
    }

    #[track_caller]
    pub fn finish_within(&mut self, limit: Duration) -> Output {
        let status = self.process.wait(limit);
        let output = Output {
            line: self.line.clone(),
            elapsed: self.started.elapsed(),
            code: status.and_then(|status| status.code()),
            stdout: self.process.stdout(),
            stderr: self.process.stderr(),
        };
        assert!(status.is_some(), "still running at its deadline\n{output}");
        self.expire_leases_if_killed();
        output
    }

    fn expire_leases_if_killed(&mut self) {
        let was_killed = self.process.status().is_some_and(|status| status.code().is_none());
        if let Some(cluster) = self.lease_cluster.take().filter(|_| was_killed) {
            expire_leases_of(&cluster, self.process.pid());
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.process.signal(Signal::KILL);
            self.process.wait(self.deadline);
            self.expire_leases_if_killed();
        }
    }
}
