mod custom_kinds;

use serde_json::{Value, json};

use super::{conditions::UNOBSERVED, *};

fn live(yaml: &str) -> Live {
    Live(serde_yaml::from_str(yaml).unwrap_or_else(|error| panic!("{yaml}: {error}")))
}

fn show(verdict: Verdict) -> String {
    match verdict {
        Verdict::Progressing(message) => format!("wait: {message}"),
        Verdict::Paused(message, Resume::ByHand) => format!("paused: {message}"),
        Verdict::Paused(message, Resume::ByItself) => format!("timed: {message}"),
        Verdict::Failed(message) => format!("fail: {message}"),
        other => format!("{other:?}"),
    }
}

/// Each case is a status and its verdict, for an object at generation 2 whose controller has seen that.
#[track_caller]
fn judge(group: &str, kind: &str, spec: &str, cases: &[(&str, &str)]) {
    for (status, expected) in cases {
        let mut object =
            live(&format!("{{metadata: {{generation: 2}}, spec: {{{spec}}}, status: {{{status}}}}}"));
        if !status.is_empty() && !status.contains("observedGeneration") {
            object.0["status"]["observedGeneration"] = json!(2);
        }
        let expected = expected.replace("UNOBSERVED", UNOBSERVED);
        assert_eq!(show(assess(&GroupKind::new(group, kind), &object)), expected, "{kind} with {status}");
    }
}

const TWO_UP: &str = "updatedReplicas: 2, availableReplicas: 2, readyReplicas: 2";
const ROLLED_OUT: &str = "conditions: [{type: Available, status: 'True'}, \
                          {type: Progressing, status: 'True', reason: NewReplicaSetAvailable}]";
const TIMED_OUT: &str = "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded, \
                         lastUpdateTime: '2026-01-01T00:10:00Z'}]";

#[test]
fn a_deployment_is_ready_once_only_new_pods_are_left() {
    judge(
        "apps",
        "Deployment",
        "replicas: 2, progressDeadlineSeconds: 600",
        &[
            ("", "wait: UNOBSERVED"),
            (&format!("observedGeneration: 1, replicas: 2, {TWO_UP}, {ROLLED_OUT}"), "wait: UNOBSERVED"),
            (&format!("observedGeneration: 1, {TIMED_OUT}"), "wait: UNOBSERVED"),
            ("replicas: 3, updatedReplicas: 1, availableReplicas: 2", "wait: 1 of 2 Pods updated"),
            ("replicas: 2, updatedReplicas: 2", "wait: 0 of 2 Pods available"),
            (&format!("replicas: 3, {TWO_UP}, {ROLLED_OUT}"), "wait: 1 old Pod still to go"),
            (
                &format!("replicas: 3, unavailableReplicas: 1, {TWO_UP}"),
                "wait: not all new Pods are available, 1 old Pod still to go",
            ),
            (&format!("replicas: 2, {TWO_UP}"), "wait: waiting for the rollout to finish"),
            (&format!("replicas: 2, {TWO_UP}, {ROLLED_OUT}"), "Ready"),
            (TIMED_OUT, "fail: the rollout passed its progress deadline: 0 of 2 Pods updated"),
            (
                "conditions: [{type: ReplicaFailure, status: 'True', message: exceeded quota}]",
                "wait: exceeded quota",
            ),
        ],
    );
    judge("apps", "Deployment", "paused: true", &[("replicas: 0", "Ready"), (TIMED_OUT, "Ready")]);
    let cases = [("replicas: 2", "wait: 0 of 2 Pods ready"), ("replicas: 2, readyReplicas: 1", "Ready")];
    judge("apps", "Deployment", "paused: true, replicas: 2", &cases);
}

#[test]
fn a_rollback_is_not_blamed_for_the_deadline_that_caused_it() {
    let written_at = |time: &str| {
        let entry = format!("{{time: '2026-01-01T{time}Z', fieldsV1: {{'f:spec': {{}}}}}}");
        let object = format!(
            "{{metadata: {{managedFields: [{entry}]}}, status: {{observedGeneration: 2, {TIMED_OUT}}}}}"
        );
        assess(&GroupKind::new("apps", "Deployment"), &live(&object))
    };
    assert!(matches!(written_at("00:00:00"), Verdict::Failed(_)));
    assert!(matches!(written_at("00:10:00"), Verdict::Progressing(_)));
}

#[test]
fn a_workload_that_wants_no_pods_waits_only_for_old_ones() {
    for kind in ["Deployment", "StatefulSet", "ReplicaSet"] {
        judge(
            "apps",
            kind,
            "replicas: 0",
            &[
                ("", "Ready"),
                ("observedGeneration: 1", "wait: UNOBSERVED"),
                ("replicas: 2", "wait: 2 old Pods still to go"),
            ],
        );
    }
}

#[test]
fn stateful_sets_and_daemon_sets_follow_their_update_strategy() {
    let half = "replicas: 2, readyReplicas: 2, updatedReplicas: 1";
    let partition = |at: u8| format!("replicas: 2, updateStrategy: {{rollingUpdate: {{partition: {at}}}}}");
    judge("apps", "StatefulSet", &partition(0), &[(half, "wait: 1 of 2 Pods updated"), (TWO_UP, "Ready")]);
    judge(
        "apps",
        "StatefulSet",
        &partition(1),
        &[(half, "Ready"), ("replicas: 2", "wait: 0 of 2 Pods ready")],
    );
    let on_delete = "replicas: 2, updateStrategy: {type: OnDelete}";
    judge("apps", "StatefulSet", on_delete, &[(half, "Ready"), ("replicas: 2", "wait: 0 of 2 Pods ready")]);
    judge("apps", "StatefulSet", "replicas: 2, minReadySeconds: 9", &[(half, "wait: 0 of 2 Pods available")]);

    let old = "desiredNumberScheduled: 2, currentNumberScheduled: 2, numberAvailable: 2, numberReady: 2";
    judge(
        "apps",
        "DaemonSet",
        "",
        &[
            ("", "wait: UNOBSERVED"),
            ("desiredNumberScheduled: 0", "Ready"),
            (old, "wait: 0 of 2 Pods updated"),
            (&format!("{old}, updatedNumberScheduled: 2"), "Ready"),
        ],
    );
    judge("apps", "DaemonSet", "updateStrategy: {type: OnDelete}", &[(old, "Ready")]);
}

#[test]
fn jobs_and_task_pods_are_ready_only_when_done() {
    judge(
        "batch",
        "Job",
        "",
        &[
            ("", "wait: no Pod is running"),
            ("active: 1, failed: 2", "wait: running; 2 failed so far"),
            ("conditions: [{type: Complete, status: 'True'}]", "Ready"),
            (
                "conditions: [{type: Failed, status: 'True', reason: DeadlineExceeded}]",
                "fail: DeadlineExceeded",
            ),
        ],
    );
    judge("batch", "Job", "suspend: true", &[("", "Ready")]);
    let running = "phase: Running, conditions: [{type: Ready, status: 'True'}]";
    judge(
        "",
        "Pod",
        "restartPolicy: Always",
        &[
            (running, "Ready"),
            (
                &format!("phase: Running, {CRASHING}"),
                "fail: container app keeps crashing with exit code 137 (OOMKilled)",
            ),
        ],
    );
    judge(
        "",
        "Pod",
        "restartPolicy: Never",
        &[
            ("phase: Pending", "wait: waiting to start"),
            (running, "wait: running"),
            ("phase: Succeeded", "Ready"),
            (&format!("phase: Failed, {EXITED}"), "fail: container app ended with exit code 3"),
            ("phase: Failed, reason: Evicted, message: low on memory", "fail: Evicted: low on memory"),
        ],
    );
}

#[test]
fn claims_definitions_and_api_services_have_their_own_rules() {
    judge(
        "",
        "PersistentVolumeClaim",
        "",
        &[("phase: Pending", "wait: waiting to be bound to a volume"), ("phase: Bound", "Ready")],
    );
    judge(
        "apiextensions.k8s.io",
        "CustomResourceDefinition",
        "",
        &[
            (
                "conditions: [{type: Established, status: 'False', reason: Installing}]",
                "wait: waiting to be established",
            ),
            (
                "conditions: [{type: NamesAccepted, status: 'False', message: taken}]",
                "fail: its names are not accepted: taken",
            ),
            ("conditions: [{type: Established, status: 'True'}]", "Ready"),
        ],
    );
    judge(
        "apiregistration.k8s.io",
        "APIService",
        "",
        &[
            ("conditions: [{type: Available, status: 'False', message: no endpoints}]", "wait: no endpoints"),
            ("conditions: [{type: Available, status: 'True'}]", "Ready"),
        ],
    );
}

#[test]
fn a_custom_resource_is_judged_by_its_conditions() {
    judge(
        "example.com",
        "Deployment",
        "",
        &[
            ("", "Unreported"),
            ("phase: Anything", "Ready"),
            ("observedGeneration: '1'", "wait: UNOBSERVED"),
            ("conditions: [{type: Ready, status: 'True'}]", "Ready"),
            (
                "observedGeneration: 2, conditions: [{type: Ready, status: 'True', observedGeneration: 1}]",
                "wait: UNOBSERVED",
            ),
            (r#"conditions: [{type: Ready, status: 'False', message: "no\n\e disk"}]"#, "wait: no disk"),
            ("conditions: [{type: Ready, status: Unknown}]", "wait: Ready is not true"),
            ("conditions: [{type: Reconciling, status: 'True', reason: Scaling}]", "wait: Scaling"),
            (
                "conditions: [{type: Ready, status: 'False'}, {type: Stalled, status: 'True', message: bad}]",
                "fail: bad",
            ),
            ("conditions: [7, null, {type: []}]", "Ready"),
        ],
    );
    assert_eq!(one_line(&"é".repeat(9000)).chars().count(), MAX_MESSAGE_CHARS + 1);
}

#[test]
fn metadata_is_enough_for_kinds_without_a_rule() {
    let leaving = live("metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [a.io/x, b.io/y]}");
    for (group, kind) in
        [("", "Secret"), ("", "Service"), ("", "Namespace"), ("networking.k8s.io", "Ingress")]
    {
        let kind = GroupKind::new(group, kind);
        assert!(!needs_status(&kind));
        assert_eq!(assess(&kind, &live("metadata: {generation: 2}")), Verdict::Ready);
        assert_eq!(
            show(assess(&kind, &leaving)),
            "wait: being deleted, waiting for the finalizers a.io/x, b.io/y"
        );
    }
    assert!(needs_status(&GroupKind::new("gateway.networking.k8s.io", "Gateway")));
}

#[test]
fn a_check_tells_waiting_from_failed_from_broken() {
    let rule = "{kind: Db, ready: self.status.up > 1, failed: self.status.dead, message: self.status.note}";
    let verdict = |rule: &str, status: &str| {
        let object = live(&format!("{{metadata: {{generation: 2}}, status: {{{status}}}}}"));
        let check: HealthCheck = serde_yaml::from_str(rule).unwrap();
        show(assess_with(Some(&check), &GroupKind::new(&check.group, &check.kind), &object))
    };
    assert_eq!(verdict(rule, ""), "wait: waiting for `self.status.up > 1`: the field `up` is absent");
    assert_eq!(verdict(rule, "up: 1, note: one of two"), "wait: one of two");
    assert_eq!(verdict(rule, "up: 2"), "Ready");
    assert_eq!(verdict(rule, "up: 2, observedGeneration: 1"), format!("wait: {UNOBSERVED}"));
    assert_eq!(verdict(rule, "up: 2, dead: true, note: no disk"), "fail: no disk");
    let pausing = "{kind: Db, ready: 'true', paused: self.status.held, resumes: self.status.timed}";
    assert_eq!(verdict(pausing, "up: 1"), "Ready");
    assert_eq!(verdict(pausing, "held: true"), "paused: `self.status.held` is true");
    assert_eq!(verdict(pausing, "held: true, timed: true"), "timed: `self.status.held` is true");
    assert!(verdict(pausing, "held: 7").starts_with("fail: the health check's `paused` is broken"));
    assert!(verdict(rule, "up: two").starts_with("fail: the health check's `ready` is broken"));
    assert!(!verdict(&rule.replace("Db", "Secret"), "up: 1, note: hunter2").contains("hunter2"));
}

#[test]
fn a_selector_never_matches_every_pod() {
    let selector = |kind: &str, selector: Value| {
        pod_selector(&GroupKind::new("apps", kind), &Live(json!({"spec": {"selector": selector}})))
    };
    let full = json!({"matchLabels": {"app": "web"}, "matchExpressions": [
        {"key": "tier", "operator": "In", "values": ["a", "b"]}, {"key": "old", "operator": "DoesNotExist"},
    ]});
    assert_eq!(selector("Deployment", full.clone()).unwrap(), "app=web,tier in (a,b),!old");
    assert_eq!(selector("ControllerRevision", full), None);
    assert_eq!(selector("Deployment", json!({})), None);
}

const CRASHING: &str = "containerStatuses: [{name: app, state: {waiting: {reason: CrashLoopBackOff, \
                        message: back-off 40s}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]";
const EXITED: &str = "containerStatuses: [{name: proxy, state: {running: {}}}, \
                      {name: app, state: {terminated: {exitCode: 3, reason: Error, message: hunter2}}}]";
const RUNNING: &str = "containerStatuses: [{name: app, state: {running: {}}}]";

/// Pods `p0`, `p1` and so on, each newer than the one before.
fn pods(statuses: &[&str]) -> Vec<Live> {
    let pod = |(n, status)| {
        live(&format!("{{metadata: {{name: p{n}, creationTimestamp: 'T{n}'}}, status: {{{status}}}}}"))
    };
    statuses.iter().enumerate().map(pod).collect()
}

#[test]
fn the_most_telling_trouble_names_its_pod_and_container() {
    let (kind, workload) = (GroupKind::new("apps", "Deployment"), live("{}"));
    let trouble = |statuses: &[&str]| pod_problem(&kind, &workload, &pods(statuses)).unwrap_or_default();
    let waiting = |reason: &str| {
        format!(
            "initContainerStatuses: [{{name: init, image: 'db:9', state: {{waiting: {{reason: {reason}, message: not found}}}}}}]"
        )
    };
    assert_eq!(
        trouble(&[&waiting("ImagePullBackOff"), RUNNING]),
        "Pod p0: container init cannot pull db:9 (ImagePullBackOff): not found"
    );
    assert_eq!(
        trouble(&[&waiting("CreateContainerConfigError")]),
        "Pod p0: container init cannot start (CreateContainerConfigError): not found"
    );
    assert_eq!(
        trouble(&[CRASHING, CRASHING]),
        "Pod p1: container app keeps crashing with exit code 137 (OOMKilled)"
    );
    assert_eq!(
        trouble(&["conditions: [{type: PodScheduled, status: 'False', message: no nodes}]"]),
        "Pod p0: cannot be scheduled: no nodes"
    );
    assert_eq!(
        trouble(&[&waiting("PodInitializing"), "phase: Pending", "containerStatuses: [{ready: true}]"]),
        ""
    );
}

#[test]
fn the_log_to_show_is_the_newest_that_ended_badly() {
    let chosen =
        |statuses: &[&str]| failed_container(&pods(statuses)).map(|(pod, name)| format!("{pod}/{name}"));
    assert_eq!(chosen(&[CRASHING, EXITED, RUNNING]).unwrap(), "p1/app");
    assert_eq!(chosen(&[RUNNING, "phase: Pending"]).unwrap(), "p0/app");
    assert_eq!(chosen(&["phase: Pending"]), None);
}
