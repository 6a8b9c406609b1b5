//! A rollback restores its revision, deletes only what came later, and is recorded only if it happened.

use std::fmt;

use super::convergence::difference;
use super::preview::check_writes;
use super::{Command, Oracle, Run};
use crate::promises::histories::git::Release;
use crate::promises::histories::objects::REPLACE;
use crate::promises::histories::place::*;
use crate::support::*;

/// What `history` prints of one release.
pub struct Revisions(Value);

impl Revisions {
    pub fn read(history: &Output) -> Revisions {
        Revisions(history.json()["releases"][0].take())
    }

    fn all(&self) -> impl Iterator<Item = &Value> {
        self.0["revisions"].as_array().unwrap().iter()
    }

    /// The number and commit of each that a rollback could go to, oldest first.
    pub fn once_deployed(&self) -> Vec<(u64, String)> {
        let fits =
            |it: &&Value| it["inForce"] == false && it["outcome"] != "failed" && it["outcome"] != "pending";
        let name = |it: &Value| (it["revision"].as_u64().unwrap(), it["commit"].as_str().unwrap().to_owned());
        self.all().filter(fits).map(name).collect()
    }

    fn says_rolled_back_to(&self, number: u64) -> bool {
        let is_in_force = self.all().any(|it| it["revision"] == number && it["inForce"] == true);
        is_in_force && self.0["pin"]["revision"] == number
    }
}

impl fmt::Display for Revisions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for revision in self.all() {
            let in_force = if revision["inForce"] == true { " in force" } else { "" };
            write!(f, "{} {}{in_force}, ", revision["revision"], revision["outcome"])?;
        }
        write!(f, "pin {}", self.0["pin"])
    }
}

impl Oracle {
    pub fn judge_rollback(&mut self, run: &Run, number: u64, earlier: &Revisions, later: &Revisions) {
        let Command::Rollback { id, commit } = run.command else { panic!("not a rollback") };
        let revision = self.commits[commit].1.releases[&id].clone();
        self.check_safety(run);
        check_writes(run, false);
        assert!(run.writes.iter().all(|(place, _)| !place.is_hook()), "a rollback wrote a hook");

        let steps = run.steps();
        let is_held = |wanted: bool| {
            steps
                .iter()
                .any(|it| it.action == "hold" && revision.form(&Place::of_step(it)).is_some() == wanted)
        };
        // A delete that is held or waits makes it exit 1, though the revision is in place.
        let only_deletes_remain = (is_held(false) || run.reports(id, "waits")) && !is_held(true);
        if run.output.code == Some(0) || (run.output.code == Some(1) && only_deletes_remain) {
            assert!(!is_held(true), "exit 0, though a write of the revision is held");
            assert_eq!(difference(run, id, &revision, true), None, "after a rollback");
            self.check_nothing_later_stays(run, id, commit);
            assert!(later.says_rolled_back_to(number), "`history` does not show the rollback");
            self.pins.insert(id, commit);
            self.held.retain(|_, place| revision.form(place).is_none());
            self.tally.count("rollbacks that succeeded");
            self.tally
                .count_if(steps.iter().any(|it| it.action == "replace"), "rollbacks that replaced an object");
        } else {
            assert!(self.is_obstructed(run, id, &revision), "the rollback failed for no reason");
            assert_eq!(later.to_string(), earlier.to_string(), "`history` after a rollback that failed");
            self.tally.count("rollbacks that failed");
        }
        self.remember(run);
    }

    /// Whether the release has left git, or someone else has or wants an object of the revision.
    fn is_obstructed(&self, run: &Run, id: ReleaseId, revision: &Release) -> bool {
        let is_taken = |(place, form): (Place, &Value)| {
            let live = run.before.get(&place).filter(|live| owner(live) != Some(id));
            let is_refused = live.is_some_and(|live| {
                let is_sealed = live["immutable"] == true
                    && [live, form].iter().all(|it| annotation(it, REPLACE).is_empty());
                !is_unlabelled(live) || ((place.is_secret() || is_sealed) && live["data"] != form["data"])
            });
            is_refused || self.git.wanting(id.repository, &place).iter().any(|(other, _)| *other != id)
        };
        !self.git.releases.contains_key(&id) || revision.placed().any(is_taken)
    }

    fn is_created_after(&self, id: ReleaseId, commit: usize, object: &Value) -> bool {
        self.created.get(&uid_of(object)).is_some_and(|(creator, newest)| *creator == id && *newest > commit)
    }

    pub(super) fn check_deleted_by_rollback(&self, id: ReleaseId, commit: usize, place: &Place, old: &Value) {
        let is_wanted = self.commits[commit].1.releases[&id].form(place).is_some();
        assert!(!is_wanted, "{place:?} is in the revision that {id:?} went back to, and was deleted");
        let was_held = self.held.contains_key(&uid_of(old));
        let is_later = self.is_created_after(id, commit, old);
        assert!(is_later || was_held, "no later revision of {id:?} created {place:?}, and it was deleted");
    }

    /// What a later revision created is gone, unless the command says why not.
    fn check_nothing_later_stays(&self, run: &Run, id: ReleaseId, commit: usize) {
        let revision = &self.commits[commit].1.releases[&id];
        for (place, object) in run.after.iter().filter(|(at, it)| owner(it) == Some(id) && !at.is_hook()) {
            if revision.form(place).is_none() && self.is_created_after(id, commit, object) {
                let is_named = run.has_step("hold", place) || run.warns_of(id, place);
                assert!(is_named || run.reports(id, "waits"), "{place:?} came later, and stays unmentioned");
            }
        }
    }
}
