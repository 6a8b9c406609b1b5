//! Objects as earlier revisions had them, and repairing those that a stuck revision has not reached.

use std::{collections::HashMap, sync::Arc};

use super::{
    index::Kinds,
    pass::{Goal, Pass, Stop},
};
use crate::{
    manifest::{Digest, Object, Objects},
    plan::{Cause, Claim, Place, Wanted},
    state::Failure,
};

/// Stored revisions that have been read, by their content.
#[derive(Default)]
pub(super) struct RevisionCache(tokio::sync::Mutex<HashMap<Digest, Objects>>);

impl Pass<'_> {
    /// The newest stored form of an object that passes `test`.
    pub async fn stored_form(
        &self,
        place: &Place,
        test: impl Fn(&Object) -> bool,
    ) -> Result<Option<Arc<Object>>, Failure> {
        let mut cache = self.worker.revisions.0.lock().await;
        let revisions = self.worker.state.record.revisions.iter().rev();
        for revision in revisions.filter(|revision| revision.target.cluster == place.cluster) {
            let objects = match cache.get(&revision.content) {
                Some(objects) => objects.clone(),
                None => self.objects_of(revision).await?,
            };
            cache.insert(revision.content, objects.clone());
            let mut named = objects.named(&place.id.name).iter();
            if let Some(found) = named.find(|it| it.is(&place.id, &revision.target.namespace) && test(it)) {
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
        let access = self.access(&goal.claim.target.cluster)?;
        let (discovery, mut kinds) = (access.client.discovery().await?, Kinds::new());
        for Wanted { object, place } in &unreached {
            if let Ok(resource) = discovery.resource(&object.kind, &object.api_version) {
                let (_, namespaces) = kinds
                    .entry(object.kind.clone())
                    .or_insert_with(|| (resource.clone(), Default::default()));
                namespaces.insert(place.id.namespace.clone());
            }
        }
        let sight = self.session.services.index.sight(&access, &self.session.name, &kinds, &self.spec.health);
        let sight = self.unless_halted(sight).await??;
        self.worker.sight.extend(sight);

        let objects = Objects::new(unreached.iter().map(|wanted| wanted.object.clone()).collect());
        let claim = Claim { target: goal.claim.target.clone(), objects };
        let earlier = Goal { claim, fresh: None, superseded: true, awaits_dependencies: false };
        let suspects = unreached.into_iter().filter(|wanted| self.may_differ(wanted)).collect();
        // These findings are about the newest revision, and save its next pass asking again.
        let findings = std::mem::take(&mut self.worker.findings);
        let plan = self.examine(&earlier, &access, suspects, &[]).await;
        self.worker.findings = findings;
        let mut plan = plan?;
        plan.matched.iter().for_each(|(place, entry)| self.worker.state.refresh(place, entry.clone()));
        self.outcome.drift.append(&mut plan.drift);
        plan.writes.retain(|write| write.step.cause == Cause::Drift);
        self.apply(&access, plan.writes).await
    }

    async fn unreached(&self, goal: &Goal) -> Result<Vec<Wanted>, Failure> {
        let mut unreached = Vec::new();
        for (place, entry) in self.worker.state.inventory.iter() {
            // To repair a Job of the old revision would be to run it beside the new one's.
            let is_repairable =
                place.cluster == goal.claim.target.cluster && !place.id.kind.runs_to_completion();
            let Some(applied) = entry.standing.digest().filter(|_| is_repairable) else { continue };
            if goal.claim.objects.named(&place.id.name).iter().all(|object| object.digest != applied) {
                let form = self.stored_form(place, |object| object.digest == applied).await?;
                unreached.extend(form.map(|object| Wanted { object, place: place.clone() }));
            }
        }
        Ok(unreached)
    }
}
