//! What the tour runs on, and how its commands are shown.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use anstream::println;
use anstyle::Style;
use serde_json::Value;
use tempfile::TempDir;

use crate::rig::daemon::Daemon;
use crate::rig::plane::Plane;
use crate::rig::process::{command_line, scratch};
use crate::rig::repo::Repo;
use crate::rig::runner::Invocation;
use crate::rig::tools;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Stage {
    pub plane: Arc<Plane>,
    pub repo: Repo,
    binary: PathBuf,
    kubeconfig: PathBuf,
    folder: TempDir,
}

impl Stage {
    pub fn set() -> Stage {
        heading("Build moorline, and start etcd, an API server and the controllers on loopback");
        let binary = build();
        let plane = Plane::start();
        println!("The cluster is at {}. No container runs: a stand-in writes the Pods' status.", plane.url);

        let folder = scratch("demo");
        let repo = Repo::create(folder.path(), "deploy");
        repo.copy_in(&Path::new(PROJECT).join("examples/repository"), ".").push("Add the shop");
        println!("The git repository, a copy of examples/repository, is in {}.", repo.folder());
        Stage { kubeconfig: plane.kubeconfig(&plane.new_admin()), plane, repo, binary, folder }
    }

    pub fn moorline(&self, args: &[&str], expected_exit: i32) {
        show(self.invocation().args(args), expected_exit);
    }

    pub fn kubectl(&self, args: &[&str]) {
        let kubectl = Invocation::new(tools::KUBECTL.path(), &self.folder.path().join("home"));
        show(kubectl.env("KUBECONFIG", &self.kubeconfig).args(args), 0);
    }

    pub fn daemon(&self, args: &[&str]) -> Daemon {
        heading("Start the daemon");
        prompt(&format!("moorline {} &", args.join(" ")));
        let daemon = self.invocation().args(args).daemon();
        daemon.eventually("the daemon to be ready", || daemon.get("/readyz").is_success());
        daemon
    }

    pub fn push(&self, subject: &str) -> String {
        prompt(&format!("git commit -am '{subject}' && git push"));
        self.repo.push(subject)
    }

    /// Lines that point a shell at this cluster, repository and binary.
    pub fn shell_setup(&self) -> String {
        let tools = [tools::KUBECTL, tools::HELM, tools::KUSTOMIZE, tools::SOPS].map(tools::Tool::folder);
        let path =
            env::join_paths([self.binary.parent().unwrap().to_owned()].into_iter().chain(tools)).unwrap();
        [
            format!("export PATH=\"{}:$PATH\"", path.display()),
            format!("export KUBECONFIG=\"{}\"", self.kubeconfig.display()),
            "export MOORLINE_KUBECONFIG=\"$KUBECONFIG\"".to_owned(),
            format!("export MOORLINE_CACHE_DIR=\"{}/shell-cache\"", self.folder.path().display()),
            format!("cd \"{}\"", self.repo.folder()),
        ]
        .join("\n")
    }

    fn invocation(&self) -> Invocation {
        Invocation::moorline(&self.binary, self.folder.path(), &self.kubeconfig).in_folder(&self.repo.work)
    }
}

pub fn heading(text: &str) {
    let bold = Style::new().bold();
    println!("\n{bold}== {text}{bold:#}");
}

fn prompt(line: &str) {
    let dim = Style::new().dimmed();
    println!("{dim}$ {line}{dim:#}");
}

/// Runs a command on this terminal, so that its colours and progress show.
fn show(invocation: Invocation, expected_exit: i32) {
    let mut command = invocation.command();
    command.envs(env::vars_os().filter(|(name, _)| name == "TERM" || name == "NO_COLOR"));
    let line = command_line(&command);
    prompt(&line);
    let status = command.stdin(Stdio::null()).status().unwrap();
    assert!(
        status.code() == Some(expected_exit),
        "`{line}` should exit with {expected_exit}, but gave {status}"
    );
}

/// Cargo builds no binaries for an example, so ask it to.
fn build() -> PathBuf {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Naming the example keeps the features of the dependencies that are already built.
    cargo.args(["build", "--bin=moorline", "--example=demo", "--message-format=json-render-diagnostics"]);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    // `cargo run` sets these, and build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let built = cargo.current_dir(PROJECT).stderr(Stdio::inherit()).output().expect("cargo on PATH");
    assert!(built.status.success(), "moorline did not build");
    serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<Value>()
        .map(Result::unwrap)
        .filter(|message| message["target"]["name"] == "moorline")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .expect("cargo to name the binary")
}
