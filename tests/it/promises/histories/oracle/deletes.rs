//! What may be deleted, and what may not be touched at all.

use super::{Command, Oracle, Run};
use crate::promises::histories::git::Flaw;
use crate::promises::histories::objects::{PRUNE, REPLACE, SYNC_OPTIONS};
use crate::promises::histories::place::*;
use crate::promises::histories::site::Effect;
use crate::support::*;

impl Oracle {
    /// Only the command's repositories are written for, and an object of no release only if one wants it.
    pub(super) fn check_strangers(&self, run: &Run) {
        let repositories = run.repositories();
        for (place, effect) in &run.writes {
            let Some(old) = run.before.get(place) else { continue };
            let is_own = owner(old).is_some_and(|id| repositories.contains(&id.repository));
            // A release that falls short of git still repairs an earlier revision.
            let was_declared =
                |repository: &Name| self.commits.iter().any(|(_, git)| git.wants(repository, place));
            let is_adoptable = is_unlabelled(old) && repositories.iter().any(was_declared);
            assert!(is_own || is_adoptable, "{place:?} is not theirs, and was {effect:?}");
            if let Some((from, to)) = owner(old).zip(run.after.get(place).and_then(owner)) {
                assert!(from.repository == to.repository, "{to:?} took {place:?} from {from:?}");
            }

            let changes_values = run.after.get(place).is_some_and(|now| now["data"] != old["data"]);
            if place.is_secret() && !place.is_hook() && changes_values && self.is_strange(old) {
                assert!(self.is_approved(run, old), "adopting {place:?} changed its values without approval");
            }
        }
    }

    /// No release has ever had it.
    pub(super) fn is_strange(&self, object: &Value) -> bool {
        is_unlabelled(object) && !self.ever_labelled.contains(&uid_of(object))
    }

    pub(super) fn check_deletes(&mut self, run: &Run) {
        for (place, old) in run.before.iter().filter(|(place, _)| !place.is_hook()) {
            if run.survivor(place).is_some() {
                let is_left =
                    place.is_crd() && run.is_sync() && owner(old).is_some() && !self.git.wants(BASE, place);
                self.tally.count_if(is_left, "CRDs that outlived their chart");
            } else if !self.is_replacement(run, place, old) {
                self.check_prune(run, place, old);
            }
        }
    }

    /// A spoilt run may stop between the delete and the create.
    fn is_replacement(&self, run: &Run, place: &Place, old: &Value) -> bool {
        let wanted = run.repositories().into_iter().flat_map(|it| self.git.wanting(it, place)).map(|it| it.1);
        let created = run.after.get(place).filter(|_| run.did(Effect::Created, place)).cloned();
        let mut forms = created.into_iter().chain(wanted.filter(|_| run.is_spoilt()));
        forms.any(|new| {
            let is_marked = [old, &new].iter().any(|form| annotation(form, REPLACE) == "true");
            is_marked && old["immutable"] == true && new["data"] != old["data"]
        })
    }

    fn check_prune(&self, run: &Run, place: &Place, old: &Value) {
        let Some(id) = owner(old) else { panic!("{place:?} belongs to no release, and was deleted") };
        let (marker, is_approved) = (annotation(old, PRUNE), self.is_approved(run, old));
        assert!(!place.is_crd(), "{place:?} came from crds/, and was deleted");
        assert!(marker != "never", "{place:?} is to be kept, and was deleted");
        if !is_approved && marker != "always" {
            assert!(!place.is_claim(), "{place:?} holds data, and was deleted without approval");
            assert!(annotation(old, SYNC_OPTIONS).is_empty(), "{place:?} was deleted without confirmation");
            let is_held = self.held.contains_key(&uid_of(old));
            assert!(!is_held, "{place:?} was held, and was deleted without approval");
            let is_held_claim =
                |(at, _, own): (&Place, _, _)| own == id && at.is_claim() && run.has_step("hold", at);
            let waits = place.is_secret() && run.owned().any(is_held_claim);
            assert!(!waits, "{place:?} was deleted while a volume claim of {id:?} is held");
        }
        match (&run.command, self.pins.get(&id)) {
            (Command::Rollback { commit, .. }, _) | (_, Some(commit)) => {
                self.check_deleted_by_rollback(id, *commit, place, old);
            }
            (Command::Sync { .. }, None) => self.check_deleted_by_commit(run, id, place, is_approved),
            (Command::Approve(_) | Command::Resume(_), None) => {
                assert!(!self.git.wants(id.repository, place), "{place:?} is wanted, and was deleted");
            }
        }
    }

    fn check_deleted_by_commit(&self, run: &Run, id: ReleaseId, place: &Place, is_approved: bool) {
        assert!(!self.git.wants(id.repository, place), "{place:?} is wanted, and was deleted");
        for (other, release) in self.git.of(id.repository) {
            // `approve` ends the wait for a release that has never rendered.
            let is_waived = self.ever_approved.contains(&id) && run.owned().all(|it| it.2 != other);
            assert!(
                !release.is_unreadable() || is_waived,
                "{place:?} was deleted while {other:?} does not render"
            );
        }
        if let Some(release) = self.git.releases.get(&id) {
            assert!(release.flaw != Some(Flaw::Rejected), "{place:?} was deleted by a rejected change");
            assert!(is_approved || !release.renders_nothing(), "{place:?} was deleted by an empty render");
        }
    }

    /// A commit that deletes more than 10 objects, and more than half of the repository's, deletes none.
    pub(super) fn check_mass_delete(&mut self, run: &Run, repository: Name) {
        let owned = || run.owned().filter(|(place, _, id)| id.repository == repository && !place.is_hook());
        let is_dropped = |(place, object, id): &(&Place, &Value, ReleaseId)| {
            // A spoilt run may have held these without saying so.
            let may_be_held = self.spoilt.contains(repository) && (place.is_claim() || place.is_secret());
            let is_held = may_be_held || self.held.contains_key(&uid_of(object));
            let is_kept = place.is_crd() || annotation(object, PRUNE) == "never";
            let stands_still =
                self.pins.contains_key(id) || self.git.releases.get(id).is_some_and(|it| it.is_unreadable());
            !(is_held
                || is_kept
                || stands_still
                || self.is_approved(run, object)
                || self.git.wants(repository, place))
        };
        let dropped: Vec<_> = owned().filter(is_dropped).map(|it| it.0).collect();
        // An object that someone deleted or unlabelled is still the repository's.
        let is_missing = |(own, place): &&(Name, Place)| {
            *own == repository && owned().all(|it| it.0 != place) && self.was_deployable(repository, place)
        };
        let total = owned().count() + self.declared.iter().filter(is_missing).count();
        if dropped.len() > 10 && dropped.len() * 2 > total {
            for place in &dropped {
                let count = dropped.len();
                assert!(
                    run.survivor(place).is_some(),
                    "{place:?} was deleted, as one of {count} out of {total}"
                );
            }
            let held_on =
                |cluster| dropped.iter().any(|it| it.cluster == cluster && run.has_step("hold", it));
            self.tally.count_if(held_on(HOME) && held_on(EDGE), "mass deletes held over two clusters");
        }
    }

    /// Whether a commit before the newest declared it.
    fn was_deployable(&self, repository: Name, place: &Place) -> bool {
        self.commits.iter().rev().skip(1).any(|(_, git)| git.wants(repository, place))
    }

    /// A release that leaves git stays until those that came with that commit are Ready.
    pub(super) fn check_successors(&mut self, run: &Run, repository: Name) {
        let Some(earlier) = self.synced.get(repository).filter(|_| !self.spoilt.contains(repository)) else {
            return;
        };
        let is_new = |id: &ReleaseId| !earlier.releases.contains_key(id) && !run.stored.contains(id);
        let is_unready =
            |id: &ReleaseId| ["errors", "gate", "unhealthy"].iter().any(|field| run.reports(*id, field));
        let Some(successor) = self.git.of(repository).map(|it| it.0).filter(is_new).find(is_unready) else {
            return;
        };
        for (id, _) in earlier.of(repository).filter(|(id, _)| !self.git.releases.contains_key(id)) {
            for (place, ..) in run.owned().filter(|it| it.2 == id && !self.git.wants(repository, it.0)) {
                assert!(run.survivor(place).is_some(), "{place:?} was deleted before {successor:?} is Ready");
                self.tally.count("objects that stayed for a successor");
            }
        }
    }

    /// A release stays while one of either repository that depends on it has objects.
    pub(super) fn check_dependencies(&mut self, run: &Run) {
        for (dependant, dependency) in &self.dependencies {
            let is_its = |place: &Place| run.survivor(place).and_then(owner) == Some(*dependant);
            let has_objects = run.before.keys().any(|place| !place.is_hook() && is_its(place));
            if !has_objects || self.git.releases.contains_key(dependency) {
                continue;
            }
            // What another release takes over is not uninstalled.
            let leaving = run
                .owned()
                .filter(|(place, _, id)| id == dependency && !self.git.wants(id.repository, place));
            let leaving: Vec<_> = leaving.map(|it| it.0).collect();
            for place in &leaving {
                let stays = run.survivor(place).is_some();
                assert!(stays, "{place:?} of {dependency:?} was deleted while {dependant:?} depends on that");
            }
            if !leaving.is_empty() && dependant.repository != dependency.repository {
                self.tally.count("releases that stayed for another repository's");
                let is_gone = self.without_status.contains(dependant.repository);
                self.tally.count_if(is_gone, "releases that stayed with the status objects gone");
            }
        }
    }
}
