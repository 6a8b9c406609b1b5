//! What git says a release should be: its source fetched and rendered, unless the inputs are known.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use super::{
    pacing::Trigger,
    pass::{Pass, Stop},
    round::Declared,
    surroundings::Surroundings,
    values_watch::{ValuesKey, ValuesWatch},
};
use crate::{
    config::{self, ReleaseName},
    manifest::{Digest, Objects, Occasion},
    plan::{Claim, Target},
    release::Release,
    render::{Job, Rendered},
    source::Resolved,
    state::{Activity, Failure, Part, Record, Revision},
};

#[derive(Clone)]
pub(super) struct Candidate {
    pub claim: Claim,
    pub inputs: Digest,
    pub source: Option<Resolved>,
    pub occasion: Occasion,
    pub warnings: Vec<String>,
    /// A chart may render otherwise once the cluster serves more.
    pub has_chart: bool,
    /// Its chart calls `lookup`, so equal inputs may render otherwise once the cluster has changed.
    looks_up: bool,
}

pub(super) fn target(policy: &config::Repository, release: &Release) -> Target {
    Target {
        cluster: release.spec.cluster.clone().or_else(|| policy.cluster.clone()),
        namespace: release.spec.namespace.clone().or_else(|| policy.namespace.clone()).unwrap_or_default(),
    }
}

impl Pass<'_> {
    pub async fn candidate(&mut self, release: &Release) -> Result<Result<Candidate, Failure>, Stop> {
        let candidate = match self.worker.candidate.clone().filter(|_| self.trigger == Trigger::Watch) {
            Some(known) => known,
            None => {
                self.worker.refused.clear();
                let mut values_keys = Vec::new();
                let rendering = Box::pin(self.render(release, &mut values_keys));
                let rendering = self.round.superseded.run_until_cancelled(rendering);
                let rendered =
                    self.prepare(Activity::Rendering, rendering).await?.ok_or(Stop::Interrupted)?;
                self.watch_values(release, values_keys);
                rendered
            }
        };
        if let Some(watch) = &self.worker.values {
            self.restart_on(watch.changed.clone().cancelled_owned());
        }
        self.restart_for_source(candidate.as_ref().is_err_and(|failure| failure.passing));
        Ok(self.worker.candidate.insert(candidate).clone())
    }

    fn watch_values(&mut self, release: &Release, keys: Vec<ValuesKey>) {
        if self.is_daemon() && self.worker.values.as_ref().is_none_or(|watch| watch.keys != keys) {
            let access = self.access(&self.round.cluster_of(release));
            self.worker.values = access.ok().and_then(|access| ValuesWatch::start(&access.client, keys));
        }
    }

    /// An answer from before this process took the release over may be older than what another writer has recorded.
    fn max_age(&self, wanted: Duration) -> Duration {
        self.worker.opened.map_or(wanted, |opened| wanted.min(opened.elapsed()))
    }

    /// Also where it fails, `values_keys` gets what it has read of `valuesFrom`.
    async fn render(
        &self,
        release: &Release,
        values_keys: &mut Vec<ValuesKey>,
    ) -> Result<Candidate, Failure> {
        let (round, record) = (self.round, &self.worker.state.record);
        let snapshot =
            round.snapshot.as_ref().ok_or_else(|| Failure::new(Part::Source, "git was not read", true))?;
        let (sources, target) = (&self.session.services.sources, target(&round.policy, release));
        let access = self.access(&target.cluster)?;
        let newest = record.revisions.last();
        let asset = match &release.spec.source {
            None => None,
            Some(source) => {
                let keeps = !self.is_daemon() && !round.options.refresh;
                let recorded = newest.and_then(|newest| newest.source.as_ref()).filter(|_| keeps);
                let asset =
                    sources.asset(source, &round.policy, recorded, self.max_age(source.interval())).await;
                Some(asset.map_err(|error| Failure::new(Part::Source, error, true))?)
            }
        };
        let mut surroundings = Surroundings::new(sources, &round.policy, &target.namespace, Some(access));
        surroundings.max_age = self.max_age(surroundings.max_age);
        let predecessors = self.predecessors(&target);
        let is_renamed = |(name, before): &(ReleaseName, Arc<Record>)| {
            before.occasion(&target.namespace) == Occasion::Upgrade
                && before.spec.helm_name(name) == release.spec.helm_name(&release.name)
        };
        let upgrades = record.occasion(&target.namespace) == Occasion::Upgrade
            || predecessors.iter().any(is_renamed)
            || (self.worker.was_installed && record.revisions.is_empty());
        let occasion = if upgrades { Occasion::Upgrade } else { Occasion::Install };
        surroundings.upgrades.store(upgrades, Ordering::Relaxed);
        let job = Job {
            release,
            tree: &snapshot.tree,
            source: asset.as_ref().map(|asset| &asset.tree),
            namespace: &target.namespace,
            age_key: round.policy.sops_age_key.as_ref(),
            context: &surroundings,
        };
        let failed = |error: crate::render::Error| match surroundings.unreachable.get() {
            Some(error) => Failure::from(error.clone()),
            None => Failure::new(Part::Render, &error, !error.is_permanent()),
        };
        let prepared = self.worker.renderer.prepare(job).await;
        values_keys.append(&mut surroundings.values_keys.lock());
        let prepared = prepared.map_err(failed)?;
        let inputs = prepared.inputs();
        let source = asset.as_ref().map(|asset| asset.resolved.clone());
        let known = if prepared.runs_programs() {
            self.rendered_before(inputs, occasion, &predecessors).await?
        } else {
            None
        };
        let (Rendered { objects, warnings }, occasion) = match known {
            Some((objects, occasion)) => (prepared.reuse(objects).await.map_err(failed)?, occasion),
            None => {
                let rendered = prepared.render().await.map_err(failed)?;
                let upgrades = surroundings.upgrades.load(Ordering::Relaxed);
                (rendered, if upgrades { Occasion::Upgrade } else { Occasion::Install })
            }
        };
        let (claim, looks_up) =
            (Claim { target: target.clone(), objects }, surroundings.looks_up.load(Ordering::Relaxed));
        let has_chart = surroundings.has_chart.load(Ordering::Relaxed);
        Ok(Candidate { claim, inputs, source, occasion, warnings, has_chart, looks_up })
    }

    /// The releases that a new one may be under another name: they have left git, and had its target.
    fn predecessors(&self, target: &Target) -> Vec<(ReleaseName, Arc<Record>)> {
        if !self.worker.state.record.revisions.is_empty() {
            return Vec::new();
        }
        let left =
            self.round.members.iter().filter(|(_, member)| matches!(member.declared, Declared::Removed));
        left.filter_map(|(name, member)| Some((name.clone(), member.slot.shared.lock().record.clone()?)))
            .filter(|(_, record)| record.in_force().is_some_and(|revision| revision.target == *target))
            .collect()
    }

    /// Rendering equal inputs again would give a chart's random password a new value.
    async fn rendered_before(
        &self,
        inputs: Digest,
        occasion: Occasion,
        predecessors: &[(ReleaseName, Arc<Record>)],
    ) -> Result<Option<(Objects, Occasion)>, Failure> {
        for (name, before) in predecessors {
            if let Some(revision) = before.in_force().filter(|revision| revision.inputs == inputs) {
                return Ok(Some((self.session.store.objects(name, revision).await?, occasion)));
            }
        }
        let record = &self.worker.state.record;
        // What a chart rendered for its first install does not serve a later revert.
        let is_live = |revision: &Revision| {
            [record.in_force(), record.revisions.last()]
                .iter()
                .flatten()
                .any(|live| live.number == revision.number)
        };
        let serves = |revision: &&Revision| {
            revision.inputs == inputs && (revision.occasion == occasion || is_live(revision))
        };
        if let Some(revision) = record.revisions.iter().rfind(serves) {
            return Ok(Some((self.objects_of(revision).await?, occasion)));
        }
        let unrecorded = self.worker.candidate.iter().flatten().find(|known| {
            let is_outdated = known.occasion == Occasion::Install && occasion == Occasion::Upgrade;
            known.inputs == inputs && !known.looks_up && !is_outdated
        });
        Ok(unrecorded.map(|known| (known.claim.objects.clone(), known.occasion)))
    }

    pub async fn objects_of(&self, revision: &Revision) -> Result<Objects, Failure> {
        let rendered = self.worker.candidate.iter().flatten().map(|candidate| &candidate.claim.objects);
        match rendered.chain(&self.worker.stored_objects).find(|objects| objects.digest == revision.content) {
            Some(objects) => Ok(objects.clone()),
            None => self
                .session
                .store
                .objects(self.name(), revision)
                .await
                .map_err(|error| self.state_failure(error)),
        }
    }
}
