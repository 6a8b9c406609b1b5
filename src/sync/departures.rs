//! Recording what has left a release, and the holds that name those objects before they are judged.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::{
    concurrently,
    pass::{Goal, Pass, Role, Stop},
    round::GRACE,
};
use crate::{
    manifest::{Digest, PruneMarker},
    plan::{Approval, Entry, EntryState, Hold, HoldReason, ObjectRef, Removal, StaleWait, Unrendered, Wait},
};

impl Pass<'_> {
    /// A reason to hold all that has left git is stored now, as only this pass may know of it.
    pub async fn record_wholesale_holds(&mut self, goal: &Goal) -> Result<(), Stop> {
        let inventory = self.worker.state.inventory.clone();
        let is_stale = |(object_ref, entry): &(&ObjectRef, &Entry)| {
            !goal.desired_state.wants(object_ref) && !entry.entry_state.is_hook()
        };
        let stale: Vec<_> = inventory.iter().filter(is_stale).collect();
        let (round, mut reason) = (self.round, self.wholesale_hold(goal));
        if reason.is_none() && stale.len() > 10 && self.follows_git() {
            // Its writes do not wait long for other renders. The prune does, and counts again.
            let rendered = self.wait(Some(Instant::now() + GRACE), round.all_rendered()).await?.is_some();
            let clusters = stale.iter().map(|(object_ref, _)| object_ref.cluster.clone()).collect();
            if rendered && self.siblings(&clusters).unknown.is_none() {
                reason = round.mass_delete(self.outlook());
            }
        }
        if let Some(reason) = reason.filter(|_| !self.approves_all() && !self.keeps_all()) {
            let holds = &self.worker.state.record.holds;
            let is_unheld = |object_ref: &ObjectRef| holds.get(object_ref).is_none_or(|hold| !hold.is_step());
            let held = stale
                .iter()
                .filter(|(object_ref, entry)| entry.prune != PruneMarker::Never && is_unheld(object_ref));
            let object_refs = held.map(|(object_ref, _)| (*object_ref).clone()).collect();
            self.hold_unjudged(object_refs, &reason).await?;
        }
        let record = &mut self.worker.state.record;
        if !round.layout.foreign && round.snapshot.is_some() && record.removal.is_none() {
            (record.declared, record.origin) = (round.layout.declared, round.layout.origin.clone());
        }
        Ok(())
    }

    /// Marks what has left git, of the objects that `selects` picks.
    pub fn mark_leaving(&mut self, goal: &Goal, selects: impl Fn(&ObjectRef) -> bool) {
        let state = &mut self.worker.state;
        for (object_ref, entry) in state.inventory.clone().iter() {
            let is_unmarked = !entry.entry_state.is_hook() && entry.entry_state != EntryState::Leaving;
            if is_unmarked && !goal.desired_state.wants(object_ref) && selects(object_ref) {
                state.set(object_ref, Some(Entry { entry_state: EntryState::Leaving, ..entry.clone() }));
                // Nobody has been asked whether this one may go while a release is unknown.
                state.record.not_awaited.clear();
            }
        }
    }

    /// Turns `uninstall --approve` into an approval of each object that exists now.
    pub async fn itemise_approval(&mut self) -> Result<(), Stop> {
        let Some(Removal::Asked { keep, approved: true, itemised: false }) = self.worker.state.record.removal
        else {
            return Ok(());
        };
        let uids = self.uids(self.worker.state.inventory.keys().cloned().collect()).await?;
        let state = &mut self.worker.state;
        for (object_ref, uid) in uids {
            let was_kept =
                state.record.holds.get(&object_ref).is_some_and(|hold| hold.approval == Some(Approval::Keep));
            let Some(entry) = state.inventory.get(&object_ref).filter(|_| !was_kept) else { continue };
            let (api_version, approval) = (entry.api_version.clone(), Some(Approval::Proceed));
            let hold = Hold { api_version, reason: HoldReason::Uninstall, subject: Some(uid), approval };
            state.record.holds.insert(object_ref, hold);
        }
        state.record.removal = Some(Removal::Asked { keep, approved: true, itemised: true });
        Ok(())
    }

    /// Stores the deletes that wait for a release which has never rendered, so that `approve` finds them.
    pub async fn offer_waiting_deletes(&mut self, never_rendered: &Unrendered) -> Result<(), Stop> {
        let (Unrendered::Approvable(releases) | Unrendered::Approved(releases)) = never_rendered else {
            return Ok(());
        };
        let reason = HoldReason::AwaitsReleases { releases: releases.clone() };
        let holds = &self.worker.state.record.holds;
        let needs_offer = |object_ref: &&ObjectRef| match holds.get(object_ref) {
            Some(hold) => {
                !hold.is_step()
                    && (hold.reason != reason || hold.approval.is_some() || hold.subject.is_none())
            }
            None => true,
        };
        let waiting = self.outcome.waits.iter().flat_map(|wait| match wait {
            Wait::Stale { object_refs, why: StaleWait::NeverRendered { .. } } => &object_refs[..],
            _ => &[],
        });
        let object_refs: Vec<_> = waiting.filter(needs_offer).cloned().collect();
        if self.role == Role::Write { self.hold_unjudged(object_refs, &reason).await } else { Ok(()) }
    }

    async fn hold_unjudged(&mut self, object_refs: Vec<ObjectRef>, reason: &HoldReason) -> Result<(), Stop> {
        let uids = self.uids(object_refs.clone()).await?;
        let worker = &mut *self.worker;
        for object_ref in object_refs {
            let Some(entry) = worker.state.inventory.get(&object_ref) else { continue };
            let (api_version, subject) = (entry.api_version.clone(), uids.get(&object_ref).copied());
            let hold = Hold { api_version, reason: reason.clone(), subject, approval: None };
            worker.state.record.holds.insert(object_ref.clone(), hold);
            worker.unjudged.insert(object_ref);
        }
        Ok(())
    }

    /// Leaves out what is absent or cannot be read. No approval covers those.
    async fn uids(&self, object_refs: Vec<ObjectRef>) -> Result<BTreeMap<ObjectRef, Digest>, Stop> {
        let mut uids = BTreeMap::new();
        for cluster in object_refs.iter().map(|object_ref| &object_ref.cluster).collect::<BTreeSet<_>>() {
            let Ok(access) = self.access(cluster) else { continue };
            let Ok(discovery) = self.unless_halted(access.client.discovery()).await? else { continue };
            let here: Vec<_> =
                object_refs.iter().filter(|object_ref| object_ref.cluster == *cluster).collect();
            let (client, discovery, here) = (&access.client, &discovery, &here);
            let outage = &std::sync::OnceLock::new();
            let read = |index: usize| async move {
                let id = &here[index].id;
                let resource = discovery.preferred(&id.kind).filter(|_| outage.get().is_none())?;
                let live = client.get(resource, id).await;
                if live.as_ref().is_err_and(|error| error.refusal().is_none()) {
                    outage.get_or_init(|| ());
                }
                Some((here[index].clone(), Digest::of(live.ok()??.uid())))
            };
            let read = self.unless_halted(concurrently(here.len(), client.window(), read)).await?;
            uids.extend(read.into_iter().flatten());
        }
        Ok(uids)
    }
}
