//! Rules for the kinds that run no Pods.

use super::{
    Verdict,
    conditions::{Condition, UNOBSERVED, text, unobserved},
    conventions, operators,
};
use crate::{config::HealthCheck, manifest::Live};

pub const UNBOUND: &str = "waiting to be bound to a volume";

pub fn volume_claim(live: &Live) -> Verdict {
    let (spec, class) = (&live.0["spec"], text(&live.0["spec"]["storageClassName"]));
    // The scheduler names a node once a Pod needs the claim.
    let is_wanted = live.annotation("volume.kubernetes.io/selected-node").is_some()
        || !text(&spec["volumeName"]).is_empty();
    match text(&live.0["status"]["phase"]) {
        "Bound" => Verdict::Ready,
        "Lost" => Verdict::failed("its volume is lost"),
        _ if is_wanted || class.is_empty() => Verdict::progressing(UNBOUND),
        _ => Verdict::Unbound { class: class.to_owned() },
    }
}

/// Only waits for the controller. Whether the budget is met depends on the workload, which has its own health.
pub fn disruption_budget(live: &Live) -> Verdict {
    unobserved(live).unwrap_or(Verdict::Ready)
}

pub fn definition(live: &Live) -> Verdict {
    if let Some(names) = Condition::find(live, "NamesAccepted").filter(|names| names.is_false()) {
        return Verdict::failed(format!("its names are not accepted: {}", names.explain()));
    }
    match Condition::find(live, "Established") {
        Some(established) if established.is_true() => Verdict::Ready,
        Some(established) if established.is_false() && established.reason() != "Installing" => {
            Verdict::failed(established.explain())
        }
        _ => Verdict::progressing("waiting to be established"),
    }
}

pub fn api_service(live: &Live) -> Verdict {
    match Condition::find(live, "Available") {
        Some(available) if available.is_true() => Verdict::Ready,
        Some(available) => Verdict::progressing(available.explain()),
        None => Verdict::progressing("waiting to become available"),
    }
}

/// `check` is the built-in one for its kind.
pub fn custom(check: Option<&HealthCheck>, live: &Live) -> Verdict {
    let status = &live.0["status"];
    if status.is_null() || status.as_object().is_some_and(|fields| fields.is_empty()) {
        return Verdict::Unreported;
    }
    if let Some(verdict) = unobserved(live) {
        return verdict;
    }
    let stalled = Condition::find_true(live, "Stalled");
    let reconciling = Condition::find_true(live, "Reconciling");
    let ready = Condition::find(live, "Ready");
    if [stalled, reconciling, ready].into_iter().flatten().any(|condition| condition.is_stale(live)) {
        return Verdict::progressing(UNOBSERVED);
    }
    check.and_then(|check| operators::judge(check, live)).unwrap_or_else(|| conventions::judge(live))
}
