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
    plan::{Approval, Entry, Hold, HoldReason, Place, StaleWait, Standing, Unrendered},
    state::{Removal, Wait},
};

impl Pass<'_> {
    /// A reason to hold all that has left git is stored now, as only this pass may know of it.
    pub async fn record_wholesale_holds(&mut self, goal: &Goal) -> Result<(), Stop> {
        let inventory = self.worker.state.inventory.clone();
        let is_stale =
            |(place, entry): &(&Place, &Entry)| !goal.claim.wants(place) && !entry.standing.is_hook();
        let stale: Vec<_> = inventory.iter().filter(is_stale).collect();
        let (round, mut reason) = (self.round, self.wholesale_hold(goal));
        if reason.is_none() && stale.len() > 10 && self.follows_git() {
            // Its writes do not wait long for other renders. The prune does, and counts again.
            let rendered = self.wait(Some(Instant::now() + GRACE), round.all_rendered()).await?.is_some();
            let clusters = stale.iter().map(|(place, _)| place.cluster.clone()).collect();
            if rendered && self.neighbours(&clusters).unknown.is_none() {
                reason = round.mass_delete(self.outlook());
            }
        }
        if let Some(reason) = reason.filter(|_| !self.approves_all() && !self.keeps_all()) {
            let holds = &self.worker.state.record.holds;
            let is_unheld = |place: &Place| holds.get(place).is_none_or(|hold| !hold.is_step());
            let held =
                stale.iter().filter(|(place, entry)| entry.prune != PruneMarker::Never && is_unheld(place));
            let places = held.map(|(place, _)| (*place).clone()).collect();
            self.hold_unjudged(places, &reason).await?;
        }
        let record = &mut self.worker.state.record;
        if !round.layout.foreign && round.snapshot.is_some() && record.removal.is_none() {
            (record.declared, record.origin) = (round.layout.declared, round.layout.origin.clone());
        }
        Ok(())
    }

    /// Marks what has left git, of the objects that `selects` picks.
    pub fn mark_leaving(&mut self, goal: &Goal, selects: impl Fn(&Place) -> bool) {
        let state = &mut self.worker.state;
        for (place, entry) in state.inventory.clone().iter() {
            let is_unmarked = !entry.standing.is_hook() && entry.standing != Standing::Leaving;
            if is_unmarked && !goal.claim.wants(place) && selects(place) {
                state.set(place, Some(Entry { standing: Standing::Leaving, ..entry.clone() }));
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
        for (place, uid) in uids {
            let was_kept =
                state.record.holds.get(&place).is_some_and(|hold| hold.approval == Some(Approval::Keep));
            let Some(entry) = state.inventory.get(&place).filter(|_| !was_kept) else { continue };
            let (api_version, approval) = (entry.api_version.clone(), Some(Approval::Proceed));
            let hold = Hold { api_version, reason: HoldReason::Uninstall, subject: Some(uid), approval };
            state.record.holds.insert(place, hold);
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
        let needs_offer = |place: &&Place| match holds.get(place) {
            Some(hold) => {
                !hold.is_step()
                    && (hold.reason != reason || hold.approval.is_some() || hold.subject.is_none())
            }
            None => true,
        };
        let waiting = self.outcome.waits.iter().flat_map(|wait| match wait {
            Wait::Stale { places, why: StaleWait::NeverRendered { .. } } => &places[..],
            _ => &[],
        });
        let places: Vec<_> = waiting.filter(needs_offer).cloned().collect();
        if self.role == Role::Write { self.hold_unjudged(places, &reason).await } else { Ok(()) }
    }

    async fn hold_unjudged(&mut self, places: Vec<Place>, reason: &HoldReason) -> Result<(), Stop> {
        let uids = self.uids(places.clone()).await?;
        let worker = &mut *self.worker;
        for place in places {
            let Some(entry) = worker.state.inventory.get(&place) else { continue };
            let (api_version, subject) = (entry.api_version.clone(), uids.get(&place).copied());
            let hold = Hold { api_version, reason: reason.clone(), subject, approval: None };
            worker.state.record.holds.insert(place.clone(), hold);
            worker.unjudged.insert(place);
        }
        Ok(())
    }

    /// Leaves out what is absent or cannot be read. No approval covers those.
    async fn uids(&self, places: Vec<Place>) -> Result<BTreeMap<Place, Digest>, Stop> {
        let mut uids = BTreeMap::new();
        for cluster in places.iter().map(|place| &place.cluster).collect::<BTreeSet<_>>() {
            let Ok(access) = self.access(cluster) else { continue };
            let Ok(discovery) = self.unless_halted(access.client.discovery()).await? else { continue };
            let here: Vec<_> = places.iter().filter(|place| place.cluster == *cluster).collect();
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
