//! Rules for the kinds that run Pods.

use super::{
    Verdict,
    conditions::{Condition, UNOBSERVED, items, text, unobserved},
};
use crate::manifest::Live;

pub fn deployment(live: &Live) -> Verdict {
    if let Some(verdict) = outdated_status(live) {
        return verdict;
    }
    let desired = desired_replicas(live);
    // No rollout will happen, so there is none to wait for. If it was created paused, it has no Pods by choice.
    if live.0["spec"]["paused"] == true {
        let is_down = count(live, "replicas") > 0 && count(live, "readyReplicas") == 0;
        return verdict(too_few(live, "readyReplicas", desired, "ready").filter(|_| is_down));
    }
    let progressing = Condition::find(live, "Progressing");
    let waiting = replica_failure(live)
        .or_else(|| too_few(live, "updatedReplicas", desired, "updated"))
        .or_else(|| too_few(live, "availableReplicas", desired, "available"))
        .or_else(|| too_few(live, "readyReplicas", desired, "ready"))
        .or_else(|| {
            // The counts above include old Pods, which stay for as long as new ones fail to replace them.
            let stuck = count(live, "unavailableReplicas") > 0;
            old_pods(live, desired)
                .map(|old| if stuck { format!("not all new Pods are available, {old}") } else { old })
        });
    if progressing.is_some_and(|it| it.reason() == "ProgressDeadlineExceeded" && !predates_spec(it, live)) {
        let detail = waiting.map(|waiting| format!(": {waiting}")).unwrap_or_default();
        return Verdict::failed(format!("the rollout passed its progress deadline{detail}"));
    }
    // Without a deadline the controller writes no Progressing condition.
    let has_deadline =
        live.0["spec"]["progressDeadlineSeconds"].as_i64().is_some_and(|it| it < i32::MAX.into());
    let finished = !has_deadline || progressing.is_some_and(|it| it.reason() == "NewReplicaSetAvailable");
    let available = Condition::find_true(live, "Available").is_some();
    verdict(waiting.or_else(|| (!finished || !available).then(|| "waiting for the rollout to finish".into())))
}

/// After a rollback, the controller reports the new generation a moment before it removes the failed
/// rollout's condition. Both times are in UTC to the second, so they compare as text.
fn predates_spec(condition: Condition, live: &Live) -> bool {
    let mut writes = items(&live.metadata()["managedFields"])
        .iter()
        .filter(|entry| entry["subresource"].is_null() && entry["fieldsV1"]["f:spec"].is_object());
    !condition.updated().is_empty() && writes.any(|entry| text(&entry["time"]) >= condition.updated())
}

pub fn stateful_set(live: &Live) -> Verdict {
    let (strategy, status) = (&live.0["spec"]["updateStrategy"], &live.0["status"]);
    let desired = desired_replicas(live);
    let unready = || {
        let has_minimum = live.0["spec"]["minReadySeconds"].as_i64().is_some_and(|seconds| seconds > 0);
        too_few(live, "readyReplicas", desired, "ready")
            .or_else(|| too_few(live, "availableReplicas", desired, "available").filter(|_| has_minimum))
    };
    // With `OnDelete` the controller replaces no Pods, so those of any revision count.
    if strategy["type"] == "OnDelete" {
        return outdated_status(live).unwrap_or_else(|| verdict(unready()));
    }
    let partition = strategy["rollingUpdate"]["partition"].as_i64();
    let settled =
        partition.is_some() || desired == 0 || status["currentRevision"] == status["updateRevision"];
    outdated_status(live).unwrap_or_else(|| {
        verdict(
            unready()
                .or_else(|| {
                    too_few(
                        live,
                        "updatedReplicas",
                        desired.saturating_sub(partition.unwrap_or(0)),
                        "updated",
                    )
                })
                .or_else(|| old_pods(live, desired))
                .or_else(|| (!settled).then(|| "waiting for the rollout to finish".into())),
        )
    })
}

pub fn daemon_set(live: &Live) -> Verdict {
    let desired = count(live, "desiredNumberScheduled");
    let on_delete = live.0["spec"]["updateStrategy"]["type"] == "OnDelete";
    outdated_status(live).unwrap_or_else(|| {
        verdict(
            too_few(live, "currentNumberScheduled", desired, "scheduled")
                .or_else(|| {
                    too_few(live, "updatedNumberScheduled", desired, "updated").filter(|_| !on_delete)
                })
                .or_else(|| too_few(live, "numberAvailable", desired, "available"))
                .or_else(|| too_few(live, "numberReady", desired, "ready")),
        )
    })
}

pub fn replica_set(live: &Live) -> Verdict {
    let desired = desired_replicas(live);
    outdated_status(live).unwrap_or_else(|| {
        verdict(
            replica_failure(live)
                .or_else(|| too_few(live, "availableReplicas", desired, "available"))
                .or_else(|| too_few(live, "readyReplicas", desired, "ready"))
                .or_else(|| too_few(live, "fullyLabeledReplicas", desired, "labelled"))
                .or_else(|| old_pods(live, desired)),
        )
    })
}

pub fn job(live: &Live) -> Verdict {
    if let Some(failed) = Condition::find_true(live, "Failed") {
        return Verdict::failed(failed.explain());
    }
    if Condition::find_true(live, "Complete").is_some() || live.0["spec"]["suspend"] == true {
        return Verdict::Ready;
    }
    let progress =
        match (count(live, "active"), count(live, "succeeded"), live.0["spec"]["completions"].as_i64()) {
            (_, done, Some(all @ 2..)) => format!("{done} of {all} completions"),
            (0, 0, _) => "no Pod is running".into(),
            _ => "running".into(),
        };
    match count(live, "failed") {
        0 => Verdict::progressing(progress),
        failed => Verdict::progressing(format!("{progress}; {failed} failed so far")),
    }
}

/// A verdict if the counts in the status do not describe this spec.
fn outdated_status(live: &Live) -> Option<Verdict> {
    if live.0["status"]["observedGeneration"].is_null() {
        return Some(if desired_replicas(live) == 0 {
            Verdict::Ready
        } else {
            Verdict::progressing(UNOBSERVED)
        });
    }
    unobserved(live)
}

fn verdict(waiting: Option<String>) -> Verdict {
    waiting.map_or(Verdict::Ready, Verdict::progressing)
}

fn desired_replicas(live: &Live) -> i64 {
    live.0["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn count(live: &Live, field: &str) -> i64 {
    live.0["status"][field].as_i64().unwrap_or(0)
}

fn too_few(live: &Live, field: &str, desired: i64, state: &str) -> Option<String> {
    let count = count(live, field);
    (count < desired).then(|| format!("{count} of {desired} Pods {state}"))
}

fn old_pods(live: &Live, desired: i64) -> Option<String> {
    match count(live, "replicas").saturating_sub(desired) {
        ..=0 => None,
        1 => Some("1 old Pod still to go".into()),
        old => Some(format!("{old} old Pods still to go")),
    }
}

/// Why Pods cannot be created at all, such as a quota, an admission policy or a missing ServiceAccount.
fn replica_failure(live: &Live) -> Option<String> {
    Condition::find_true(live, "ReplicaFailure").map(Condition::explain)
}
