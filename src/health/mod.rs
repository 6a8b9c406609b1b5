//! One object to a verdict. There is no I/O and no clock here: the same object gives the same verdict.

mod conditions;
mod kinds;
mod pods;
mod workloads;

use serde::{Deserialize, Serialize};

use self::conditions::unobserved;
pub use self::pods::{failed_container, pod_problem, pod_selector};
use crate::{
    config::{Expression, HealthCheck},
    manifest::{GroupKind, Live},
};

/// A condition's message can be very long, and a verdict is stored for each object.
const MAX_MESSAGE_CHARS: usize = 500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Ready,
    Progressing(String),
    Failed(String),
    /// A custom resource with no status at all. Its controller may be about to write one, or never will.
    Unreported,
}

impl Verdict {
    fn progressing(message: impl AsRef<str>) -> Self {
        Self::Progressing(one_line(message.as_ref()))
    }

    fn failed(message: impl AsRef<str>) -> Self {
        Self::Failed(one_line(message.as_ref()))
    }
}

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut line = words.collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(MAX_MESSAGE_CHARS) {
        line.replace_range(end.., "…");
    }
    line
}

/// The health rule for a kind. `None` if an object of this kind is healthy as soon as it exists.
fn rule(kind: &GroupKind) -> Option<fn(&Live) -> Verdict> {
    Some(match kind.pair() {
        ("apps", "Deployment") => workloads::deployment,
        ("apps", "StatefulSet") => workloads::stateful_set,
        ("apps", "DaemonSet") => workloads::daemon_set,
        ("apps", "ReplicaSet") | ("", "ReplicationController") => workloads::replica_set,
        ("batch", "Job") => workloads::job,
        ("", "Pod") => pods::pod,
        ("", "PersistentVolumeClaim") => kinds::volume_claim,
        ("policy", "PodDisruptionBudget") => kinds::disruption_budget,
        ("apiextensions.k8s.io", "CustomResourceDefinition") => kinds::definition,
        ("apiregistration.k8s.io", "APIService") => kinds::api_service,
        // This includes Services: kstatus only requires a cluster IP, which is assigned at creation.
        _ if kind.is_built_in() => return None,
        _ => kinds::custom,
    })
}

/// Whether `assess` needs the whole object, rather than only its metadata.
pub fn needs_status(kind: &GroupKind) -> bool {
    rule(kind).is_some()
}

/// Judges an object by the built-in rules.
pub fn assess(kind: &GroupKind, live: &Live) -> Verdict {
    match rule(kind).map(|rule| rule(live)) {
        // A failed Job that its TTL is deleting still counts as failed.
        Some(failed @ Verdict::Failed(_)) if kind.is_job() => failed,
        own => terminating(live).or(own).unwrap_or(Verdict::Ready),
    }
}

/// Judges a whole object by a Release's own expressions.
pub fn check(check: &HealthCheck, live: &Live) -> Verdict {
    if let Some(verdict) = terminating(live).or_else(|| unobserved(live)) {
        return verdict;
    }
    let explain = |otherwise: String| {
        // On a Secret, the expression could put its values into status and notifications.
        let expression =
            check.message.as_ref().filter(|_| !GroupKind::new(&check.group, &check.kind).is_secret());
        match expression.map(|expression| expression.text(&live.0)) {
            Some(Ok(message)) if !message.trim().is_empty() => message,
            Some(Err(error)) if !error.is_absent_field() => {
                format!("{otherwise}; `message` is broken: {error}")
            }
            _ => otherwise,
        }
    };
    let broken = |field: &str, expression: &Expression, error| {
        Verdict::failed(format!("the health check's `{field}` is broken: {error}; correct `{expression}`"))
    };
    if let Some(failed) = &check.failed {
        match failed.test(&live.0) {
            Ok(true) => return Verdict::failed(explain(format!("`{failed}` is true"))),
            Err(error) if !error.is_absent_field() => return broken("failed", failed, error),
            _ => {}
        }
    }
    let ready = &check.ready;
    match ready.test(&live.0) {
        Ok(true) => Verdict::Ready,
        Ok(false) => Verdict::progressing(explain(format!("waiting for `{ready}`"))),
        Err(error) if error.is_absent_field() => {
            Verdict::progressing(explain(format!("waiting for `{ready}`: {error}")))
        }
        Err(error) => broken("ready", ready, error),
    }
}

fn terminating(live: &Live) -> Option<Verdict> {
    live.is_terminating().then(|| match live.finalizers().as_slice() {
        [] => Verdict::progressing("being deleted"),
        [one] => Verdict::progressing(format!("being deleted, waiting for the finalizer {one}")),
        many => {
            Verdict::progressing(format!("being deleted, waiting for the finalizers {}", many.join(", ")))
        }
    })
}

#[cfg(test)]
mod tests;
