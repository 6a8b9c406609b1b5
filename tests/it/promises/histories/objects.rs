//! The manifests that histories are made of.

use base64::prelude::{BASE64_STANDARD, Engine};
use fastrand::Rng;

use super::place::{ELSEWHERE, ReleaseId};
use crate::support::*;

pub const PRUNE: &str = "moorline.dev/prune";
pub const REPLACE: &str = "moorline.dev/replace";
pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub const HOOK: &str = "helm.sh/hook";
pub const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";
/// An annotation that only people add.
pub const EXTRA: &str = "example.com/extra";
/// A ConfigMap of this name is immutable, and can only change by being replaced.
pub const FIXED: &str = "fixed";
/// Few, so that objects of different kinds, releases and owners often share one.
const NAMES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", FIXED];

pub fn pick<T>(random: &mut Rng, items: impl IntoIterator<Item = T>) -> Option<T> {
    random.choice(items.into_iter().collect::<Vec<_>>())
}

pub fn with_value(object: Value, value: &str) -> Value {
    match object["kind"].as_str().unwrap() {
        "ConfigMap" if name_of(&object) == FIXED => {
            object.with("/data/key", value).with("/immutable", true).annotated(REPLACE, "true")
        }
        "ConfigMap" => object.with("/data/key", value),
        "Secret" => object.with("/data/key", BASE64_STANDARD.encode(value)),
        _ => object.annotated("example.com/value", value),
    }
}

pub fn any_value(random: &mut Rng) -> String {
    format!("v{}", random.u8(..4))
}

pub fn any_object(random: &mut Rng, has_controllers: bool) -> Value {
    let name = random.choice(NAMES).unwrap();
    let bare = match random.u8(..8) {
        4 | 5 => object("v1", "Secret", name),
        6 => service_account(name),
        7 if has_controllers => volume_claim(name),
        _ => object("v1", "ConfigMap", name),
    };
    let object = with_value(bare, &any_value(random));
    if random.u8(..6) == 0 { object.annotated(PRUNE, "never") } else { object }
}

/// With the labels of a release of the same name under another state namespace.
pub fn of_another_instance(object: Value, id: ReleaseId) -> Value {
    object
        .labelled("moorline.dev/release", id.name)
        .labelled("moorline.dev/repository", id.repository)
        .labelled("moorline.dev/instance", ELSEWHERE)
}

/// A hook of the chart with that number. An empty policy is left out.
pub fn hook(chart: usize, kind: &str, events: &str, policy: &str) -> Value {
    let name = format!("hook{chart}");
    let bare = match kind {
        "Job" => job(&name, image::GOOD),
        "Pod" => pod(&name, image::GOOD),
        _ => with_value(object("v1", kind, &name), "v0"),
    };
    with_events(bare, events, policy)
}

/// Never a Job, whose controller takes a second to see it finish.
pub fn any_hook(random: &mut Rng, chart: usize, has_controllers: bool) -> Value {
    let kind = random.choice(&["Secret", "ConfigMap", "Pod"][..2 + usize::from(has_controllers)]).unwrap();
    let events = ["pre-install", "pre-install,pre-upgrade", "post-install,post-upgrade"];
    let policies = ["", "", "before-hook-creation", "hook-succeeded", "hook-failed"];
    hook(chart, kind, random.choice(events).unwrap(), random.choice(policies).unwrap())
}

pub fn failing_hook(chart: usize) -> Value {
    let policy = if chart.is_multiple_of(2) { "hook-failed" } else { "" };
    with_events(pod(&format!("hook{chart}-fails"), "exit-1"), "pre-install,pre-upgrade", policy)
}

fn pod(name: &str, image: &str) -> Value {
    object("v1", "Pod", name).with("/spec", job(name, image)["spec"]["template"]["spec"].clone())
}

fn with_events(object: Value, events: &str, policy: &str) -> Value {
    let object = object.annotated(HOOK, events);
    if policy.is_empty() { object } else { object.annotated(DELETE_POLICY, policy) }
}
