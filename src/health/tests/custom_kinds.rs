//! The checks for known operators, and the rule for all others.

use super::{super::operators::OPERATORS, *};

#[test]
fn every_built_in_check_parses_and_can_be_found() {
    for operator in &OPERATORS {
        for check in operator.parse().unwrap() {
            let kind = GroupKind::new(&check.group.replace('*', "any"), &check.kind);
            assert_eq!(operators::check_for(&kind), Some(&check));
        }
    }
    assert_eq!(operators::check_for(&GroupKind::new("notcrossplane.io", "Bucket")), None);
}

#[test]
fn a_rollout_is_paused_at_a_step_but_not_when_it_is_merely_switched_off() {
    let at_step = |index: u8| {
        format!(
            "phase: Paused, message: CanaryPauseStep, currentStepIndex: {index}, \
             pauseConditions: [{{reason: CanaryPauseStep}}]"
        )
    };
    judge(
        "argoproj.io",
        "Rollout",
        "strategy: {canary: {steps: [{pause: {duration: 1h}}, {pause: {}}]}}",
        &[
            (&at_step(0), "timed: CanaryPauseStep"),
            (&at_step(1), "paused: CanaryPauseStep"),
            (&format!("observedGeneration: '1', {}", at_step(1)), "wait: UNOBSERVED"),
            ("phase: Progressing, message: more replicas", "wait: more replicas"),
            ("phase: Degraded, abort: true, message: aborted", "fail: aborted"),
            ("phase: Degraded, message: 'InvalidSpec: no Service'", "wait: InvalidSpec: no Service"),
            ("phase: Healthy", "Ready"),
        ],
    );
    let off =
        "phase: Paused, message: by hand, replicas: 1, updatedReplicas: 1, availableReplicas: 1, stableRS: a";
    let (settled, updating) = (format!("{off}, currentPodHash: a"), format!("{off}, currentPodHash: b"));
    judge("argoproj.io", "Rollout", "paused: true", &[(&settled, "Ready"), (&updating, "paused: by hand")]);
    let promoting = "phase: Paused, pauseConditions: [{reason: BlueGreenPause}]";
    for (strategy, verdict) in
        [("autoPromotionSeconds: 30", "timed"), ("autoPromotionEnabled: false", "paused")]
    {
        let spec = format!("strategy: {{blueGreen: {{{strategy}}}}}");
        judge("argoproj.io", "Rollout", &spec, &[(promoting, &format!("{verdict}: its phase is Paused"))]);
    }
}

#[test]
fn other_manual_steps_are_paused_too() {
    let cases = [
        ("phase: WaitingPromotion", "paused: its phase is WaitingPromotion"),
        ("phase: Progressing", "timed: its phase is Progressing"),
        ("phase: Failed", "wait: its phase is Failed"),
    ];
    judge("flagger.app", "Canary", "", &cases);
    judge(
        "postgresql.cnpg.io",
        "Cluster",
        "",
        &[("phase: Waiting for user action", "paused: Waiting for user action")],
    );
    let suspended = "phase: Running, nodes: {a: {type: Suspend, phase: Running}}";
    let cases =
        [(suspended, "paused: its phase is Running"), ("phase: Running", "wait: its phase is Running")];
    judge("argoproj.io", "Workflow", "", &cases);
    let proposal = "conditions: [{type: ProposalReady, status: 'True'}]";
    judge("kafka.strimzi.io", "KafkaRebalance", "", &[(proposal, "paused: waiting for its controller")]);
}

#[test]
fn what_is_off_by_choice_or_has_nothing_to_report_is_ready() {
    for (group, kind, spec, status) in [
        ("keda.sh", "ScaledObject", "", "conditions: [{type: Paused, status: 'True'}]"),
        ("postgresql.cnpg.io", "Cluster", "", "conditions: [{type: cnpg.io/hibernation, status: 'True'}]"),
        ("aws.upbound.io", "ProviderConfig", "", "users: 3"),
        (
            "s3.aws.upbound.io",
            "Bucket",
            "forProvider: {}",
            "conditions: [{type: Ready, status: 'True'}, {type: Synced, status: 'False', reason: ReconcilePaused}]",
        ),
        ("kafka.strimzi.io", "KafkaNodePool", "", "nodeIds: [0], conditions: []"),
        (
            "monitoring.coreos.com",
            "Alertmanager",
            "replicas: 0",
            "conditions: [{type: Available, status: 'False'}]",
        ),
        (
            "elasticsearch.k8s.elastic.co",
            "Elasticsearch",
            "nodeSets: [{count: 1}]",
            "phase: Ready, health: yellow, availableNodes: 1",
        ),
        ("ceph.rook.io", "CephCluster", "", "ceph: {health: HEALTH_WARN, details: {RECENT_CRASH: {}}}"),
        ("example.com", "Db", "suspend: true", "phase: Pending"),
        ("example.com", "Db", "replicas: 0", "conditions: [{type: Available, status: 'False'}]"),
    ] {
        judge(group, kind, spec, &[(status, "Ready")]);
    }
}

#[test]
fn a_route_names_the_parent_that_refuses_it() {
    let refused = "parents: [{parentRef: {name: edge}, conditions: [{type: Accepted, status: 'False', \
                   reason: NotAllowed, message: not from this namespace}]}]";
    let cases = [
        (refused, "wait: edge: not from this namespace"),
        ("parents: []", "wait: waiting for its controller"),
    ];
    judge("gateway.networking.k8s.io", "HTTPRoute", "", &cases);
}

#[test]
fn a_status_of_an_unexpected_shape_falls_to_the_general_rule() {
    judge(
        "cert-manager.io",
        "Certificate",
        "",
        &[("conditions: 7", "Ready"), ("conditions: 7, phase: Error", "wait: its phase is Error")],
    );
}

#[test]
fn an_unknown_kind_is_not_ready_on_conditions_about_an_earlier_spec() {
    let verdict = |status: &str| {
        let object = live(&format!("{{metadata: {{generation: 2}}, status: {status}}}"));
        show(assess(&GroupKind::new("example.com", "Db"), &object))
    };
    let status = |name: &str, generation: u8| {
        format!("{{conditions: [{{type: {name}, status: 'True', observedGeneration: {generation}}}]}}")
    };
    assert_eq!(verdict(&status("Available", 1)), format!("wait: {UNOBSERVED}"));
    assert_eq!(verdict(&status("Available", 2)), "Ready");
    assert_eq!(verdict(&status("Complete", 1)), "Ready");
    assert_eq!(verdict("Failed"), "wait: its status is Failed");
}

#[test]
fn an_unknown_kind_is_judged_by_the_usual_words() {
    let condition = |name: &str, status: &str, reason: &str| {
        format!("conditions: [{{type: {name}, status: '{status}', reason: {reason}}}]")
    };
    let history = "conditions: [{type: Failed, status: 'True', lastTransitionTime: T1}, \
                   {type: Succeeded, status: 'True', lastTransitionTime: T2}]";
    judge(
        "example.com",
        "Db",
        "",
        &[
            (&condition("Degraded", "True", "OneDown"), "wait: OneDown"),
            (&condition("Degraded", "False", "AsExpected"), "Ready"),
            (&condition("example.com/TLSReady", "False", "NoSecret"), "wait: NoSecret"),
            (&condition("BackupReady", "False", "BackupDisabled"), "Ready"),
            (&condition("UpgradeAvailable", "False", "Latest"), "Ready"),
            (&condition("NoErrors", "True", "Fine"), "Ready"),
            (&condition("Progressing", "False", "InstallFailed"), "wait: InstallFailed"),
            (&condition("Progressing", "False", "Done"), "Ready"),
            (&format!("phase: Pending, {}", condition("Ready", "True", "Up")), "Ready"),
            (history, "Ready"),
            (&condition("Ready", "true", "Up"), "Ready"),
            (&condition("Available", "false", "NoPods"), "wait: NoPods"),
            ("state: TimedOut", "wait: its state is TimedOut"),
            ("phase: Disconnected", "wait: its phase is Disconnected"),
            ("state: CREATE_FAILED, message: no quota", "wait: its state is CREATE_FAILED: no quota"),
            ("phase: NotReady", "wait: its phase is NotReady"),
            ("phase: Provisioning", "wait: its phase is Provisioning"),
            ("health: {status: Degraded}", "wait: its health is Degraded"),
            ("phase: Stopped, lastRunStatus: Failed", "Ready"),
            ("errors: [no disk]", "wait: no disk"),
            ("members: {a: {state: Rejected}}", "wait: `status.members.a.state` is Rejected"),
            ("workerStatus: Missing, job: {state: Suspended}", "Ready"),
            ("lastBackup: {phase: Failed}, runs: [{phase: Failed}], errorPolicy: retry", "Ready"),
            (
                &format!("ancestors: [{{{}}}]", condition("Accepted", "False", "Conflicted")),
                "wait: Conflicted",
            ),
            (&condition("Warning", "True", "Deprecated"), "Ready"),
            ("error: '', errors: []", "Ready"),
            ("ready: false", "wait: `status.ready` is false"),
            ("replicas: 3, readyReplicas: 1", "wait: 1 of 3 replicas ready"),
        ],
    );
}
