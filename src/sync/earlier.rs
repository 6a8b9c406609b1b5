//! Objects as earlier revisions had them, and repairing those that a stuck revision has not reached.

use std::{collections::HashMap, sync::Arc};

use super::{
    index::Kinds,
    pass::{Goal, Pass, Stop},
};
use crate::{
    manifest::{Digest, Object, Objects},
    plan::{Cause, DesiredObject, DesiredState, Failure, ObjectRef},
};

/// Stored revisions that have been read, by their content.
#[derive(Default)]
pub(super) struct RevisionCache(tokio::sync::Mutex<HashMap<Digest, Objects>>);

impl Pass<'_> {
    /// The newest stored form of an object that passes `test`.
    pub async fn stored_form(
        &self,
        object_ref: &ObjectRef,
        test: impl Fn(&Object) -> bool,
    ) -> Result<Option<Arc<Object>>, Failure> {
        let mut cache = self.worker.revisions.0.lock().await;
        let revisions = self.worker.state.record.revisions.iter().rev();
        for revision in revisions.filter(|revision| revision.target.cluster == object_ref.cluster) {
            let objects = match cache.get(&revision.content) {
                Some(objects) => objects.clone(),
                None => self.objects_of(revision).await?,
            };
            cache.insert(revision.content, objects.clone());
            let mut named = objects.named(&object_ref.id.name).iter();
            if let Some(found) =
                named.find(|it| it.is(&object_ref.id, &revision.target.namespace) && test(it))
            {
                return Ok(Some(found.clone()));
            }
        }
        Ok(None)
    }

    /// Behind a failed hook or an unhealthy wave, what was applied before is still in force.
    pub async fn repair_unreached(&mut self, goal: &Goal) -> Result<(), Stop> {
        let unreached = self.unreached(goal).await?;
        if unreached.is_empty() {
            return Ok(());
        }
        let access = self.access(&goal.desired_state.target.cluster)?;
        let (discovery, mut kinds) = (access.client.discovery().await?, Kinds::new());
        for DesiredObject { object, object_ref } in &unreached {
            if let Ok(resource) = discovery.resource(&object.kind, &object.api_version) {
                let (_, namespaces) = kinds
                    .entry(object.kind.clone())
                    .or_insert_with(|| (resource.clone(), Default::default()));
                namespaces.insert(object_ref.id.namespace.clone());
            }
        }
        let observed =
            self.session.services.index.observed(&access, &self.session.name, &kinds, &self.spec.health);
        let observed = self.unless_halted(observed).await??;
        self.worker.observed.extend(observed);

        let objects = Objects::new(unreached.iter().map(|desired| desired.object.clone()).collect());
        let desired_state = DesiredState { target: goal.desired_state.target.clone(), objects };
        let earlier = Goal { desired_state, fresh: None, superseded: true, awaits_dependencies: false };
        let suspects = unreached.into_iter().filter(|desired| self.may_differ(desired)).collect();
        // These findings are about the newest revision, and save its next pass asking again.
        let comparisons = std::mem::take(&mut self.worker.comparisons);
        let plan = self.examine(&earlier, &access, suspects, &[]).await;
        self.worker.comparisons = comparisons;
        let mut plan = plan?;
        plan.matched
            .iter()
            .for_each(|(object_ref, entry)| self.worker.state.refresh(object_ref, entry.clone()));
        self.outcome.drift.append(&mut plan.drift);
        plan.writes.retain(|write| write.step.cause == Cause::Drift);
        self.apply(&access, plan.writes).await
    }

    async fn unreached(&self, goal: &Goal) -> Result<Vec<DesiredObject>, Failure> {
        let mut unreached = Vec::new();
        for (object_ref, entry) in self.worker.state.inventory.iter() {
            // To repair a Job of the old revision would be to run it beside the new one's.
            let is_repairable = object_ref.cluster == goal.desired_state.target.cluster
                && !object_ref.id.kind.runs_to_completion();
            let Some(applied) = entry.entry_state.digest().filter(|_| is_repairable) else { continue };
            if goal
                .desired_state
                .objects
                .named(&object_ref.id.name)
                .iter()
                .all(|object| object.digest != applied)
            {
                let form = self.stored_form(object_ref, |object| object.digest == applied).await?;
                unreached.extend(form.map(|object| DesiredObject { object, object_ref: object_ref.clone() }));
            }
        }
        Ok(unreached)
    }
}
