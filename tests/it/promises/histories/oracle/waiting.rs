//! Which releases fall short of git. Each reason that a sync gives must have a cause in the history.

use std::collections::BTreeSet;

use super::{Oracle, Run};
use crate::promises::histories::git::{Flaw, Release};
use crate::promises::histories::place::*;

pub type Waiting = BTreeSet<ReleaseId>;

impl Oracle {
    pub(super) fn check_waiting(&mut self, run: &Run) -> Waiting {
        let ids = ReleaseId::all().filter(|id| run.repositories().contains(&id.repository));
        let (declared, removed): (Vec<_>, Vec<_>) = ids.partition(|id| self.git.releases.contains_key(id));
        let mut waiting = Waiting::new();
        // A dependency always comes before its dependant here.
        for id in declared.iter().copied() {
            let release = self.git.releases[&id].clone();
            let waits_for_secret = self.check_held_adoption(run, id, &release);
            let is_pinned = self.pins.contains_key(&id);
            self.tally.count_if(is_pinned, "syncs of a pinned release");
            if run.reports(id, "gate") && !is_pinned && !waits_for_secret {
                assert!(self.may_await_dependency(run, id, &release), "{id:?} has a gate for no reason");
                self.tally.count("revisions that waited for a dependency");
            }
            if run.reports(id, "unhealthy") && !waits_for_secret {
                let fails = release.flaw == Some(Flaw::FailingHook);
                assert!(fails || run.reports(id, "gate") || run.reports(id, "errors"), "{id:?} is unhealthy");
                self.tally.count_if(fails, "hooks that failed");
            }
            if is_pinned || waits_for_secret || run.reports(id, "gate") || run.reports(id, "unhealthy") {
                waiting.insert(id);
            }
        }
        for id in removed.iter().copied().filter(|id| run.reports(*id, "gate")) {
            let mut dependants = self.past_dependencies.iter().filter(|(_, dependency)| *dependency == id);
            let is_stored = |id| run.stored.contains(id) || run.stored_after.contains(id);
            let has_cause = self.pins.contains_key(&id) || dependants.any(|(it, _)| is_stored(it));
            assert!(has_cause, "{id:?} stays, though nothing depends on it");
            waiting.insert(id);
        }
        let behind = waiting.clone();
        for id in declared.into_iter().chain(removed).filter(|id| run.reports(*id, "waits")) {
            let has_neighbour_behind = behind.iter().any(|other| other.repository == id.repository);
            let has_cause = has_neighbour_behind || !self.is_sound(run, id.repository);
            // Its short timeout also ends its wait for a release that takes over an object.
            let is_impatient =
                self.past_dependencies.iter().any(|(it, on)| *it == id && on.repository != id.repository);
            assert!(has_cause || is_impatient, "{id:?} waits for no reason");
            waiting.insert(id);
        }
        waiting
    }

    fn may_await_dependency(&self, run: &Run, id: ReleaseId, release: &Release) -> bool {
        release.depends_on.is_some_and(|dependency| match dependency.repository == id.repository {
            true => run.report(dependency)["phase"] != "Ready",
            false => !self.ready.contains(&dependency),
        })
    }

    /// While the adoption of a Secret is held, nothing else of a chart's revision is written. Tells whether one is.
    fn check_held_adoption(&mut self, run: &Run, id: ReleaseId, release: &Release) -> bool {
        let steps: Vec<_> = run.steps().into_iter().filter(|step| step.release == id.text()).collect();
        let is_held = release.placed().any(|(place, form)| {
            let differs =
                run.before.get(&place).is_some_and(|it| is_unlabelled(it) && it["data"] != form["data"]);
            let has_hold = steps.iter().any(|step| step.action == "hold" && Place::of_step(step) == place);
            place.is_secret() && differs && has_hold
        });
        if is_held && release.chart.is_some() {
            for step in steps.iter().filter(|step| step.action != "hold") {
                let place = Place::of_step(step);
                assert!(step.json["cause"] == "drift", "{place:?} did not wait with the Secret of {id:?}");
            }
            self.tally.count_if(release.objects.len() > 1, "revisions that waited for a Secret");
        }
        is_held
    }

    /// Whether no release of the repository has an error coming.
    pub(super) fn is_sound(&self, run: &Run, repository: Name) -> bool {
        !self.is_broken(run, repository) && !self.is_contested(run, repository)
    }

    /// Whether a file is wrong, or an object is declared twice or belongs to someone else.
    pub(super) fn is_broken(&self, run: &Run, repository: Name) -> bool {
        self.git.of(repository).any(|(_, release)| {
            let is_refused = |place: Place| {
                let live = run.before.get(&place).filter(|live| !is_unlabelled(live));
                let is_taken =
                    live.is_some_and(|live| owner(live).is_none_or(|id| id.repository != repository));
                is_taken || self.git.wanting(repository, &place).len() > 1
            };
            release.flaw.is_some_and(|flaw| flaw != Flaw::FailingHook)
                || release.placed().any(|it| is_refused(it.0))
        })
    }

    /// Whether a pinned release has or wants an object that is another's, in git or in the cluster.
    pub(super) fn is_contested(&self, run: &Run, repository: Name) -> bool {
        self.pinned().filter(|id| id.repository == repository).any(|id| {
            let had = run.owned().filter(|it| it.2 == id).map(|it| it.0.clone());
            had.chain(self.pin(id).unwrap().placed().map(|it| it.0)).any(|place| {
                let is_taken =
                    run.before.get(&place).is_some_and(|it| !is_unlabelled(it) && owner(it) != Some(id));
                is_taken || self.git.wanting(repository, &place).iter().any(|(other, _)| *other != id)
            })
        })
    }
}
