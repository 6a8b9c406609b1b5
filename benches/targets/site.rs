//! A fresh control plane, and a repository with the workload for one tool to deploy there.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use crate::measure::{self, Cost, DEADLINE};
use crate::rig::audit::{Call, Calls};
use crate::rig::manifests::namespace;
use crate::rig::output::Output;
use crate::rig::plane::{Plane, User};
use crate::rig::process::{Process, scratch};
use crate::rig::repo::Repo;
use crate::rig::runner::Invocation;
use crate::rig::tools::{self, Tool};
use crate::rig::wait::poll;
use crate::support::git_server::GitServer;
use crate::workload::{NAMESPACE, Shape};

/// The workload's place in the repository, named so that the repository can also be a chart.
pub const FOLDER: &str = "templates";

pub struct Site {
    pub shape: Shape,
    pub repo: Repo,
    pub user: User,
    controllers: Option<Process>,
    pub plane: Arc<Plane>,
    git: GitServer,
    kubeconfig: PathBuf,
    turns: usize,
    folder: TempDir,
}

/// One ConfigMap's new value.
#[derive(PartialEq)]
pub struct Change {
    pub app: String,
    pub setting: String,
}

impl Site {
    pub fn new(shape: Shape) -> Site {
        let (plane, folder) = (Plane::start_light(), scratch("site"));
        plane.api.create("bench", "", &namespace(NAMESPACE));
        let repo = Repo::create(folder.path(), "apps");
        shape.write(&repo, FOLDER);
        repo.push("Add the apps");
        let user = plane.new_admin();
        let (git, kubeconfig) = (GitServer::public(&repo), plane.kubeconfig(&user));
        Site { shape, repo, user, controllers: None, plane, git, kubeconfig, turns: 0, folder }
    }

    /// `verb` on the repository, which it fetches over HTTP.
    pub fn moorline(&self, binary: &Path, verb: &str) -> Invocation {
        let source = [verb, &self.git.url(&self.repo), "--name", &self.repo.name, "-n", NAMESPACE];
        Invocation::moorline(binary, self.folder.path(), &self.kubeconfig).args(&source)
    }

    /// A peer, in the work tree.
    pub fn tool(&self, tool: Tool) -> Invocation {
        Invocation::new(tool.path(), &self.folder.path().join("home"))
            .env("KUBECONFIG", &self.kubeconfig)
            .tool(tools::KUBECTL)
            .in_folder(&self.repo.work)
            .deadline(DEADLINE)
            .args(&["--namespace", NAMESPACE])
    }

    pub fn measure(&self, command: &Invocation, exit: i32) -> (Cost, Output, Calls) {
        measure::run(&self.plane, &self.user, command, exit)
    }

    pub fn cache(&self) -> PathBuf {
        self.folder.path().join("cache")
    }

    pub fn clear_cache(&self) {
        std::fs::remove_dir_all(self.cache()).unwrap();
    }

    pub fn next_app(&mut self) -> String {
        self.turns += 1;
        self.shape.app(self.turns)
    }

    /// Commits a one-line change to the next app, and does not push it.
    pub fn commit_change(&mut self) -> Change {
        let change = Change { app: self.next_app(), setting: format!("turn-{}", self.turns) };
        self.shape.write_app(&self.repo, FOLDER, &change.app, &change.setting);
        self.repo.git(&["commit", "--quiet", "--all", "--message", &change.setting]);
        change
    }

    pub fn live_setting(&self, app: &str) -> String {
        let live = self.plane.api.get("ConfigMap", NAMESPACE, app).unwrap();
        live["data"]["key"].as_str().unwrap().to_owned()
    }

    /// Starts the real controllers that make Deployments healthy.
    pub fn start_controllers(&mut self) {
        self.controllers = Some(Process::spawn(tools::CONTROLLER_MANAGER.command().args([
            &format!("--kubeconfig={}", self.plane.kubeconfig(&self.plane.new_admin()).display()),
            "--controllers=deployment-controller,replicaset-controller",
            "--secure-port=0",
            "--leader-elect=false",
            "--kube-api-qps=2000",
            "--kube-api-burst=2000",
        ])));
    }

    /// Waits until the controllers have rolled out every Deployment, and so have nothing left to do.
    pub fn await_rollouts(&self) {
        let all_done = || {
            let deployments = self.plane.api.read("/apis/apps/v1/deployments").success().body;
            (deployments.matches("NewReplicaSetAvailable").count() == self.shape.apps).then_some(())
        };
        poll(DEADLINE, all_done).expect("every Deployment to be rolled out");
    }
}

/// Whether a request is about one of the workload's objects, and not about a tool's own state.
pub fn touches_workload(call: &Call) -> bool {
    call.namespace == NAMESPACE && call.name.starts_with("app-")
}
