//! What Flux and Argo CD leave unwritten where moorline's own releases would write.

use serde_json::Value;

use super::{Comparison, DesiredObject, Policy, writes::rival};
use crate::{
    config::Tool,
    manifest::{FluxApply, Object},
};

/// How a release's first revision stands to what the old tool has deployed.
#[derive(Clone, Copy, PartialEq)]
pub enum Takeover {
    No,
    Possible,
    /// Helm's record has the same chart version and values.
    AsRecorded,
}

/// `Some` if the release does not write the object, with a warning if that calls for one.
pub(super) fn left_alone(
    policy: &Policy,
    desired: &DesiredObject,
    comparison: &Comparison,
) -> Option<Option<String>> {
    let DesiredObject { object, object_ref } = desired;
    let translated = policy.translated.filter(|_| object.markers.hook.is_none())?;
    let existing = comparison.existing.as_ref().filter(|live| !live.terminating);
    let is_skipped = match object.markers.flux.apply {
        FluxApply::Never => true,
        FluxApply::IfNotPresent => existing.is_some(),
        FluxApply::Always | FluxApply::Merge => {
            existing.is_some_and(|live| live.flux.apply == FluxApply::Never)
        }
    };
    if is_skipped && translated.tool == Tool::Flux && translated.has_no_hooks {
        return Some(None);
    }
    // Any of the releases that declare an object may create it, or one could wait for another that waits for it.
    let live = existing?;
    let labelled = live.owner.as_ref().filter(|owner| owner.shares_repository_with(policy.owner));
    let holder = labelled.map(|owner| &owner.release.name).or(live.tracked_by.as_ref());
    let rival = rival(policy, object_ref, holder)?;
    let differs = rival.form_of(object_ref).is_some_and(|theirs| content(theirs) != content(object));
    Some(
        differs
            .then(|| format!("{object_ref} stays as release {} declares it, which is otherwise", rival.name)),
    )
}

/// Without the marks by which the tools tell whose it is.
fn content(object: &Object) -> Value {
    let is_mark = |key: &str| {
        let tracking =
            [".toolkit.fluxcd.io/name", "resourceset.fluxcd.controlplane.io/name", "meta.helm.sh/release-"];
        tracking.iter().any(|mark| key.contains(mark))
            || matches!(key, "argocd.argoproj.io/tracking-id" | "app.kubernetes.io/managed-by")
    };
    let mut value = object.to_value();
    for field in ["labels", "annotations"] {
        let mut entries = value["metadata"][field].as_object().cloned().unwrap_or_default();
        entries.retain(|key, _| !is_mark(key));
        value["metadata"][field] = entries.into();
    }
    value["metadata"]["namespace"] = Value::Null;
    value
}

/// A takeover that changes nothing is no upgrade, so it runs no hook. `compared` are the objects that it writes.
pub(super) fn skips_hooks<'a>(
    takeover: Takeover,
    compared: impl Iterator<Item = &'a (DesiredObject, Comparison)>,
) -> bool {
    let mut ordinary = compared.filter(|(desired, _)| desired.object.markers.hook.is_none()).peekable();
    match takeover {
        Takeover::No => false,
        Takeover::AsRecorded => true,
        Takeover::Possible => {
            ordinary.peek().is_some() && ordinary.all(|(_, it)| it.differs_at_most_in_metadata)
        }
    }
}
