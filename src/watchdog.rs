//! Ends a program and its children when moorline is done with it, or is itself killed.
//!
//! No destructor runs after SIGKILL, but the kernel does close a dead process's pipes. So a small shell waits
//! for the end of a pipe from moorline, and then kills.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
};

use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

/// Kills the process on the last line that it read, and its own process group.
const SCRIPT: &str = "trap '' HUP INT TERM; while read -r line; do pid=$line; done; kill -s KILL $pid 0";

/// Dropping it closes the pipe.
pub struct Watchdog(Option<Child>);

impl Watchdog {
    /// Starts `program` in the watchdog's process group. On a terminal it stays in moorline's group, the only
    /// one from which it may ask for a passphrase, and the watchdog is told its process ID.
    pub async fn spawn(program: &mut Command) -> io::Result<(Child, Self)> {
        let mut watchdog = Self::start()?;
        let is_on_terminal = io::stdin().is_terminal();
        if let Some(group) = watchdog.0.as_ref().and_then(Child::id).filter(|_| !is_on_terminal) {
            program.process_group(group.cast_signed());
        }
        let child = program.spawn()?;
        if let Some(pid) = child.id().filter(|_| is_on_terminal) {
            watchdog.tell(&pid.to_string()).await;
        }
        Ok((child, watchdog))
    }

    /// For a program that has ended, whose process ID may go to another.
    pub async fn dismiss(mut self) {
        self.tell("").await;
    }

    fn start() -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT]).env_clear().process_group(0);
        match shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
            // An image may have no shell. There, programs end with the container.
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self(None)),
            started => started.map(|shell| Self(Some(shell))),
        }
    }

    async fn tell(&mut self, line: &str) {
        if let Some(pipe) = self.0.as_mut().and_then(|shell| shell.stdin.as_mut()) {
            // A watchdog that someone killed is no reason to fail the program.
            drop(pipe.write_all(format!("{line}\n").as_bytes()).await);
        }
    }
}
