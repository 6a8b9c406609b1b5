//! An Application's `syncPolicy` and finalizer, as a release's approval, drift and prune.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    compat::{Stop, Translation, metadata::CommonMetadata, refuse},
    manifest::PruneMarker,
    release::{ApprovalMode, DriftMode, Prune},
};

pub const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const OPTIONS_WITH_EFFECT: &str = "CreateNamespace Delete Force Prune RespectIgnoreDifferences";
const OPTIONS_WITHOUT_EFFECT: &str = "ApplyOutOfSyncOnly ClientSideApplyMigration FailOnSharedResource PruneLast \
    PrunePropagationPolicy Replace ServerSideApply SkipDryRunOnMissingResource Validate";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SyncPolicy {
    automated: Option<Automated>,
    sync_options: Vec<String>,
    managed_namespace_metadata: Option<CommonMetadata>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Automated {
    enabled: Option<bool>,
    prune: bool,
    self_heal: bool,
}

impl SyncPolicy {
    fn options(&self) -> BTreeMap<&str, &str> {
        self.sync_options.iter().map(|option| option.split_once('=').unwrap_or((option, ""))).collect()
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.options().get(name) == Some(&"true")
    }

    /// Argo CD sets it only on a namespace that it may create.
    pub fn namespace_metadata(&self) -> Option<CommonMetadata> {
        self.managed_namespace_metadata.clone().filter(|_| self.has_option("CreateNamespace"))
    }

    /// `imposed` is what a rolling sync puts in place of `automated`. `metadata` is the Application's.
    pub fn set_on(
        &self,
        translation: &mut Translation,
        imposed: Option<ApprovalMode>,
        metadata: &Value,
    ) -> Result<(), Stop> {
        let options = self.options();
        if options.get("PrunePropagationPolicy") == Some(&"orphan") {
            return refuse(
                "spec.syncPolicy.syncOptions: moorline cannot honour PrunePropagationPolicy=orphan",
            );
        }
        let known = [OPTIONS_WITH_EFFECT, OPTIONS_WITHOUT_EFFECT].into_iter().flat_map(str::split_whitespace);
        let unknown = options.keys().filter(|name| !known.clone().any(|known| known == **name));
        translation
            .warnings
            .extend(unknown.map(|name| format!("the sync option {name} means nothing, also to Argo CD")));

        let automated = self.automated.filter(|automated| automated.enabled != Some(false));
        let Automated { prune, self_heal, .. } = automated.unwrap_or_default();
        let spec = &mut translation.spec;
        let written = if automated.is_some() { ApprovalMode::Automatic } else { ApprovalMode::Manual };
        spec.approval = imposed.unwrap_or(written);
        let heals = self_heal && spec.approval == ApprovalMode::Automatic;
        spec.drift.mode = Some(if heals { DriftMode::Correct } else { DriftMode::Report });
        spec.prune = match options.get("Prune") {
            Some(&"false") => Prune::Never,
            Some(&"confirm") => Prune::Confirm,
            _ if prune => Prune::AfterHealthy,
            _ => Prune::Confirm,
        };
        spec.suspend = metadata["annotations"]["argocd.argoproj.io/skip-reconcile"] == "true";
        translation.translated.replaces = self.has_option("Force");
        translation.translated.needs_namespace = !self.has_option("CreateNamespace");

        let mut finalizers =
            metadata["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match options.get("Delete") {
            _ if !finalizers.any(|name| name.split('/').next() == Some(FINALIZER)) => {
                translation.keep_on_removal()
            }
            Some(&"false") => translation.keep_on_removal(),
            Some(&"confirm") => translation.confirm_removal(),
            _ if PruneMarker::read(metadata) == PruneMarker::Confirm => translation.confirm_removal(),
            _ => translation.translated.deletes_on_removal = true,
        }
        Ok(())
    }
}
