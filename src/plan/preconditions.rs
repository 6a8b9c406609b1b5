//! What a write does about the object that it finds, which may have changed since the plan.

use super::{Action, Unverified, Write};
use crate::manifest::{Digest, Live, Owner, PruneMarker};

/// Names the run that made a hook object, so that the same run finds it again after a crash.
pub const HOOK_RUN: &str = "moorline.dev/run";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timing {
    /// Straight after its dry run.
    AsPlanned,
    /// A hook or an earlier wave has come in between.
    Late,
}

#[derive(Debug, PartialEq)]
pub enum Found {
    /// Apply over it, after the write's preparation.
    Update,
    Delete,
    AwaitDeletion,
    /// It is someone else's, and the next plan decides.
    Refuse,
    /// This run of the hook has made it already.
    AlreadyStarted,
}

impl Write {
    /// Whether the object must be read before it is written.
    pub fn needs_read(&self, timing: Timing) -> bool {
        self.may_have_appeared(timing) || self.displaces.is_some() || self.preparation.needs_live()
    }

    /// An unverified step could not read the object, except in a Namespace that did not exist.
    fn may_have_appeared(&self, timing: Timing) -> bool {
        let was_unseen = !matches!(self.step.unverified, None | Some(Unverified::Namespace(_)));
        self.step.action == Action::Create && (timing == Timing::Late || was_unseen)
    }

    pub fn on_finding(&self, live: &Live, ours: &Owner, timing: Timing) -> Found {
        if self.displaces == Some(Digest::of(live.uid())) {
            return if self.step.action == Action::Replace { Found::Delete } else { Found::AwaitDeletion };
        }
        let is_other_successor = self.displaces.is_some() && live.owner().as_ref() != Some(ours);
        let is_someones_secret =
            self.may_have_appeared(timing) && self.desired.object.kind.is_secret() && live.owner().is_none();
        if is_other_successor || is_someones_secret || self.is_foreign(live, ours) {
            Found::Refuse
        } else {
            Found::Update
        }
    }

    pub fn on_finding_hook(&self, live: &Live, ours: &Owner, run: &str) -> Found {
        if live.annotation(HOOK_RUN) == Some(run) && !live.is_terminating() {
            Found::AlreadyStarted
        } else if self.is_foreign(live, ours) {
            Found::Refuse
        } else if self.desired.object.kind.runs_to_completion()
            || self.displaces.is_some()
            || live.is_terminating()
        {
            Found::Delete
        } else {
            // It may hold something, such as a certificate.
            Found::Update
        }
    }

    /// Whether another repository has taken the object since the plan.
    fn is_foreign(&self, live: &Live, ours: &Owner) -> bool {
        let owner = live.owner();
        owner != self.planned_owner && owner.is_some_and(|owner| !owner.shares_repository_with(ours))
    }
}

/// What a hook's delete policy does with the object of its name.
#[derive(Debug, PartialEq)]
pub enum HookRemoval {
    Delete,
    Keep,
    /// It is gone, or is not this release's.
    Forget,
}

pub fn hook_removal(live: Option<&Live>, ours: &Owner) -> HookRemoval {
    match live.filter(|live| live.owner().as_ref() == Some(ours)) {
        Some(live) if live.prune_marker() == PruneMarker::Never => HookRemoval::Keep,
        Some(_) => HookRemoval::Delete,
        None => HookRemoval::Forget,
    }
}
