//! Reading what Argo CD has left of a release: its pause, its last sync, and the objects that it tracks.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{PreviousReader, get};
use crate::{
    cluster::Error,
    config::{IN_CLUSTER_SERVER, Tool},
    manifest::{ARGO_CD_TRACKING, GroupKind, Live, ObjectId, PruneMarker, limits},
    plan::Previous,
    release::{ApprovalMode, Sequence, Spec, Translated, is_tool_kind, spec_digest},
};

impl PreviousReader<'_> {
    pub(super) async fn read_argo_cd(&self, spec: &Spec, translated: &Translated) -> Result<Previous, Error> {
        let mut previous = Previous::default();
        let Some(id) = translated.suspended_with.first() else { return Ok(previous) };
        let live = get(self.tools, id).await?;
        if let Some(live) = &live {
            let automated = &live.0["spec"]["syncPolicy"]["automated"];
            // A rolling sync takes `automated` out by itself. Otherwise that is how people pause an Application.
            let is_paused = live.0["spec"]["destination"].is_object()
                && (automated.is_null() || automated["enabled"] == false)
                && spec.approval == ApprovalMode::Automatic
                && translated.sequence != Sequence::RollingSync;
            let is_skipped = live.annotation("argocd.argoproj.io/skip-reconcile") == Some("true");
            previous.suspended = (is_paused || is_skipped).then(|| id.clone());
            previous.was_ready = live.0["status"]["health"]["status"] == "Healthy";
            previous.synced = synced_revisions(&live.0["status"]["operationState"]);
        }
        let may_need_approval = spec.approval == ApprovalMode::Manual || !previous.synced.is_empty();
        previous.has_declarations_in_sync = may_need_approval && self.has_declarations_of(translated).await?;
        previous.dropped = self.dropped_by_argo_cd(Vec::from_iter(live)).await?;
        Ok(previous)
    }

    async fn has_declarations_of(&self, translated: &Translated) -> Result<bool, Error> {
        let Some(declared) = &translated.tool_objects else { return Ok(false) };
        for (id, digest) in declared {
            if get(self.tools, id).await?.is_none_or(|live| spec_digest(&live.0) != *digest) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A whole Application may have left git too, and then so has what it would delete.
    async fn dropped_by_argo_cd(&self, mut owners: Vec<Live>) -> Result<Vec<(ObjectId, Live)>, Error> {
        let (mut dropped, mut seen) = (Vec::new(), BTreeSet::new());
        while let Some(owner) = owners.pop().filter(|_| seen.len() < limits::OBJECTS) {
            for id in resources(&owner) {
                let is_tools = is_tool_kind(Tool::ArgoCd, &id.kind);
                // A release that does not render may still declare it.
                let has_left = !self.is_declared(&id) && self.tree.unrendered.is_empty();
                let is_wanted = self.wanted.wants(&self.wanted.target.object_ref(id.clone()));
                if is_wanted || (is_tools && !has_left) || !seen.insert(id.clone()) {
                    continue;
                }
                match get(self.target, &id).await? {
                    Some(live) if is_tools => owners.extend(Some(live).filter(cascades_here)),
                    Some(live) if is_tracked_by(&live, &owner) => dropped.push((live.id(&id.kind), live)),
                    _ => {}
                }
            }
        }
        Ok(dropped)
    }
}

fn synced_revisions(operation: &Value) -> Vec<String> {
    let result = &operation["syncResult"];
    let revisions = result["revisions"].as_array().into_iter().flatten().chain([&result["revision"]]);
    let texts = revisions.filter_map(Value::as_str).filter(|revision| !revision.is_empty());
    texts.filter(|_| operation["phase"] == "Succeeded").map(str::to_owned).collect()
}

/// Of an Application or an ApplicationSet, without hooks.
fn resources(owner: &Live) -> Vec<ObjectId> {
    let id = |entry: &Value| {
        let kind = GroupKind::new(entry["group"].as_str().unwrap_or_default(), entry["kind"].as_str()?);
        let namespace = entry["namespace"].as_str().filter(|name| !name.is_empty());
        Some(ObjectId::new(kind, namespace, entry["name"].as_str()?))
    };
    let entries = owner.0["status"]["resources"].as_array().into_iter().flatten();
    entries.filter(|entry| entry["hook"] != true).filter_map(id).collect()
}

/// Whether deleting it would have Argo CD delete its objects, on Argo CD's own cluster.
fn cascades_here(owner: &Live) -> bool {
    let mut finalizers =
        owner.metadata()["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let destination = &owner.0["spec"]["destination"];
    let is_here = destination["server"] == IN_CLUSTER_SERVER || destination["name"] == "in-cluster";
    owner.prune_marker() != PruneMarker::Never
        && (owner.0["spec"]["generators"].is_array()
            || (is_here && finalizers.any(|name| name.starts_with("resources-finalizer.argocd.argoproj.io"))))
}

/// An object that has passed to another Application since has that one's marks.
fn is_tracked_by(object: &Live, application: &Live) -> bool {
    let by_label =
        || object.label("argocd.argoproj.io/instance").or(object.label("app.kubernetes.io/instance"));
    let instance = object.annotation(ARGO_CD_TRACKING).and_then(|id| id.split(':').next()).or_else(by_label);
    let qualified = format!(
        "{}_{}",
        application.metadata()["namespace"].as_str().unwrap_or_default(),
        application.name()
    );
    instance.is_some_and(|instance| instance == application.name() || instance == qualified)
}
