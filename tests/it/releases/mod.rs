//! Releases as teams ship them: charts, order, hooks, health, rollback, other clusters and tenants.

mod across;
mod adopting;
mod approvals;
mod charts;
mod clusters;
mod controllers;
mod corpus;
mod health;
mod helm_parity;
mod hooks;
mod incidents;
mod inputs;
mod lost_state;
mod order;
mod renaming;
mod rollback;
mod standing_still;
mod teardown;
mod tenants;

use crate::support::*;

const HOOK: &str = "moorline.dev/hook";
const WAVE: &str = "moorline.dev/wave";
const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";

/// A release in a folder of its name.
fn declare(world: &World, name: &str, spec: Value, objects: &[Value]) {
    world.repo.put_release(name, objects).put(&format!("{name}/moorline.yaml"), &[release(name, spec)]);
}

/// A release of a chart with one template, in a folder of its name.
fn declare_chart(world: &World, name: &str, spec: Value, template: &str) {
    world
        .repo
        .put(&format!("{name}/moorline.yaml"), &[release(name, spec.with("/path", "chart"))])
        .write(&format!("{name}/chart/Chart.yaml"), CHART)
        .write(&format!("{name}/chart/templates/all.yaml"), template);
}

#[track_caller]
fn push_and_sync(world: &World) -> Output {
    world.repo.push("Change");
    world.sync()
}

fn phase(world: &World, release: &str) -> Value {
    world.release_status(release)["status"]["phase"].clone()
}

fn message(world: &World, release: &str) -> String {
    world.release_status(release)["status"]["message"].as_str().unwrap_or_default().to_owned()
}

/// The revisions of `shop`, each with its outcome.
fn history(world: &World) -> Vec<String> {
    let report = world.run(&["history", "shop", "-o", "json"]).exits(0).json();
    let revisions = report["releases"][0]["revisions"].as_array().unwrap().iter();
    revisions.map(|it| format!("{} {}", it["revision"], it["outcome"].as_str().unwrap())).collect()
}

/// The names of the objects that got this verb, in order. An apply is a `patch`.
fn written(world: &World, mark: Mark, verb: &str) -> Vec<String> {
    world.managed_writes_since(mark).verb(verb).iter().map(|call| call.name.clone()).collect()
}

/// A CRD whose objects have a status subresource.
fn with_status(kind: &CustomKind) -> Value {
    kind.definition().with("/spec/versions/0/subresources/status", json!({}))
}

/// A config with the world's repository, to which `settings` are added, and the given clusters.
fn config(world: &World, settings: Value, clusters: Value) -> String {
    let repository = settings.with("/url", world.repo.url()).with("/namespace", &*world.namespace);
    world.file("config.yaml", yaml(&[json!({"repositories": [repository], "clusters": clusters})]))
}
