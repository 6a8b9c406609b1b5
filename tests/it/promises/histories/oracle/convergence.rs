//! After a sound commit the clusters equal git, and the exit code says whether all was done.

use super::waiting::Waiting;
use super::{Oracle, Run};
use crate::promises::histories::git::Release;
use crate::promises::histories::objects::EXTRA;
use crate::promises::histories::place::*;
use crate::promises::snapshot::contains;
use crate::support::*;

impl Oracle {
    pub(super) fn check_convergence(&mut self, run: &Run, waiting: &Waiting) {
        let (repositories, code) = (run.repositories(), run.output.code);
        for repository in &repositories {
            let is_behind = waiting.iter().any(|id| id.repository == *repository);
            if self.is_sound(run, repository) {
                self.check_equals_git(run, repository, waiting);
                self.tally.count("syncs of a sound commit");
            } else if self.is_broken(run, repository)
                && !(run.is_spoilt() && self.repositories_compete(&run.before))
            {
                // A release that waits does not get as far as its error.
                assert!(code == Some(2) || (is_behind && code == Some(1)), "{repository} is broken");
                self.tally.count("syncs of a broken commit");
            }
        }
        let holds = run.steps().iter().any(|step| step.action == "hold");
        let is_pinned = self
            .pinned()
            .any(|id| repositories.contains(&id.repository) && self.git.releases.contains_key(&id));
        let is_unfinished = holds || is_pinned || !waiting.is_empty();
        assert!(code != Some(0) || !is_unfinished, "exit 0, though something is held, pinned or waiting");
        if repositories.iter().all(|repository| self.is_sound(run, repository)) {
            assert_eq!(code, Some(i32::from(is_unfinished)), "the exit code");
        }
    }

    /// Apart from what is held, pinned or waiting.
    fn check_equals_git(&self, run: &Run, repository: Name, waiting: &Waiting) {
        for (id, release) in self.git.of(repository) {
            let holds_secret = release.placed().any(|(at, _)| at.is_secret() && run.has_step("hold", &at));
            let is_behind = ["gate", "unhealthy"].iter().any(|field| run.reports(id, field))
                || (holds_secret && release.chart.is_some());
            let in_force = self.pin(id).or(Some(release).filter(|_| !is_behind));
            if let Some(difference) =
                in_force.and_then(|revision| difference(run, id, revision, self.pins.contains_key(&id)))
            {
                panic!("{difference}");
            }
        }
        for (place, object) in run.after.iter().filter(|(place, _)| !place.is_hook()) {
            let Some(id) = owner(object).filter(|id| id.repository == repository) else { continue };
            let is_held = run.has_step("hold", place);
            assert!(!(is_held && place.is_crd()), "{place:?} came from crds/, and is held");
            let may_stay = is_held || waiting.contains(&id) || self.git.wants(repository, place);
            assert!(may_stay, "{place:?} is an orphan");
        }
    }
}

/// One way in which the clusters lack the revision, apart from writes that are held.
pub fn difference(run: &Run, id: ReleaseId, revision: &Release, is_stored: bool) -> Option<String> {
    let crd = revision.crd().map(|crd| Place::of(revision.cluster, crd));
    if let Some(place) = crd.filter(|place| !run.after.contains_key(place)) {
        return Some(format!("{id:?} wants {place:?}, which is missing"));
    }
    revision.placed().filter(|(place, _)| !run.has_step("hold", place)).find_map(|(place, wanted)| {
        let found = run.after.get(&place).unwrap_or(&Value::Null);
        let has_content = contains(found, wanted) && annotation(found, EXTRA).is_empty();
        // A stored revision does not take back what has passed to another release, but must say if that differs.
        let has_passed =
            is_stored && owner(found).is_some_and(|it| it != id && it.repository == id.repository);
        let is_equal = match has_passed {
            true => contains(found, wanted) || run.warns_of(id, &place),
            false => has_content && owner(found) == Some(id),
        };
        (!is_equal).then(|| format!("{id:?} wants {wanted} on {}, which has {}", place.cluster, brief(found)))
    })
}

fn brief(object: &Value) -> String {
    let metadata = &object["metadata"];
    format!("data {}, labels {}, annotations {}", object["data"], metadata["labels"], metadata["annotations"])
}
