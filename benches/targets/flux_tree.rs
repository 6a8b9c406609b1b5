//! The tree of a public Flux repository with 172 releases, beside flux-local.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use serde_json::Value;

use crate::measure::{DEADLINE, median};
use crate::peers::FLUX;
use crate::report::{Report, time};
use crate::rig::plane::{User, write_kubeconfig};
use crate::rig::process::{free_port, run, scratch};
use crate::rig::repo::Repo;
use crate::rig::runner::Invocation;
use crate::rig::tools::{KUSTOMIZE, Tool, install_once, tool};

const PYTHON: Tool = tool("python", "python", "3.13");
const FLUX_LOCAL: &str = "8.4.0";
const REPOSITORY: &str = "repositories/bjw-s-home-ops";

pub fn tree(binary: &Path, corpus: &Path, runs: u8, report: &mut Report) {
    let expected = std::fs::read(corpus.join(format!("{REPOSITORY}.expected.json"))).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    let text = |field: &str| expected[field].as_str().unwrap();
    let releases = expected["releases"].as_array().unwrap();

    // flux-local needs a git repository.
    let folder = scratch("flux-tree");
    let repo = Repo::create(folder.path(), "home-ops");
    repo.copy_in(&corpus.join(REPOSITORY), ".").commit("Import");
    let nobody = User { name: "nobody".to_owned(), token: "none".to_owned() };
    let kubeconfig = write_kubeconfig(folder.path(), &format!("https://127.0.0.1:{}", free_port()), &nobody);
    let peer = Invocation::new(flux_local(), &folder.path().join("home"))
        .env("KUBECONFIG", &kubeconfig)
        .tool(FLUX)
        .tool(KUSTOMIZE)
        .args(&["build", "ks", "-A", "--path", text("path")]);
    let alias = format!("{}#{}", text("url"), text("branch"));

    let timed = |command: Invocation, exit| {
        let (command, started) = (command.in_folder(&repo.work).deadline(DEADLINE), Instant::now());
        let output = command.run().exits(exit);
        (started.elapsed(), output)
    };
    let in_turn = |_| {
        let empty_cache = scratch("cache");
        let own = Invocation::moorline(binary, empty_cache.path(), &kubeconfig)
            .args(&["tree", ".", "--from", "flux", "--path", text("path"), "--alias", &alias])
            .args(&["--offline", "-o", "json"]);
        let (own, tree) = timed(own, 1);
        assert_eq!(tree.json()["releases"].as_array().unwrap().len(), releases.len() + 1);
        let (peer, built) = timed(peer.clone(), 0);
        let charts = releases.iter().filter(|release| release["kind"] == "HelmRelease").count();
        assert!(built.stdout.matches("\nkind: HelmRelease\n").count() >= charts);
        (own, peer)
    };
    let times: Vec<_> = (0..runs).map(in_turn).collect();
    let (own, peer) = (median(times.iter().map(|it| it.0)), median(times.iter().map(|it| it.1)));
    let ratio = peer.as_secs_f64() / own.as_secs_f64();
    report.target(
        &format!("`tree --offline` of a Flux repository with {} releases", releases.len()),
        "4 times faster than flux-local",
        format!("{ratio:.1} times ({} against {})", time(own), time(peer)),
        ratio >= 4.0,
    );
}

/// Its makers publish it on PyPI only.
fn flux_local() -> PathBuf {
    let python = PYTHON.path();
    let prefix = install_once(&format!("flux-local-{FLUX_LOCAL}"), |prefix| {
        run(Command::new(python).args(["-m", "venv"]).arg(prefix));
        run(Command::new(prefix.join("bin/pip")).args([
            "install",
            "--quiet",
            &format!("flux-local=={FLUX_LOCAL}"),
        ]));
    });
    prefix.join("bin/flux-local")
}
