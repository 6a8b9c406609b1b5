//! The annotations that control waves, hooks and pruning: moorline's, Helm's, Argo CD's and Flux's.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

const WAVE: &str = "moorline.dev/wave";
const HOOK: &str = "moorline.dev/hook";
const PRUNE: &str = "moorline.dev/prune";
pub(super) const REPLACE: &str = "moorline.dev/replace";
pub(super) const HELM_HOOK: &str = "helm.sh/hook";
const HELM_POLICY: &str = "helm.sh/resource-policy";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";
const ARGO_WAVE: &str = "argocd.argoproj.io/sync-wave";
const ARGO_HOOK: &str = "argocd.argoproj.io/hook";
const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const FLUX_RECONCILE: &str = "kustomize.toolkit.fluxcd.io/reconcile";
const FLUX_SSA: &str = "kustomize.toolkit.fluxcd.io/ssa";
const FLUX_FORCE: &str = "kustomize.toolkit.fluxcd.io/force";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Markers {
    pub wave: i32,
    pub hook: Option<Box<Hook>>,
    pub prune: PruneMarker,
    pub replace: bool,
    /// They count only for a release that a Flux Kustomization declares.
    pub flux: FluxMarkers,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FluxMarkers {
    pub apply: FluxApply,
    pub force: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum FluxApply {
    #[default]
    Always,
    /// Fields that others have added stay.
    Merge,
    IfNotPresent,
    Never,
}

impl FluxMarkers {
    pub fn read(metadata: &Value) -> Self {
        let says = |key, value| flux_says(metadata, key, value);
        let apply = match () {
            () if says(FLUX_RECONCILE, "disabled") || says(FLUX_SSA, "ignore") => FluxApply::Never,
            () if says(FLUX_SSA, "ifNotPresent") => FluxApply::IfNotPresent,
            () if says(FLUX_SSA, "merge") => FluxApply::Merge,
            () => FluxApply::Always,
        };
        Self { apply, force: says(FLUX_FORCE, "enabled") || says("fluxcd.controlplane.io/force", "enabled") }
    }
}

/// Flux reads a label or an annotation, with its value in any case.
fn flux_says(metadata: &Value, key: &str, value: &str) -> bool {
    let mut written = ["annotations", "labels"].into_iter().filter_map(|field| metadata[field][key].as_str());
    written.any(|text| text.trim().eq_ignore_ascii_case(value))
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PruneMarker {
    #[default]
    Unset,
    Never,
    /// Argo CD's: a person must approve its deletion.
    Confirm,
    Always,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hook {
    /// Empty for hooks that never run: Helm's tests and rollback hooks, and Argo CD's `Skip`.
    pub phases: Vec<(HookPhase, HelmOperation)>,
    pub cleanup: HookCleanup,
    pub earlier_run: EarlierRun,
    /// Whether it has Helm's hook annotation, possibly beside another tool's.
    pub is_helm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookPhase {
    PreSync,
    /// Argo CD's: runs in its wave, among the ordinary objects.
    Sync,
    PostSync,
    SyncFailed,
    PreDelete,
    PostDelete,
}

/// Helm tells a first install from an upgrade; other hooks run on both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum HelmOperation {
    Any,
    Install,
    Upgrade,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HookCleanup {
    /// Jobs and Pods are deleted once they succeed. Other kinds are kept.
    Unset,
    Policy {
        on_success: bool,
        on_failure: bool,
    },
}

/// What a hook's annotations say of the object that its last run has left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EarlierRun {
    Kept,
    /// It has no delete policy, which Helm and Argo CD take to mean deletion before the next run.
    DeletedByDefault,
    Deleted,
}

#[derive(Debug, thiserror::Error)]
#[error("annotation {key} is {found:?}, but must be {expected}")]
pub struct InvalidMarker {
    key: &'static str,
    found: String,
    expected: &'static str,
}

struct Annotations<'a>(&'a Value);

impl Annotations<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0["annotations"][key].as_str().map(str::trim)
    }

    fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        self.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    fn number(&self, key: &'static str) -> Result<Option<i32>, InvalidMarker> {
        let parse = |text: &str| text.parse().map_err(|_| invalid(key, text, "a whole number"));
        self.get(key).map(parse).transpose()
    }
}

fn invalid(key: &'static str, found: &str, expected: &'static str) -> InvalidMarker {
    InvalidMarker { key, found: found.to_owned(), expected }
}

impl Markers {
    /// Keys that people set on live objects to protect them, and that are never removed as drift.
    pub const PROTECTED_KEYS: [&str; 6] =
        [PRUNE, REPLACE, HELM_POLICY, ARGO_OPTIONS, FLUX_PRUNE, FLUX_RECONCILE];

    pub fn read(metadata: &Value) -> Result<Self, InvalidMarker> {
        let annotations = Annotations(metadata);
        if let Some(other) = annotations.get(PRUNE).filter(|text| !matches!(*text, "never" | "always")) {
            return Err(invalid(PRUNE, other, "never or always"));
        }
        let replace = match annotations.get(REPLACE) {
            None | Some("false") => false,
            Some("true") => true,
            Some(other) => return Err(invalid(REPLACE, other, "\"true\" or \"false\"")),
        };
        let hook = Hook::read(&annotations)?.map(Box::new);
        // Argo CD and Helm pass over what is not a number, and to Helm a weight means nothing outside a hook.
        let lenient = |key| annotations.number(key).unwrap_or_default();
        let wave = (annotations.number(WAVE)?)
            .or(lenient(ARGO_WAVE))
            .or(lenient(HELM_WEIGHT).filter(|_| hook.is_some()));
        Ok(Self {
            wave: wave.unwrap_or(0),
            hook,
            prune: PruneMarker::read(metadata),
            replace,
            flux: FluxMarkers::read(metadata),
        })
    }
}

impl Markers {
    /// Argo CD tells no install from an upgrade, and takes any object's hook weight for its wave.
    pub(super) fn for_argo_cd(&self, metadata: &Value) -> Self {
        let (annotations, mut markers) = (Annotations(metadata), self.clone());
        let waves = [WAVE, ARGO_WAVE, HELM_WEIGHT].map(|key| annotations.number(key).unwrap_or_default());
        markers.wave = waves.into_iter().flatten().next().unwrap_or(0);
        markers.replace |= annotations.list(ARGO_OPTIONS).any(|option| option == "Force=true");
        if let Some(hook) = &mut markers.hook {
            hook.phases.iter_mut().for_each(|(_, operation)| *operation = HelmOperation::Any);
        }
        markers
    }
}

impl PruneMarker {
    /// The object is kept if any marker says so, or if `moorline.dev/prune` has an unknown value.
    pub fn read(metadata: &Value) -> Self {
        let annotations = Annotations(metadata);
        let own = annotations.get(PRUNE);
        let argo_says = |options: [&str; 2]| annotations.list(ARGO_OPTIONS).any(|own| options.contains(&own));
        let flux_disables = |key| flux_says(metadata, key, "disabled");
        let keeps = own.is_some_and(|text| text != "always")
            || annotations.get(HELM_POLICY).is_some_and(|text| text.eq_ignore_ascii_case("keep"))
            || argo_says(["Prune=false", "Delete=false"])
            || flux_disables(FLUX_PRUNE)
            || flux_disables("fluxcd.controlplane.io/prune")
            || flux_disables(FLUX_RECONCILE);
        match own {
            _ if keeps => Self::Never,
            _ if argo_says(["Prune=confirm", "Delete=confirm"]) => Self::Confirm,
            Some(_) => Self::Always,
            None => Self::Unset,
        }
    }

    pub fn is_unset(&self) -> bool {
        *self == Self::Unset
    }
}

impl Hook {
    pub fn has_phase(&self, phase: HookPhase) -> bool {
        self.phases.iter().any(|(own, _)| *own == phase)
    }

    pub fn runs(&self, phase: HookPhase, operation: HelmOperation) -> bool {
        self.phases
            .iter()
            .any(|&(own, when)| own == phase && (when == HelmOperation::Any || when == operation))
    }

    fn read(annotations: &Annotations) -> Result<Option<Self>, InvalidMarker> {
        let mut keys =
            [HOOK, ARGO_HOOK, HELM_HOOK].into_iter().filter(|key| annotations.list(key).count() > 0);
        let Some(mut key) = keys.next() else { return Ok(None) };
        let mut phases = Self::phases(annotations, key);
        // Argo CD turns to Helm's annotation if it does not understand its own.
        if key == ARGO_HOOK && phases.is_err() && keys.next().is_some() {
            key = HELM_HOOK;
            phases = Self::phases(annotations, key);
        }
        let policies: Vec<_> = (annotations.list("helm.sh/hook-delete-policy").map(str::to_ascii_lowercase))
            .chain(annotations.list("argocd.argoproj.io/hook-delete-policy").map(str::to_owned))
            .collect();
        let has_policy = |names: [&str; 2]| policies.iter().any(|policy| names.contains(&policy.as_str()));
        let on_success = has_policy(["hook-succeeded", "HookSucceeded"]);
        let cleanup = if policies.is_empty() {
            HookCleanup::Unset
        } else {
            HookCleanup::Policy { on_success, on_failure: has_policy(["hook-failed", "HookFailed"]) }
        };
        let earlier_run = if on_success || has_policy(["before-hook-creation", "BeforeHookCreation"]) {
            EarlierRun::Deleted
        } else if policies.is_empty() && key != HOOK {
            EarlierRun::DeletedByDefault
        } else {
            EarlierRun::Kept
        };
        Ok(Some(Self {
            phases: phases?,
            cleanup,
            earlier_run,
            is_helm: annotations.get(HELM_HOOK).is_some(),
        }))
    }

    fn phases(
        annotations: &Annotations,
        key: &'static str,
    ) -> Result<Vec<(HookPhase, HelmOperation)>, InvalidMarker> {
        let mut phases = Vec::new();
        for name in annotations.list(key) {
            // Only Helm reads its names in any case.
            let name = &if key == HELM_HOOK { name.to_ascii_lowercase() } else { name.to_owned() };
            phases.push(match (key, name.as_str()) {
                (HOOK, "pre-sync") | (ARGO_HOOK, "PreSync") => (HookPhase::PreSync, HelmOperation::Any),
                (HOOK, "post-sync") | (ARGO_HOOK, "PostSync") => (HookPhase::PostSync, HelmOperation::Any),
                (HOOK, "sync-failed") | (ARGO_HOOK, "SyncFail") => {
                    (HookPhase::SyncFailed, HelmOperation::Any)
                }
                (HOOK | HELM_HOOK, "pre-delete") | (ARGO_HOOK, "PreDelete") => {
                    (HookPhase::PreDelete, HelmOperation::Any)
                }
                (HOOK | HELM_HOOK, "post-delete") | (ARGO_HOOK, "PostDelete") => {
                    (HookPhase::PostDelete, HelmOperation::Any)
                }
                (ARGO_HOOK, "Sync") => (HookPhase::Sync, HelmOperation::Any),
                (HELM_HOOK, "pre-install") => (HookPhase::PreSync, HelmOperation::Install),
                (HELM_HOOK, "pre-upgrade") => (HookPhase::PreSync, HelmOperation::Upgrade),
                (HELM_HOOK, "post-install") => (HookPhase::PostSync, HelmOperation::Install),
                (HELM_HOOK, "post-upgrade") => (HookPhase::PostSync, HelmOperation::Upgrade),
                (HELM_HOOK, "test" | "test-success" | "pre-rollback" | "post-rollback")
                | (ARGO_HOOK, "Skip") => continue,
                // Helm drops the whole object if it does not know one of the names.
                (HELM_HOOK, _) => return Ok(Vec::new()),
                (ARGO_HOOK, _) => {
                    let known = "PreSync, Sync, PostSync, SyncFail, PreDelete, PostDelete or Skip";
                    return Err(invalid(key, name, known));
                }
                _ => {
                    let known = "pre-sync, post-sync, sync-failed, pre-delete or post-delete";
                    return Err(invalid(key, name, known));
                }
            });
        }
        Ok(phases)
    }
}

impl fmt::Display for HookPhase {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::PreSync => "pre-sync",
            Self::Sync => "sync",
            Self::PostSync => "post-sync",
            Self::SyncFailed => "sync-failed",
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
        })
    }
}
