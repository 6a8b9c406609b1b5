//! What a session keeps of one release, and what the other releases may know of it.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{dependencies, pass::Worker};
use crate::{
    config::{ReleaseId, ReleaseName, RepositoryName},
    plan::{Claim, HoldReason, Neighbour, Place},
    release::{Prune, Spec},
    state::{Record, ReleaseState, Removal},
};

/// One release, across rounds.
pub(super) struct Slot {
    /// Held for the length of a pass, so a release has one writer.
    pub worker: tokio::sync::Mutex<Worker>,
    /// Cancelled to make the pass under way stop at its next step.
    pub halt: Mutex<CancellationToken>,
    pub shared: Mutex<Shared>,
}

/// What others may know of a release while its pass runs.
#[derive(Clone)]
pub(super) struct Shared {
    pub neighbour: Arc<Neighbour>,
    pub grip: Grip,
    pub record: Option<Arc<Record>>,
    pub depends_on: Vec<ReleaseName>,
    pub has_never_rendered: bool,
}

/// Whether a release holds on to what it has, beyond what git says that it wants.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Grip {
    Loose,
    /// It is suspended or pinned.
    UntilResumed,
    Fast,
}

/// The moment at which a pass pictures the other releases.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outlook {
    Now,
    /// The preview of a release that is suspended or pinned itself is of what follows `resume --all`.
    Resumed,
}

impl Slot {
    pub fn new(repository: &RepositoryName, name: &ReleaseName, state: ReleaseState) -> Arc<Self> {
        let id = ReleaseId { repository: repository.clone(), name: name.clone() };
        let shared = Shared::new(&id, &state, &state.record.spec, None, Grip::Fast);
        Arc::new(Self { worker: Worker::new(state).into(), halt: Mutex::default(), shared: shared.into() })
    }
}

impl Shared {
    pub fn new(id: &ReleaseId, state: &ReleaseState, spec: &Spec, claim: Option<Claim>, grip: Grip) -> Self {
        let local =
            dependencies::releases(&id.repository, spec).filter(|other| other.repository == id.repository);
        let keeps_all = spec.prune == Prune::Never
            || matches!(state.record.removal, Some(Removal::Asked { keep: true, .. }));
        let (inventory, frozen) = (state.inventory.clone(), grip != Grip::Loose);
        Self {
            grip,
            neighbour: Arc::new(Neighbour { name: id.name.clone(), claim, frozen, keeps_all, inventory }),
            has_never_rendered: state.record.revisions.is_empty() && !state.is_damaged,
            record: state.exists().then(|| Arc::new(state.record.clone())),
            depends_on: local.map(|other| other.name).collect(),
        }
    }

    pub fn seen(&self, outlook: Outlook) -> Arc<Neighbour> {
        match (self.grip, outlook) {
            (Grip::UntilResumed, Outlook::Resumed) => {
                Arc::new(Neighbour { frozen: false, ..(*self.neighbour).clone() })
            }
            _ => self.neighbour.clone(),
        }
    }

    pub fn held(&self) -> BTreeSet<Place> {
        let holds = self.record.iter().flat_map(|record| &record.holds);
        let own_reason =
            holds.filter(|(_, hold)| hold.is_step() && !matches!(hold.reason, HoldReason::MassDelete { .. }));
        own_reason.map(|(place, _)| place.clone()).collect()
    }
}
