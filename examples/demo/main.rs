//! A tour of moorline on real control planes that it starts on loopback.
//!
//! `cargo run --example demo`, or with `-- --keep` to leave it all running afterwards.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod fleet;
#[path = "../../tests/rig/mod.rs"]
pub mod rig;
mod stage;

use std::time::Instant;

use clap::Parser;
use fleet::Fleet;
use rig::api::condition;
use rig::daemon::Daemon;
use serde_json::Value;
use stage::{Stage, heading};

const NAMESPACE: &str = "shop-staging";
const PATH: &str = "clusters/staging";
const RELEASES: &str = "clusters/staging/moorline.yaml";

/// A tour of moorline on a throwaway Kubernetes control plane.
#[derive(Parser)]
struct Options {
    /// Leave the cluster and the daemon running afterwards, and print how to use them
    #[arg(long)]
    keep: bool,
}

fn main() {
    let options = Options::parse();
    // The rig reports a failure, such as a missing installer, by a panic whose message says it all.
    std::panic::set_hook(Box::new(|failure| {
        eprintln!("error: {}", failure.payload_as_str().unwrap_or("the demo failed"));
    }));

    let stage = Stage::set();
    install(&stage);
    preview(&stage);
    let daemon = stage.daemon(&["run", &stage.repo.url(), "--path", PATH]);
    push(&stage, &daemon);
    undo_manual_edit(&stage, &daemon);
    prune(&stage, &daemon);
    let fleet = Fleet::start(&stage);
    fleet.install();
    fleet.fail_at_the_canary();

    if options.keep {
        keep(&stage, &daemon);
    }
    daemon.terminate().exits(0);
    println!("\nThat is all. To try it yourself: cargo run --example demo -- --keep");
}

fn install(stage: &Stage) {
    heading("Install a database from a chart, then migrate it and start the shop");
    stage.moorline(&["sync", &stage.repo.url(), "--path", PATH], 0);
}

fn preview(stage: &Stage) {
    heading("Change the shop's image, and see what that would do before committing it");
    stage.repo.edit(RELEASES, "1.27.4", "1.27.5");
    stage.moorline(&["diff", ".", "--path", PATH], 1);
}

fn push(stage: &Stage, daemon: &Daemon) {
    heading("Push it, and the daemon deploys it");
    stage.push("Upgrade the shop");
    watch(daemon, "The shop runs nginx:1.27.5", || {
        let shop = shop(stage);
        shop["spec"]["template"]["spec"]["containers"][0]["image"] == "nginx:1.27.5"
            && shop["status"]["observedGeneration"] == shop["metadata"]["generation"]
            && condition(&shop, "Progressing")["reason"] == "NewReplicaSetAvailable"
    });
}

fn undo_manual_edit(stage: &Stage, daemon: &Daemon) {
    heading("Edit the cluster by hand, and the daemon undoes it");
    stage.kubectl(&["-n", NAMESPACE, "set", "image", "deployment/shop", "shop=nginx:latest"]);
    watch(daemon, "The image is nginx:1.27.5 again", || {
        shop(stage)["spec"]["template"]["spec"]["containers"][0]["image"] == "nginx:1.27.5"
    });
}

fn prune(stage: &Stage, daemon: &Daemon) {
    heading("Remove a Service from git, and the daemon prunes it");
    stage.kubectl(&["-n", NAMESPACE, "get", "service", "shop-preview"]);
    stage.repo.edit(RELEASES, "  components: [../../apps/shop/components/preview]\n", "");
    let commit = stage.push("Drop the preview Service");
    watch(daemon, "The Service is gone", || {
        stage.plane.api.get("Service", NAMESPACE, "shop-preview").is_none()
    });
    stage.moorline(&["status", "--wait", "--commit", &commit], 0);
    stage.moorline(&["history", "shop"], 0);
}

fn keep(stage: &Stage, daemon: &Daemon) -> ! {
    heading("It is all still running. In another terminal:");
    println!("{}", stage.shell_setup());
    println!("moorline status");
    println!("kubectl -n {NAMESPACE} get all");
    println!("$EDITOR {RELEASES}");
    println!("moorline diff . --path {PATH}");
    println!("git commit -am 'Try something' && git push origin main");
    println!("\nThe daemon listens on {}. Ctrl-C stops it and removes everything.", daemon.url());
    loop {
        std::thread::park();
    }
}

fn shop(stage: &Stage) -> Value {
    stage.plane.api.get("Deployment", NAMESPACE, "shop").unwrap_or_default()
}

/// Waits until the cluster shows what is claimed, and only then says it.
fn watch(daemon: &Daemon, claim: &str, holds: impl FnMut() -> bool) {
    let start = Instant::now();
    daemon.eventually(claim, holds);
    println!("{claim}, after {:.1} s.", start.elapsed().as_secs_f64());
}
