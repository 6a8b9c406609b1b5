//! One object to a verdict. There is no I/O and no clock here: the same object gives the same verdict.

mod check;
mod conditions;
mod conventions;
mod kinds;
mod operators;
mod pods;
mod vocabulary;
mod workloads;

use serde::{Deserialize, Serialize};

pub use self::{
    check::Checks,
    operators::is_run,
    pods::{failed_container, pod_problem, pod_selector},
};
use crate::{
    config::HealthCheck,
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
    /// Part of the way through an update, such as a canary at a step. It is not ready, and does not time out.
    Paused(String, Resume),
    /// A volume claim that nothing has begun to provision. It is ready if its class waits for a first Pod.
    Unbound {
        class: String,
    },
}

/// How a pause ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Resume {
    ByHand,
    ByItself,
}

impl Verdict {
    /// Why the object is not ready. `None` if it is.
    pub fn why(&self) -> Option<&str> {
        match self {
            Self::Ready => None,
            Self::Progressing(why) | Self::Failed(why) | Self::Paused(why, _) => Some(why),
            Self::Unreported => Some("no controller has written its status yet"),
            Self::Unbound { .. } => Some(kinds::UNBOUND),
        }
    }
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

/// The rule for one of Kubernetes' own kinds. `None` if such an object is healthy as soon as it exists.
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
        _ => return None,
    })
}

/// Whether `assess` needs the whole object, rather than only its metadata.
pub fn needs_status(kind: &GroupKind) -> bool {
    rule(kind).is_some() || !kind.is_built_in()
}

/// Judges an object by the built-in rules.
pub fn assess(kind: &GroupKind, live: &Live) -> Verdict {
    let custom = || (!kind.is_built_in()).then(|| kinds::custom(operators::check_for(kind), live));
    match rule(kind).map(|rule| rule(live)).or_else(custom) {
        // A failed Job that its TTL is deleting still counts as failed.
        Some(failed @ Verdict::Failed(_)) if kind.is_job() => failed,
        own => terminating(live).or(own).unwrap_or(Verdict::Ready),
    }
}

/// Judges a whole object by a user's check for its kind, or else by the built-in rules.
pub fn assess_with(check: Option<&HealthCheck>, kind: &GroupKind, live: &Live) -> Verdict {
    check.map_or_else(|| assess(kind, live), |check| check::judge(check, kind, live))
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
