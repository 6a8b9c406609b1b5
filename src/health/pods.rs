//! A Pod's own health, and what a workload's Pods say about why it does not start.

use serde_json::Value;

use super::{
    Verdict,
    conditions::{Condition, items, text},
    one_line,
};
use crate::manifest::{GroupKind, Live};

pub fn pod(live: &Live) -> Verdict {
    let status = &live.0["status"];
    let trouble = trouble(live);
    // One that is not restarted for ever is a task, like a Job: it is done when it ends.
    let is_task = matches!(text(&live.0["spec"]["restartPolicy"]), "Never" | "OnFailure");
    match (text(&status["phase"]), trouble) {
        ("Succeeded", _) => Verdict::Ready,
        ("Failed", trouble) => Verdict::failed(trouble.map_or("it has failed".into(), |it| it.words)),
        ("Running", _) if !is_task && Condition::find_true(live, "Ready").is_some() => Verdict::Ready,
        ("Running", Some(Trouble { cause: Cause::CrashLoop, words })) => Verdict::failed(words),
        ("Running", None | Some(Trouble { cause: Cause::Unready, .. })) if is_task => {
            Verdict::progressing("running")
        }
        (_, Some(trouble)) => Verdict::progressing(trouble.words),
        ("Running", None) => Verdict::progressing("running, but not ready"),
        _ => Verdict::progressing("waiting to start"),
    }
}

/// The label selector of a workload's or Job's Pods.
pub fn pod_selector(kind: &GroupKind, live: &Live) -> Option<String> {
    let selector = &live.0["spec"]["selector"];
    let (labels, expressions) = match kind.pair() {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") => {
            (&selector["matchLabels"], items(&selector["matchExpressions"]))
        }
        ("", "ReplicationController") => (selector, &[][..]),
        _ => return None,
    };
    let labels = labels.as_object().into_iter().flatten();
    let mut terms: Vec<_> = labels.map(|(key, value)| format!("{key}={}", text(value))).collect();
    for expression in expressions {
        let key = text(&expression["key"]);
        let values = items(&expression["values"]).iter().map(text).collect::<Vec<_>>().join(",");
        terms.push(match text(&expression["operator"]) {
            "In" => format!("{key} in ({values})"),
            "NotIn" => format!("{key} notin ({values})"),
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            _ => return None,
        });
    }
    // An empty selector would match every Pod of the namespace.
    (!terms.is_empty()).then(|| terms.join(","))
}

/// Why these Pods do not start: the most telling cause, from the newest Pod that has it.
pub fn pod_trouble(pods: &[Live]) -> Option<String> {
    let troubled =
        pods.iter().filter(|pod| !pod.is_terminating()).filter_map(|pod| Some((pod, trouble(pod)?)));
    let (pod, trouble) = troubled.max_by_key(|(pod, trouble)| (trouble.cause, recency(pod)))?;
    Some(one_line(&format!("Pod {}: {}", pod.name(), trouble.words)))
}

/// The Pod and container whose log best explains a failure: the newest that exited with an error, or
/// else the newest that still runs, since a hook may also fail by taking too long.
pub fn failed_container(pods: &[Live]) -> Option<(String, String)> {
    let newest = |wanted: fn(&Value) -> bool| {
        let found = pods.iter().filter_map(|pod| Some((pod, containers(pod).find(|it| wanted(it))?)));
        found.max_by_key(|(pod, _)| recency(pod))
    };
    let (pod, container) =
        newest(|it| bad_exit(it).is_some()).or_else(|| newest(|it| it["state"]["running"].is_object()))?;
    Some((pod.name().to_owned(), text(&container["name"]).to_owned()))
}

fn recency(pod: &Live) -> (&str, &str) {
    (text(&pod.metadata()["creationTimestamp"]), pod.name())
}

/// From the least telling to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Unready,
    Stopped,
    Unschedulable,
    Exited,
    CrashLoop,
    CannotStart,
}

struct Trouble {
    cause: Cause,
    words: String,
}

fn trouble(pod: &Live) -> Option<Trouble> {
    let status = &pod.0["status"];
    if status["phase"] == "Succeeded" {
        return None;
    }
    // Evicted, or past its deadline: how its containers ended is only the effect.
    if status["phase"] == "Failed" && status["reason"].is_string() {
        return Some(Trouble { cause: Cause::Stopped, words: with_message(text(&status["reason"]), status) });
    }
    if let Some(scheduled) = Condition::find(pod, "PodScheduled").filter(|it| it.is_false()) {
        let words = format!("cannot be scheduled: {}", scheduled.explain());
        return Some(Trouble { cause: Cause::Unschedulable, words });
    }
    containers(pod).filter_map(container_trouble).min_by_key(|trouble| std::cmp::Reverse(trouble.cause))
}

fn container_trouble(container: &Value) -> Option<Trouble> {
    let waiting = &container["state"]["waiting"];
    let (cause, words) = match (text(&waiting["reason"]), bad_exit(container)) {
        _ if container["ready"] == true => return None,
        (reason @ ("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName"), _) => (
            Cause::CannotStart,
            with_message(&format!("cannot pull {} ({reason})", text(&container["image"])), waiting),
        ),
        // The kubelet's message here holds the current delay, which keeps changing.
        ("CrashLoopBackOff", Some(exit)) => (Cause::CrashLoop, format!("keeps crashing with {exit}")),
        ("CrashLoopBackOff", None) => (Cause::CrashLoop, "keeps exiting".into()),
        ("" | "ContainerCreating" | "PodInitializing", Some(exit)) => {
            (Cause::Exited, format!("ended with {exit}"))
        }
        ("", None) if container["state"]["running"].is_object() => {
            (Cause::Unready, "is running, but not ready".into())
        }
        ("" | "ContainerCreating" | "PodInitializing", None) => return None,
        (reason, _) => (Cause::CannotStart, with_message(&format!("cannot start ({reason})"), waiting)),
    };
    Some(Trouble { cause, words: format!("container {} {words}", text(&container["name"])) })
}

/// How the container last ended, if badly. Its termination message stays out: that is the program's output.
fn bad_exit(container: &Value) -> Option<String> {
    let ended = ["state", "lastState"].into_iter().find_map(|state| container[state].get("terminated"))?;
    let code = ended["exitCode"].as_i64().filter(|code| *code != 0)?;
    Some(match text(&ended["reason"]) {
        "" | "Error" => format!("exit code {code}"),
        reason => format!("exit code {code} ({reason})"),
    })
}

/// In the order in which they run, but for init containers that are still running, which are often
/// sidecars and so explain the least.
fn containers(pod: &Live) -> impl Iterator<Item = &Value> {
    let status = &pod.0["status"];
    let init = move |running: bool| {
        items(&status["initContainerStatuses"])
            .iter()
            .filter(move |it| it["state"]["running"].is_object() == running)
    };
    init(false).chain(items(&status["containerStatuses"])).chain(init(true))
}

fn with_message(words: &str, source: &Value) -> String {
    match text(&source["message"]) {
        "" => words.to_owned(),
        message => format!("{words}: {message}"),
    }
}
