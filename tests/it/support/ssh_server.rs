//! OpenSSH on loopback, admitting one key.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Process, Repo, free_port, run, scratch, tools, write_file};
use crate::rig::process::is_listening;

pub struct SshServer {
    pub port: u16,
    pub user: String,
    /// The private key that it admits.
    pub client_key: PathBuf,
    process: Process,
    folder: TempDir,
}

/// A running `ssh-agent`.
pub struct SshAgent {
    /// For `SSH_AUTH_SOCK`.
    pub socket: PathBuf,
    _process: Process,
    _folder: TempDir,
}

impl SshServer {
    pub fn start() -> SshServer {
        let folder = scratch("sshd");
        let port = free_port();
        let host_key = ssh_key(folder.path(), "host");
        let client_key = ssh_key(folder.path(), "client");
        let config = [
            format!("ListenAddress 127.0.0.1:{port}"),
            format!("HostKey {}", host_key.display()),
            format!("AuthorizedKeysFile {}.pub", client_key.display()),
            format!("SetEnv PATH={}", tools::on_path("git").unwrap().parent().unwrap().display()),
            "AuthenticationMethods publickey".to_owned(),
            "DisableForwarding yes".to_owned(),
            "PidFile none".to_owned(),
            "StrictModes no".to_owned(),
            // Tests offer wrong keys on purpose.
            "PerSourcePenalties no".to_owned(),
        ];
        let config = write_file(folder.path().join("sshd_config"), config.join("\n"));
        let (mut sshd, user) = unprivileged_sshd(folder.path());
        let mut process = Process::spawn(sshd.args(["-D", "-e", "-f"]).arg(config));
        process.wait_until_serving("sshd", || is_listening(port));
        SshServer { port, user, client_key, process, folder }
    }

    pub fn url(&self, repo: &Repo) -> String {
        format!("ssh://{}@127.0.0.1:{}{}", self.user, self.port, repo.remote.display())
    }

    /// The `known_hosts` line for this server.
    pub fn known_host(&self) -> String {
        self.known_host_with(&self.folder.path().join("host"))
    }

    /// A `known_hosts` line for this address with another key, as if the server's had changed.
    pub fn stale_known_host(&self) -> String {
        self.known_host_with(&ssh_key(scratch("key").path(), "stale"))
    }

    /// Puts the key and `known_hosts` where a user keeps them under `home`.
    pub fn set_up_home(&self, home: &Path) {
        write_file(home.join(".ssh/known_hosts"), self.known_host());
        fs::copy(&self.client_key, home.join(".ssh/id_ed25519")).unwrap();
        fs::copy(self.client_key.with_extension("pub"), home.join(".ssh/id_ed25519.pub")).unwrap();
    }

    /// An agent that holds the admitted key.
    pub fn agent(&self) -> SshAgent {
        let folder = scratch("agent");
        let socket = folder.path().join("socket");
        let mut process = Process::spawn(tools::SSH_AGENT.command().args(["-D", "-a"]).arg(&socket));
        process.wait_until_serving("ssh-agent", || std::os::unix::net::UnixStream::connect(&socket).is_ok());
        run(tools::SSH_ADD.command().env("SSH_AUTH_SOCK", &socket).arg(&self.client_key));
        SshAgent { socket, _process: process, _folder: folder }
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }

    fn known_host_with(&self, key: &Path) -> String {
        format!("[127.0.0.1]:{} {}", self.port, fs::read_to_string(key.with_extension("pub")).unwrap())
    }
}

/// Makes an Ed25519 key `folder/name` with no passphrase, and `name.pub` beside it.
pub fn ssh_key(folder: &Path, name: &str) -> PathBuf {
    let key = folder.join(name);
    run(tools::SSH_KEYGEN.command().args(["-q", "-t", "ed25519", "-N", "", "-C", name, "-f"]).arg(&key));
    key
}

/// The start of sshd's command line, and the account that it can admit.
///
/// As root, sshd needs a system account and folder, which a test should not create. So there it runs as an
/// ordinary user of a private namespace, with a password file of its own.
fn unprivileged_sshd(folder: &Path) -> (Command, String) {
    if !rustix::process::geteuid().is_root() {
        return (tools::SSHD.command(), run(Command::new("id").arg("-un")).trim().to_owned());
    }
    let accounts =
        write_file(folder.join("passwd"), format!("git:*:1000:1000::{}:/bin/sh\n", folder.display()));
    let script = r#"mount --bind "$0" /etc/passwd && exec unshare --map-user=1000 --map-group=1000 "$@""#;
    let mut command = tools::isolated(Path::new("unshare"));
    command.args(["--map-root-user", "--mount", "sh", "-c", script]).arg(accounts).arg(tools::SSHD.path());
    (command, "git".to_owned())
}
