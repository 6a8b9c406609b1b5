//! Waiting for objects to be healthy, and finding out why they are not.

use std::{collections::BTreeSet, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    concurrently,
    index::Kinds,
    pacing::Trigger,
    pass::{Pass, Stop},
    services::Access,
};
use crate::{
    cluster::{Discovery, Query, Resource, kinds},
    health::{self, Verdict},
    manifest::Live,
    plan::{Action, DesiredObject, Entry, EntryState, Health, ObjectRef, Unhealthy},
    release::DriftMode,
};

/// How long a custom resource's controller has to write a first status, before it is taken to have none.
const FIRST_STATUS: Duration = Duration::from_secs(10);
const FIRST_INQUIRY: Duration = Duration::from_secs(8);
const LATER_INQUIRIES: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_secs(2);
/// Events that come in a burst are judged together.
const BURST: Duration = Duration::from_millis(20);
const MOST_INQUIRIES: usize = 5;
const MOST_REPLANS: u32 = 3;

impl Pass<'_> {
    /// `Stop::Explained` if something failed or the time ran out; the outcome's health then says what.
    pub async fn await_health(
        &mut self,
        access: &Access,
        mut pending: Vec<&DesiredObject>,
    ) -> Result<(), Stop> {
        let discovery = self.cover_new_kinds(access, &pending).await?;
        let newcomers = self.newcomers(&pending);
        let (deadline, mut bell, mut next_inquiry) =
            (self.deadline(), self.bell.clone(), Instant::now() + FIRST_INQUIRY);
        loop {
            bell.mark_unchanged();
            let judged: Vec<_> = pending
                .iter()
                .map(|desired| (*desired, self.verdict(&discovery, desired, &newcomers)))
                .filter(|(_, verdict)| *verdict != Some(Verdict::Ready))
                .collect();
            if judged.is_empty() {
                self.outcome.health = Health::NotChecked;
                self.worker.troubles.clear();
                return Ok(());
            } else if judged.iter().any(|(_, verdict)| verdict.is_none()) && self.replans < MOST_REPLANS {
                return Err(Stop::Replan);
            }
            let failed: Vec<_> = judged
                .iter()
                .filter(|(_, verdict)| matches!(verdict, Some(Verdict::Failed(_))))
                .cloned()
                .collect();
            let is_over = !failed.is_empty() || Instant::now() >= deadline;
            let telling = if failed.is_empty() { &judged } else { &failed };
            let is_news =
                self.trigger != Trigger::Watch || (self.outcome.rolling && self.worker.troubles.is_empty());
            if (is_over
                && is_news
                && self.worker.last_write.is_none_or(|at| at < self.started || self.outcome.rolling))
                || Instant::now() >= next_inquiry
            {
                self.inquire(access, &discovery, telling.iter().map(|(desired, _)| *desired).collect()).await;
                next_inquiry = Instant::now() + LATER_INQUIRIES;
            }
            let timed_out = is_over && failed.is_empty() && self.outcome.rolling;
            let unhealthy_objects = telling
                .iter()
                .map(|(desired, verdict)| self.unhealthy_objects(desired, verdict, timed_out))
                .collect();
            self.outcome.health = if timed_out || !failed.is_empty() {
                Health::Failed(unhealthy_objects)
            } else {
                Health::Waiting(unhealthy_objects)
            };
            let unreported = judged.iter().any(|(_, verdict)| *verdict == Some(Verdict::Unreported));
            if is_over {
                failed.iter().for_each(|(desired, _)| self.remember_failed_job(desired));
                return Err(Stop::Explained);
            }
            pending = judged.into_iter().map(|(desired, _)| desired).collect();
            let unwatched: Vec<_> = pending
                .iter()
                .filter(|desired| !self.worker.observed.watch(&desired.object_ref.id))
                .copied()
                .collect();
            let poll = (!unwatched.is_empty() || unreported)
                .then(|| Instant::now() + if unreported { POLL / 8 } else { POLL });
            let until = [Some(deadline), Some(next_inquiry), poll].into_iter().flatten().min();
            let rung = async {
                drop(bell.changed().await);
                sleep(BURST).await;
            };
            self.wait(until, rung).await?;
            self.read_again(access, &discovery, &unwatched).await?;
        }
    }

    /// Kinds that this pass itself made the cluster serve had no list to begin with.
    async fn cover_new_kinds(
        &mut self,
        access: &Access,
        desired: &[&DesiredObject],
    ) -> Result<std::sync::Arc<Discovery>, Stop> {
        let (discovery, mut kinds) = (access.client.discovery().await?, Kinds::new());
        for DesiredObject { object, object_ref } in
            desired.iter().filter(|desired| !self.worker.observed.covers(&desired.object_ref.id))
        {
            if let Ok(resource) = discovery.resource(&object.kind, &object.api_version) {
                kinds
                    .entry(object.kind.clone())
                    .or_insert_with(|| (resource.clone(), Default::default()))
                    .1
                    .insert(object_ref.id.namespace.clone());
            }
        }
        let added = self
            .session
            .services
            .index
            .observed(access, &self.session.name, &kinds, &self.spec.health)
            .await?;
        self.worker.observed.extend(added);
        // A shared watch may not have delivered them yet.
        let unseen = desired.iter().filter(|desired| {
            kinds.contains_key(&desired.object.kind)
                && self.worker.observed.get(&desired.object_ref.id).is_none()
        });
        self.read_again(access, &discovery, &unseen.copied().collect::<Vec<_>>()).await?;
        Ok(discovery)
    }

    async fn read_again(
        &self,
        access: &Access,
        discovery: &Discovery,
        desired: &[&DesiredObject],
    ) -> Result<(), Stop> {
        let read = |index: usize| async move {
            let DesiredObject { object, object_ref } = desired[index];
            if let Ok(resource) = discovery.resource(&object.kind, &object.api_version) {
                self.worker
                    .observed
                    .note(&object_ref.id, access.client.get(resource, &object_ref.id).await?.as_ref());
            }
            Ok::<_, Stop>(())
        };
        concurrently(desired.len(), access.client.window(), read).await.into_iter().collect()
    }

    /// What this pass has just made, and a controller may not have seen yet. Earlier waves have had their time.
    fn newcomers(&self, pending: &[&DesiredObject]) -> BTreeSet<ObjectRef> {
        let steps =
            self.outcome.steps.iter().filter(|step| matches!(step.action, Action::Create | Action::Replace));
        let made: BTreeSet<_> = steps.map(|step| &step.object_ref).collect();
        let last_wave = pending.iter().map(|desired| desired.object.markers.wave).max();
        let is_new = |desired: &&&DesiredObject| {
            Some(desired.object.markers.wave) == last_wave && made.contains(&desired.object_ref)
        };
        pending.iter().filter(is_new).map(|desired| desired.object_ref.clone()).collect()
    }

    /// `None` if it should be there and is not.
    fn verdict(
        &self,
        discovery: &Discovery,
        desired: &DesiredObject,
        newcomers: &BTreeSet<ObjectRef>,
    ) -> Option<Verdict> {
        let DesiredObject { object, object_ref } = desired;
        let Some(seen) = self.worker.observed.get(&object_ref.id) else {
            let entry_state = self.worker.state.inventory.get(object_ref).map(|entry| entry.entry_state);
            let tolerated = self.drift_mode() != DriftMode::Correct
                || self.outcome.drift.iter().any(|drift| drift.object_ref == *object_ref);
            return match entry_state {
                Some(EntryState::Failed { .. }) => {
                    Some(Verdict::Failed("it failed, and its TTL has removed it".to_owned()))
                }
                _ => (tolerated || desired.removes_itself()).then_some(Verdict::Ready),
            };
        };
        Some(match seen.verdict(&object.kind, &self.spec.health) {
            Verdict::Unreported => {
                let expects_status =
                    discovery.preferred(&object.kind).is_some_and(|resource| resource.has_status);
                let is_new = self
                    .worker
                    .last_write
                    .is_some_and(|written| written.elapsed() < FIRST_STATUS.min(self.timeout() / 2));
                if expects_status && is_new && newcomers.contains(object_ref) && self.outcome.rolling {
                    Verdict::Unreported
                } else {
                    Verdict::Ready
                }
            }
            verdict => verdict,
        })
    }

    fn unhealthy_objects(
        &self,
        desired: &DesiredObject,
        verdict: &Option<Verdict>,
        timed_out: bool,
    ) -> Unhealthy {
        let mut message = match verdict {
            Some(Verdict::Progressing(why) | Verdict::Failed(why)) => why.clone(),
            Some(_) => "no controller has written its status yet".to_owned(),
            None => "it is missing".to_owned(),
        };
        if timed_out {
            message = format!("not ready after {}: {message}", humantime::format_duration(self.timeout()));
        }
        if let Some(trouble) = self.worker.troubles.get(&desired.object_ref) {
            message = format!("{message}; {trouble}");
        }
        Unhealthy {
            object_ref: desired.object_ref.clone(),
            message: crate::plan::scrub(&message, &desired.object),
        }
    }

    fn remember_failed_job(&mut self, desired: &DesiredObject) {
        if desired.removes_itself() {
            let entry = Entry::new(&desired.object, EntryState::Failed { digest: desired.object.digest });
            self.worker.state.set(&desired.object_ref, Some(entry));
        }
    }

    /// A workload only says that it is not available. Its Pods say why.
    async fn inquire(
        &mut self,
        access: &Access,
        discovery: &Discovery,
        unhealthy_objects: Vec<&DesiredObject>,
    ) {
        let workloads = unhealthy_objects
            .into_iter()
            .filter(|desired| matches!(&*desired.object.kind.group, "apps" | "batch"));
        let workloads: Vec<_> = workloads.take(MOST_INQUIRIES).collect();
        self.worker.troubles.clear();
        for DesiredObject { object, object_ref } in workloads {
            let Some(resource) = discovery.preferred(&object.kind) else { continue };
            if let Ok(Some(live)) = access.client.get(resource, &object_ref.id).await {
                let trouble = health::pod_trouble(&pods_of(access, resource, &live).await);
                self.worker.troubles.extend(trouble.map(|trouble| (object_ref.clone(), trouble)));
            }
        }
    }
}

/// Empty if they cannot be listed: they only explain.
pub(super) async fn pods_of(access: &Access, resource: &Resource, live: &Live) -> Vec<Live> {
    let pods = kinds::pods();
    match health::pod_selector(&resource.kind, live) {
        _ if resource.kind == pods.kind => vec![live.clone()],
        Some(selector) => {
            let query = Query::new(&pods, live.id(&resource.kind).namespace.as_deref()).labelled(selector);
            access.client.list(&query).await.unwrap_or_default()
        }
        None => Vec::new(),
    }
}
