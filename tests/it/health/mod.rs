//! When a release is Ready: operators, workloads and hooks.

mod config_checks;
mod hooks;
mod paused;
mod workloads;

use crate::support::*;

const HOOK: &str = "moorline.dev/hook";
const WAVE: &str = "moorline.dev/wave";

/// The release `shop`, in a folder of its name.
fn declare(world: &World, spec: Value, objects: &[Value]) {
    world.repo.put_release("shop", objects).put("shop/moorline.yaml", &[release("shop", spec)]);
}

/// The release `shop`, of a chart with these objects.
fn declare_chart(world: &World, spec: Value, objects: &[Value]) {
    world
        .repo
        .put("shop/moorline.yaml", &[release("shop", spec.with("/path", "chart"))])
        .write("shop/chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n")
        .put("shop/chart/templates/all.yaml", objects);
}

/// Installs the CRD, with a status subresource. The test stands in for its operator.
fn install(world: &World, kind: CustomKind) -> CustomKind {
    world.apply(&kind.definition().with("/spec/versions/0/subresources/status", json!({})));
    eventually("the CRD", || {
        condition(&world.get("CustomResourceDefinition", &kind.name()), "Established")["status"] == "True"
    });
    kind
}

/// Writes an object's status, once the object exists.
fn report(world: &World, kind: &CustomKind, name: &str, status: Value) {
    eventually("the object", || world.exists(&kind.path(), name));
    world.patch_as("operator", &kind.path(), &format!("{name}/status"), json!({"status": status}));
}

fn phase(world: &World) -> Value {
    world.release_status("shop")["status"]["phase"].clone()
}

fn message(world: &World) -> String {
    world.release_status("shop")["status"]["message"].as_str().unwrap_or_default().to_owned()
}
