//! One commit, and how far each of its releases has come.

use std::{collections::BTreeMap, sync::Arc};

use futures::{StreamExt, stream::FuturesUnordered};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Options, worker::Slot};
use crate::{
    config::UnitName,
    observe::OtherToolsCache,
    plan::{
        self, AtRoundStart, Declared, MassDeleteCache, MemberProgress, Members, Milestone, ReleaseSelector,
        RoundInputs,
    },
    release::UnreadBases,
    source::Snapshot,
};

pub struct Round {
    pub inputs: Arc<RoundInputs>,
    pub warnings: Vec<String>,
    pub unread_bases: UnreadBases,
    /// Cancelled when the next round begins. That ends waits and deletes; applies run to their end.
    pub superseded: CancellationToken,
    /// Cancelled when a pass asks the daemon for another round on the same commit.
    pub wants_another: CancellationToken,
    /// `None` works from the stored revisions alone.
    pub(super) snapshot: Option<Snapshot>,
    /// For a repository that was written for Flux or Argo CD.
    pub(super) tree: Option<Arc<crate::desired::ReleaseTree>>,
    pub(super) options: Options,
    pub(super) members: BTreeMap<UnitName, Member>,
    pub(super) mass_delete: Arc<MassDeleteCache>,
    pub(super) other_tools: OtherToolsCache,
}

pub(super) struct Member {
    pub declared: Declared,
    pub slot: Arc<Slot>,
    pub progress: watch::Sender<MemberProgress>,
    at_start: Arc<AtRoundStart>,
}

impl Member {
    pub fn new(declared: Declared, slot: Arc<Slot>) -> Self {
        let at_start = slot.published.lock().at_round_start();
        Self { declared, slot, progress: watch::Sender::default(), at_start }
    }

    /// A status that has spoken of the round goes on doing so.
    pub fn set_progress(&self, new: MemberProgress) {
        self.progress.send_if_modified(|known| {
            let new = MemberProgress { reported: known.reported || new.reported, ..new };
            std::mem::replace(known, new) != new
        });
    }

    pub fn note_reported(&self) {
        self.progress.send_if_modified(|known| !std::mem::replace(&mut known.reported, true));
    }

    /// It borrows nothing, so it can outlive a pass.
    pub fn reached(&self, milestone: Milestone) -> impl Future<Output = ()> + Send + use<> {
        let mut progress = self.progress.subscribe();
        async move {
            progress.wait_for(|progress| milestone.is_reached(progress)).await.ok();
        }
    }
}

impl Round {
    /// Every release that is in git, in the stored state or among the status objects. Each needs a pass.
    pub fn releases(&self) -> impl Iterator<Item = &UnitName> {
        self.members.keys()
    }

    /// Resolves once every release's status describes this round.
    pub async fn reported(&self) {
        self.reached(&ReleaseSelector::All, Milestone::Reported).await;
    }

    pub(super) async fn reached(&self, releases: &ReleaseSelector, milestone: Milestone) {
        if let ReleaseSelector::AnyOf(known) = releases {
            let change = |(name, before): &(_, _)| {
                Some(self.members.get(name)?.reached(Milestone::AnyChangeFrom(*before)))
            };
            known.iter().filter_map(change).collect::<FuturesUnordered<_>>().next().await;
            return;
        }
        for (name, member) in &self.members {
            let is_behind = || !milestone.is_reached(&member.progress.borrow());
            if releases.includes(name, &member.declared, &member.at_start) && is_behind() {
                member.reached(milestone).await;
            }
        }
    }

    /// For the planner, as they are now.
    pub(super) fn members(&self) -> Members {
        let now = |member: &Member| {
            // A pass publishes before it reports progress, so this order never shows progress too early.
            let progress = *member.progress.borrow();
            let published = member.slot.published.lock().clone();
            plan::Member {
                declared: member.declared.clone(),
                published,
                progress,
                at_start: member.at_start.clone(),
            }
        };
        Members { all: self.members.values().map(now).collect(), mass_delete: self.mass_delete.clone() }
    }
}
