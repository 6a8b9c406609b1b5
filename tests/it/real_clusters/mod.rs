//! What kubectl can apply, and what controllers then do to it.

mod blanks;
mod confirming;
mod defaults;
mod discovery;
mod ignoring;
mod lenience;
mod managers;
mod order;
mod shared_crds;

use crate::support::*;

/// A release in a folder of its name.
fn declare(world: &World, name: &str, spec: Value, objects: &[Value]) {
    world.repo.put_release(name, objects).put(&format!("{name}/moorline.yaml"), &[release(name, spec)]);
}

/// Pushes the work tree. `diff` shows these steps, `sync` takes them, and nothing is left to do.
#[track_caller]
fn deploys(world: &World, steps: &[&str]) -> Output {
    world.repo.push("Change");
    world.diff().has_steps(steps);
    let sync = world.sync().exits(0).has_steps(steps);
    world.diff_with(&["--full"]).exits(0).has_steps(&[]);
    sync
}

/// A Deployment that has no Pod to wait for.
fn idle(name: &str) -> Value {
    deployment(name, image::GOOD).with("/spec/replicas", 0)
}

fn schema(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}
