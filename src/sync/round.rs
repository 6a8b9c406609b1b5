//! One commit, and what its releases have told each other so far.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    Options,
    slot::{Outlook, Slot},
    unadopted::OtherTools,
};
use crate::{
    config::{self, ClusterName, ReleaseName},
    manifest::PruneMarker,
    plan::{HoldReason, Inventory, Neighbours, Place, Unrendered, is_mass_delete},
    release::Release,
    source::Snapshot,
};

/// How long a release waits for the others' renders when it needs them only to settle a tie.
pub(super) const GRACE: Duration = Duration::from_secs(2);

pub struct Round {
    /// `None` works from the stored revisions alone.
    pub snapshot: Option<Snapshot>,
    /// Files that are broken and name no release.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// Cancelled when the next round begins. That ends waits and deletes; applies run to their end.
    pub superseded: CancellationToken,
    pub(super) number: u64,
    pub(super) policy: config::Repository,
    pub(super) options: Options,
    pub(super) layout: Layout,
    pub(super) members: BTreeMap<ReleaseName, Member>,
    /// For each `Outlook`.
    pub(super) mass_delete: [OnceLock<Option<HoldReason>>; 2],
    pub(super) other_tools: OtherTools,
}

/// How this commit stands to the repository's record.
#[derive(Default)]
pub(super) struct Layout {
    pub origin: String,
    pub declared: bool,
    /// It declared releases before, and does not now.
    pub undeclared: bool,
    /// A daemon runs the repository, from another folder or ref than this.
    pub foreign: bool,
}

pub(super) struct Member {
    pub declared: Declared,
    pub slot: Arc<Slot>,
    pub milestones: watch::Sender<Milestones>,
    /// As the round found it.
    pub inventory: Arc<Inventory>,
    /// Deletes that were already held for a reason of their own.
    pub held: BTreeSet<Place>,
}

pub(super) enum Declared {
    Present(Arc<Release>),
    Broken(String),
    Removed,
    /// Git was not read, or cannot say.
    Unknown,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Milestones {
    pub wants: Wants,
    /// Its pass has left nothing to wait for: it is skipped, or a preview expects it to become Ready.
    pub viable: bool,
    pub applied: bool,
    /// Ready at the revision that git says.
    pub ready: bool,
    /// It has pruned what it can, Namespaces and CRDs aside.
    pub emptied: bool,
    /// Its status speaks of this round.
    pub reported: bool,
    /// No pass is under way, and one has ended.
    pub idle: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Wants {
    #[default]
    Pending,
    Known,
    Unknown,
    /// Its cluster cannot be reached to render it. That says nothing about other clusters.
    UnknownOnItsCluster,
}

impl Member {
    pub fn reach(&self, change: impl FnOnce(&mut Milestones)) {
        self.milestones.send_if_modified(|milestones| {
            let before = milestones.clone();
            change(milestones);
            before != *milestones
        });
    }

    /// Resolves when the test holds. It borrows nothing, so it can outlive a pass.
    pub fn reached<F: Fn(&Milestones) -> bool + Send>(
        &self,
        test: F,
    ) -> impl Future<Output = ()> + Send + use<F> {
        let mut milestones = self.milestones.subscribe();
        async move { drop(milestones.wait_for(move |milestones| test(milestones)).await) }
    }
}

impl Round {
    /// Every release that is in git, in the stored state or on the board. Each needs a pass.
    pub fn releases(&self) -> impl Iterator<Item = &ReleaseName> {
        self.members.keys()
    }

    /// Resolves once every release's status speaks of this round.
    pub async fn reported(&self) {
        for member in self.members.values() {
            member.reached(|milestones| milestones.reported).await;
        }
    }

    pub(super) fn cluster_of(&self, release: &Release) -> Option<ClusterName> {
        release.spec.cluster.clone().or_else(|| self.policy.cluster.clone())
    }

    fn targets(&self, member: &Member, clusters: &BTreeSet<Option<ClusterName>>) -> bool {
        match &member.declared {
            Declared::Present(release) => clusters.contains(&self.cluster_of(release)),
            _ => true,
        }
    }

    /// Resolves once every release on these clusters has said what it wants.
    pub(super) async fn rendered(&self, clusters: &BTreeSet<Option<ClusterName>>) {
        for member in self.members.values() {
            if member.milestones.borrow().wants == Wants::Pending && self.targets(member, clusters) {
                member.reached(|milestones| milestones.wants != Wants::Pending).await;
            }
        }
    }

    /// Deletes wait for this, since they are counted over all clusters, and two names may be one cluster.
    pub(super) async fn all_rendered(&self) {
        for member in self.members.values() {
            member.reached(|milestones| milestones.wants != Wants::Pending).await;
        }
    }

    /// `not_awaited` are releases that have never rendered, and that a person has said not to wait for.
    pub(super) fn neighbours(
        &self,
        own: &ReleaseName,
        clusters: &BTreeSet<Option<ClusterName>>,
        outlook: Outlook,
        not_awaited: &BTreeSet<ReleaseName>,
    ) -> Neighbours {
        let (mut neighbours, mut unknown, mut never_rendered) =
            (Neighbours::default(), Vec::new(), Vec::new());
        for (name, member) in self.members.iter().filter(|(name, _)| *name != own) {
            let shared = member.slot.shared.lock().clone();
            neighbours.others.push(shared.seen(outlook));
            match member.milestones.borrow().wants {
                Wants::Known => {}
                Wants::Unknown if shared.has_never_rendered => never_rendered.push(name.clone()),
                Wants::Unknown => unknown.push(name),
                Wants::Pending | Wants::UnknownOnItsCluster => {
                    unknown.extend(self.targets(member, clusters).then_some(name))
                }
            }
        }
        let awaited = never_rendered.iter().find(|name| !not_awaited.contains(name));
        neighbours.unknown = unknown.first().copied().or(awaited).map(|name| format!("release {name}"));
        if !self.problems.is_empty() {
            neighbours.unknown = Some("a broken moorline.yaml".to_owned());
        } else if unknown.is_empty() && !never_rendered.is_empty() {
            neighbours.never_rendered = match awaited {
                Some(_) => Unrendered::Approvable(never_rendered),
                None => Unrendered::Approved(never_rendered),
            };
        }
        neighbours
    }

    /// Whether this commit, taken over all releases, deletes so much that it must be a mistake.
    /// A release that cannot render counts on neither side, or its objects would dilute the others' deletes.
    pub(super) fn mass_delete(&self, outlook: Outlook) -> Option<HoldReason> {
        let is_known = |member: &Member| member.milestones.borrow().wants == Wants::Known;
        let is_final = self.members.values().all(is_known);
        let count = || {
            let all: Vec<_> =
                self.members.values().map(|member| member.slot.shared.lock().seen(outlook)).collect();
            let (mut stale, mut total) = (0, 0);
            for (member, own) in self.members.values().zip(&all).filter(|(member, _)| is_known(member)) {
                let wanted = |place: &Place| own.wants(place) || all.iter().any(|other| other.wants(place));
                for (place, entry) in member.inventory.iter().filter(|(_, entry)| !entry.standing.is_hook()) {
                    total += 1;
                    let stays =
                        own.keeps_all || entry.prune == PruneMarker::Never || member.held.contains(place);
                    stale += usize::from(!stays && !wanted(place));
                }
            }
            is_mass_delete(stale, total).then_some(HoldReason::MassDelete { stale, total })
        };
        if is_final { self.mass_delete[outlook as usize].get_or_init(count).clone() } else { count() }
    }
}
