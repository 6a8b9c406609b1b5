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
    let problem = problem(live);
    // A Pod that is not always restarted is a task, like a Job: it is ready once it has succeeded.
    let is_task = matches!(text(&live.0["spec"]["restartPolicy"]), "Never" | "OnFailure");
    match (text(&status["phase"]), problem) {
        ("Succeeded", _) => Verdict::Ready,
        ("Failed", problem) => Verdict::failed(problem.map_or("it has failed".into(), |it| it.message)),
        ("Running", _) if !is_task && Condition::find_true(live, "Ready").is_some() => Verdict::Ready,
        ("Running", Some(Problem { cause: Cause::CrashLoop, message })) => Verdict::failed(message),
        ("Running", None | Some(Problem { cause: Cause::Unready, .. })) if is_task => {
            Verdict::progressing("running")
        }
        (_, Some(problem)) => Verdict::progressing(problem.message),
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

/// Why a workload's Pods do not start: the most informative cause, from the newest Pod that has it.
pub fn pod_problem(kind: &GroupKind, workload: &Live, pods: &[Live]) -> Option<String> {
    let with_problems =
        pods.iter().filter(|pod| !pod.is_terminating()).filter_map(|pod| Some((pod, problem(pod)?)));
    let (pod, problem) = with_problems
        .max_by_key(|(pod, problem)| (!must_be_deleted(kind, workload, pod), problem.cause, recency(pod)))?;
    let name = pod.name();
    if must_be_deleted(kind, workload, pod) {
        let namespace = text(&pod.metadata()["namespace"]);
        return Some(format!(
            "Pod {name} is of an earlier revision and not ready, and the {} will not replace it, so it must be \
             deleted: `kubectl delete pod -n {namespace} {name}`",
            kind.kind
        ));
    }
    Some(one_line(&format!("Pod {name}: {}", problem.message)))
}

/// Whether a Pod that is not ready has an earlier template, and gets the new one only if someone deletes it.
fn must_be_deleted(kind: &GroupKind, workload: &Live, pod: &Live) -> bool {
    let differs = |label: &str, newest: Option<&str>| {
        pod.metadata()["labels"][label].as_str().zip(newest).is_some_and(|(own, newest)| own != newest)
    };
    let (spec, strategy) = (&workload.0["spec"], &workload.0["spec"]["updateStrategy"]);
    match kind.pair() {
        // A rolling update goes on only once every Pod is ready. Below the partition, a Pod comes back as it was.
        ("apps", "StatefulSet") => {
            let ordinal = pod.name().rsplit('-').next().and_then(|ordinal| ordinal.parse::<i64>().ok());
            let first_updated = strategy["rollingUpdate"]["partition"]
                .as_i64()
                .unwrap_or(0)
                .saturating_add(spec["ordinals"]["start"].as_i64().unwrap_or(0));
            ordinal.is_some_and(|ordinal| ordinal >= first_updated)
                && differs("controller-revision-hash", workload.0["status"]["updateRevision"].as_str())
        }
        ("apps", "DaemonSet") if strategy["type"] == "OnDelete" => differs(
            "pod-template-generation",
            workload.annotation("deprecated.daemonset.template.generation"),
        ),
        _ => false,
    }
}

/// The Pod and container whose log best explains a failure: the newest that exited with an error, or
/// else the newest that still runs, since a hook may also fail by taking too long.
pub fn failed_container(pods: &[Live]) -> Option<(String, String)> {
    let newest = |wanted: fn(&Value) -> bool| {
        let found = pods.iter().filter_map(|pod| Some((pod, containers(pod).find(|it| wanted(it))?)));
        found.max_by_key(|(pod, _)| recency(pod))
    };
    let (pod, container) =
        newest(|it| failed_exit(it).is_some()).or_else(|| newest(|it| it["state"]["running"].is_object()))?;
    Some((pod.name().to_owned(), text(&container["name"]).to_owned()))
}

fn recency(pod: &Live) -> (&str, &str) {
    (text(&pod.metadata()["creationTimestamp"]), pod.name())
}

/// Ordered from the least informative to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Unready,
    Stopped,
    Unschedulable,
    Exited,
    CrashLoop,
    CannotStart,
}

struct Problem {
    cause: Cause,
    message: String,
}

fn problem(pod: &Live) -> Option<Problem> {
    let status = &pod.0["status"];
    if status["phase"] == "Succeeded" {
        return None;
    }
    // The Pod was evicted or passed its deadline, which explains more than its containers' exit codes.
    if status["phase"] == "Failed" && status["reason"].is_string() {
        return Some(Problem {
            cause: Cause::Stopped,
            message: with_message(text(&status["reason"]), status),
        });
    }
    if let Some(scheduled) = Condition::find(pod, "PodScheduled").filter(|it| it.is_false()) {
        let message = format!("cannot be scheduled: {}", scheduled.explain());
        return Some(Problem { cause: Cause::Unschedulable, message });
    }
    containers(pod).filter_map(container_problem).min_by_key(|problem| std::cmp::Reverse(problem.cause))
}

fn container_problem(container: &Value) -> Option<Problem> {
    let waiting = &container["state"]["waiting"];
    let (cause, message) = match (text(&waiting["reason"]), failed_exit(container)) {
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
    Some(Problem { cause, message: format!("container {} {message}", text(&container["name"])) })
}

/// The container's last exit, if it failed. The termination message is left out, as it is program output.
fn failed_exit(container: &Value) -> Option<String> {
    let ended = ["state", "lastState"].into_iter().find_map(|state| container[state].get("terminated"))?;
    let code = ended["exitCode"].as_i64().filter(|code| *code != 0)?;
    Some(match text(&ended["reason"]) {
        "" | "Error" => format!("exit code {code}"),
        reason => format!("exit code {code} ({reason})"),
    })
}

/// Container statuses in the order in which they run. Init containers that are still running come last,
/// because they are often sidecars and explain the least.
fn containers(pod: &Live) -> impl Iterator<Item = &Value> {
    let status = &pod.0["status"];
    let init = move |running: bool| {
        items(&status["initContainerStatuses"])
            .iter()
            .filter(move |it| it["state"]["running"].is_object() == running)
    };
    init(false).chain(items(&status["containerStatuses"])).chain(init(true))
}

fn with_message(summary: &str, source: &Value) -> String {
    match text(&source["message"]) {
        "" => summary.to_owned(),
        message => format!("{summary}: {message}"),
    }
}
