//! A running `moorline run`.

use parking_lot::Mutex;

use super::http::{CLIENT, Reply, send};
use super::output::Output;
use super::process::{Pid, Signal, is_listening, last_lines};
use super::runner::Running;
use super::wait::{PATIENCE, eventually};

/// Dropping it kills the daemon, and during a panic prints its log.
pub struct Daemon {
    running: Mutex<Running>,
    port: u16,
}

impl Daemon {
    pub(super) fn new(running: Running, port: u16) -> Daemon {
        Daemon { running: Mutex::new(running), port }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn pid(&self) -> Pid {
        self.running.lock().process.pid()
    }

    pub fn is_running(&self) -> bool {
        self.running.lock().process.status().is_none()
    }

    pub fn logs(&self) -> String {
        let running = self.running.lock();
        running.process.stdout() + &running.process.stderr()
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        self.eventually(&format!("{text:?} in the daemon's log"), || self.logs().contains(text));
    }

    /// Waits for a condition, but fails at once if the daemon has ended.
    #[track_caller]
    pub fn eventually(&self, what: &str, mut holds: impl FnMut() -> bool) {
        eventually(what, || !self.is_running() || holds());
        assert!(self.is_running(), "the daemon ended during the wait for: {what}");
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send(CLIENT.get(self.url() + path))
    }

    #[track_caller]
    pub fn post(&self, path: &str, headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Reply {
        let request = CLIENT.post(self.url() + path).body(body.into());
        self.send(headers.iter().fold(request, |request, (name, value)| request.header(*name, *value)))
    }

    /// Sends any request once the daemon listens.
    #[track_caller]
    pub fn send(&self, request: reqwest::RequestBuilder) -> Reply {
        self.eventually("the daemon to listen", || is_listening(self.port));
        send(request).unwrap()
    }

    /// The sum of a metric's series whose labels contain each of `labels`, such as `action="create"`.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        let page = self.get("/metrics").success().body;
        page.lines()
            .filter_map(|line| line.rsplit_once(' '))
            .filter(|(series, _)| series.split('{').next() == Some(name))
            .filter(|(series, _)| labels.iter().all(|label| series.contains(label)))
            .map(|(_, value)| value.parse::<f64>().unwrap())
            .sum()
    }

    /// SIGTERM, and the wait for it to end.
    #[track_caller]
    pub fn terminate(&self) -> Output {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// SIGKILL, and the wait for it to end. See [`super::runner::Invocation::expiring_leases_in`].
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.wait();
    }

    /// SIGSTOP: it holds its Leases and connections, and does nothing.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Waits for it to end by itself.
    #[track_caller]
    pub fn wait(&self) -> Output {
        self.running.lock().finish_within(PATIENCE)
    }

    pub fn signal(&self, signal: Signal) {
        self.running.lock().process.signal(signal);
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = last_lines(&self.logs(), 200);
            eprintln!("--- log of `{}`\n{log}", self.running.lock().line);
        }
    }
}
