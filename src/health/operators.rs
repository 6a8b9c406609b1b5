//! The checks for well-known operators, which are in `operators/` in the form that users write.
//!
//! A check has `failed` only where the status is final and is known to be about the present spec. Anything else
//! may pass or may predate a fix, and is left to the timeout.

use std::sync::OnceLock;

use serde_json::json;

use super::{Verdict, check::pause, conventions};
use crate::{
    config::{Expression, HealthCheck},
    manifest::{GroupKind, Live},
};

/// A file is parsed when an object of one of its domains is first judged.
pub(super) struct Operator {
    /// Its API groups are these, or end in them.
    domains: &'static [&'static str],
    text: &'static str,
    checks: OnceLock<Vec<HealthCheck>>,
}

const fn operator(domains: &'static [&'static str], text: &'static str) -> Operator {
    Operator { domains, text, checks: OnceLock::new() }
}

pub(super) static OPERATORS: [Operator; 23] = [
    operator(&["services.k8s.aws"], include_str!("operators/ack.yaml")),
    operator(&["argoproj.io"], include_str!("operators/argo.yaml")),
    operator(&["cert-manager.io"], include_str!("operators/cert-manager.yaml")),
    operator(&["postgresql.cnpg.io"], include_str!("operators/cloudnative-pg.yaml")),
    operator(&["cluster.x-k8s.io"], include_str!("operators/cluster-api.yaml")),
    operator(&["cnrm.cloud.google.com"], include_str!("operators/config-connector.yaml")),
    operator(&["crossplane.io", "upbound.io"], include_str!("operators/crossplane.yaml")),
    operator(&["k8s.elastic.co"], include_str!("operators/elastic.yaml")),
    operator(&["external-secrets.io"], include_str!("operators/external-secrets.yaml")),
    operator(&["flagger.app"], include_str!("operators/flagger.yaml")),
    operator(&["gateway.networking.k8s.io"], include_str!("operators/gateway-api.yaml")),
    operator(&["karpenter.sh", "karpenter.k8s.aws"], include_str!("operators/karpenter.yaml")),
    operator(&["keda.sh"], include_str!("operators/keda.yaml")),
    operator(&["serving.knative.dev"], include_str!("operators/knative.yaml")),
    operator(&["kyverno.io"], include_str!("operators/kyverno.yaml")),
    operator(&["operators.coreos.com"], include_str!("operators/olm.yaml")),
    operator(&["route.openshift.io"], include_str!("operators/openshift.yaml")),
    operator(&["monitoring.coreos.com"], include_str!("operators/prometheus.yaml")),
    operator(&["ceph.rook.io"], include_str!("operators/rook.yaml")),
    operator(&["bitnami.com"], include_str!("operators/sealed-secrets.yaml")),
    operator(&["snapshot.storage.k8s.io"], include_str!("operators/snapshots.yaml")),
    operator(&["kafka.strimzi.io"], include_str!("operators/strimzi.yaml")),
    operator(&["tekton.dev"], include_str!("operators/tekton.yaml")),
];

impl Operator {
    pub fn parse(&self) -> Result<Vec<HealthCheck>, serde_yaml::Error> {
        serde_yaml::from_str(self.text)
    }

    pub fn has_group(&self, group: &str) -> bool {
        let mut subdomains = self.domains.iter().filter_map(|domain| group.strip_suffix(domain));
        subdomains.any(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'))
    }
}

pub fn check_for(kind: &GroupKind) -> Option<&'static HealthCheck> {
    let operator = OPERATORS.iter().find(|operator| operator.has_group(&kind.group))?;
    // A test parses every file.
    let checks = operator.checks.get_or_init(|| operator.parse().unwrap_or_default());
    checks.iter().find(|check| check.applies_to(&kind.group, &kind.kind))
}

/// Whether an object of this kind is one run of something, like a Job.
pub fn is_run(kind: &GroupKind) -> bool {
    matches!(
        kind.pair(),
        ("argoproj.io", "Workflow" | "AnalysisRun" | "Experiment")
            | ("tekton.dev", "PipelineRun" | "TaskRun")
    )
}

/// `None` if the status has a shape that the check does not expect. Users cannot correct these checks, so that
/// fails nothing.
pub fn judge(check: &HealthCheck, live: &Live) -> Option<Verdict> {
    // managedFields can be most of an object, and each expression converts all that it is given.
    let metadata = live.metadata();
    let object = json!({
        "metadata": {
            "generation": metadata["generation"].as_i64().unwrap_or(0),
            "annotations": metadata.get("annotations").unwrap_or(&json!({})),
        },
        "spec": live.0.get("spec").unwrap_or(&json!({})),
        "status": live.0["status"],
    });
    let holds = |test: &Option<Expression>| test.as_ref().is_some_and(|test| test.test(&object) == Ok(true));
    let explain = || {
        let message = check.message.as_ref().and_then(|message| message.text(&object).ok());
        message.filter(|message| !message.trim().is_empty()).unwrap_or_else(|| conventions::describe(live))
    };
    if holds(&check.failed) {
        return Some(Verdict::failed(explain()));
    }
    if holds(&check.paused) {
        return Some(pause(check, &object, &explain()));
    }
    match check.ready.test(&object) {
        Ok(true) => Some(Verdict::Ready),
        Err(error) if !error.is_absent_field() => None,
        Ok(false) | Err(_) => Some(Verdict::progressing(explain())),
    }
}
