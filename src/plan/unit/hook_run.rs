//! One run of a hook: whether it replaces the earlier one, whether it is awaited, and how far it has come.

use crate::{
    config::HealthCheck,
    health::{self, Resume, Verdict},
    manifest::{EarlierRun, GroupKind, Live, Object, PruneMarker},
};

#[derive(Debug, PartialEq)]
pub enum HookProgress {
    /// With what its status says, unless it is a Job or a Pod, whose Pods say more.
    Running(Option<String>),
    /// It waits for a person.
    Paused(String),
    Succeeded,
    Failed(String),
}

/// What happens to the object that an earlier run of a custom resource's hook has left.
#[derive(Debug, PartialEq)]
pub enum EarlierObject {
    Updated,
    Replaced,
    ReplacedUnlessItOwnsClaims,
}

/// `check` is the user's for its kind. Helm waits only for Jobs and Pods, so a chart may rely on that.
pub(super) fn is_awaited(hook: &Object, check: Option<&HealthCheck>) -> bool {
    let is_helm = hook.markers.hook.as_ref().is_some_and(|hook| hook.is_helm);
    hook.kind.runs_to_completion() || check.is_some() || (health::is_run(&hook.kind) && !is_helm)
}

pub fn earlier_hook_object(hook: &Object, check: Option<&HealthCheck>, earlier: &Live) -> EarlierObject {
    if hook.kind.is_built_in() || earlier.prune_marker() == PruneMarker::Never {
        return EarlierObject::Updated;
    }
    match hook.markers.hook.as_ref().map(|hook| hook.earlier_run) {
        _ if health::is_run(&hook.kind) => EarlierObject::Replaced,
        Some(EarlierRun::Deleted) => EarlierObject::ReplacedUnlessItOwnsClaims,
        // Otherwise the check would read the earlier run's result.
        Some(EarlierRun::DeletedByDefault) if check.is_some() => EarlierObject::ReplacedUnlessItOwnsClaims,
        _ => EarlierObject::Updated,
    }
}

/// Of the object with this UID.
pub fn hook_progress(
    kind: &GroupKind,
    check: Option<&HealthCheck>,
    uid: &str,
    live: Option<&Live>,
) -> HookProgress {
    let Some(live) = live.filter(|live| live.uid() == uid) else {
        return HookProgress::Failed("it was deleted before it finished".to_owned());
    };
    let is_job_or_pod = kind.runs_to_completion() && check.is_none();
    match health::assess_with(check, kind, live) {
        Verdict::Failed(why) => HookProgress::Failed(why),
        // A suspended Job and a serving Pod are healthy, but not done. One that its TTL is deleting is done.
        _ if is_job_or_pod && has_completed(live) => HookProgress::Succeeded,
        _ if is_job_or_pod => HookProgress::Running(None),
        Verdict::Ready => HookProgress::Succeeded,
        Verdict::Paused(why, Resume::ByHand) => HookProgress::Paused(why),
        unready => HookProgress::Running(unready.why().map(str::to_owned)),
    }
}

fn has_completed(live: &Live) -> bool {
    let mut conditions = live.0["status"]["conditions"].as_array().into_iter().flatten();
    live.0["status"]["phase"] == "Succeeded"
        || conditions.any(|condition| condition["type"] == "Complete" && condition["status"] == "True")
}
