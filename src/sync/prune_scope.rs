//! How far a pass may go in pruning: what counts as stale, what is approved, and what holds it all.

use super::{
    pass::{Goal, Pass},
    round::Declared,
};
use crate::{
    plan::{Entry, HoldReason, Place, PruneCause, Standing, some_of},
    release::Prune,
    state::Removal,
};

impl Pass<'_> {
    /// Without git's word, only what a person approved goes, what an uninstall leaves behind, and what a
    /// revision after the one rolled back to has created.
    pub fn is_stale(&self, goal: &Goal, place: &Place) -> bool {
        let standing = self.worker.state.inventory.get(place).map(|entry| entry.standing);
        if goal.claim.wants(place) || (standing == Some(Standing::KeptHook) && !self.outcome.removing) {
            return false;
        }
        let (state, git) = (&self.worker.state, self.worker.candidate.iter().flatten().next());
        let left_by_rollback =
            state.record.pin.as_ref().zip(state.inventory.get(place)).is_some_and(|(pin, entry)| {
                entry.standing != Standing::Leaving && entry.created_by > Some(pin.revision)
            });
        let approved = state.record.holds.get(place).is_some_and(|hold| hold.approval.is_some());
        match (&self.member.declared, git) {
            _ if !goal.superseded || left_by_rollback => true,
            (Declared::Present(_), Some(git)) => {
                !git.claim.wants(place) && (approved || self.outcome.errors.is_empty())
            }
            (Declared::Present(_) | Declared::Broken(_), _) => false,
            (Declared::Removed | Declared::Unknown, _) => approved,
        }
    }

    /// Says what a rollback leaves alone though its revision did not have it.
    pub fn explain_survivors(&mut self, goal: &Goal) {
        let state = &self.worker.state;
        let Some(pin) = state.record.pin.as_ref().filter(|_| goal.superseded) else { return };
        let survives = |(place, entry): &(&Place, &Entry)| {
            !matches!(entry.standing, Standing::Leaving | Standing::Hook | Standing::KeptHook)
                && !goal.claim.wants(place)
                && !self.is_stale(goal, place)
        };
        let survivors: Vec<_> = state.inventory.iter().filter(survives).map(|(place, _)| place).collect();
        if !survivors.is_empty() {
            let (revision, survivors) = (pin.revision, some_of(&survivors));
            self.outcome.warnings.push(format!(
                "left as it is, since revision {revision} does not have it and no later one created it: {survivors}"
            ));
        }
    }

    pub fn approves_all(&self) -> bool {
        self.round.options.approve
            || matches!(
                self.worker.state.record.removal,
                Some(Removal::Asked { approved: true, itemised: false, .. })
            )
    }

    pub fn prune_cause(&self) -> PruneCause {
        match self.worker.state.record.removal {
            Some(Removal::Asked { approved, .. }) => PruneCause::Uninstall { approved },
            _ if self.outcome.removing => PruneCause::ReleaseLeftGit,
            _ => PruneCause::Revision,
        }
    }

    pub fn forgets(&self) -> bool {
        matches!(self.worker.state.record.removal, Some(Removal::Asked { keep: true, .. }))
    }

    pub fn keeps_all(&self) -> bool {
        self.spec.prune == Prune::Never || self.forgets()
    }

    /// Whether it is a commit that makes objects stale. A person who uninstalls has seen the list.
    pub fn follows_git(&self) -> bool {
        self.round.snapshot.is_some()
            && !matches!(self.worker.state.record.removal, Some(Removal::Asked { .. }))
    }

    /// A reason, known without the other releases, to hold every delete of this pass.
    pub fn wholesale_hold(&self, goal: &Goal) -> Option<HoldReason> {
        let (layout, state) = (&self.round.layout, &self.worker.state);
        let record = &state.record;
        if !self.follows_git() || goal.superseded {
            None
        } else if layout.foreign {
            Some(HoldReason::Override)
        } else if !record.origin.is_empty() && record.origin != layout.origin {
            Some(HoldReason::OriginChanged)
        } else if !record.origin.is_empty() && record.declared != layout.declared {
            Some(HoldReason::LayoutChanged)
        } else {
            let is_empty = goal.claim.objects.iter().all(|object| object.markers.hook.is_some());
            (is_empty && matches!(self.member.declared, Declared::Present(_)))
                .then_some(HoldReason::RendersNothing)
        }
    }

    /// For when every release has rendered, or failed to.
    pub fn any_wholesale_hold(&self, goal: &Goal) -> Option<HoldReason> {
        let mass_delete = || self.follows_git().then(|| self.round.mass_delete(self.outlook())).flatten();
        self.wholesale_hold(goal).or_else(mass_delete)
    }
}
