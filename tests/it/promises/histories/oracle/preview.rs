//! What `diff` showed is what `sync` wrote.

use std::collections::BTreeSet;

use super::waiting::Waiting;
use super::{Oracle, Run};
use crate::promises::histories::place::*;
use crate::promises::histories::site::{Effect, Writes};
use crate::support::*;

const KEPT_BY: &str = "moorline.dev/kept-by";

type Steps = BTreeSet<(ReleaseId, String, Place)>;

fn steps(output: &Output) -> Steps {
    let named =
        |step: &Step| (ReleaseId::parse(&step.release).unwrap(), step.action.clone(), Place::of_step(step));
    output.steps().iter().map(named).collect()
}

impl Oracle {
    pub(super) fn check_preview(&self, run: &Run, preview: &Output, waiting: &Waiting) {
        check_writes(run, run.repositories().iter().any(|it| self.spoilt.contains(it)));
        let (foretold, taken) = (steps(preview), steps(&run.output));
        // The preview of a pinned release shows what lifting the pin will do, and that may free an object.
        let is_contested = |id: &ReleaseId| self.is_contested(run, id.repository);
        for (id, action, place) in foretold.symmetric_difference(&taken).filter(|it| !is_contested(&it.0)) {
            // A release that fails still lists its earlier holds, which a preview does not look at.
            let is_old_hold = action == "hold" && (run.output.code == Some(2) || waiting.contains(id));
            if taken.contains(&(*id, action.clone(), place.clone())) {
                // One that cannot go on to what git says keeps up the revision in force.
                let is_repair = waiting.contains(id) && self.is_repair(run, *id, action);
                assert!(is_old_hold || is_repair, "{id:?} took the step {action} {place:?} unforetold");
            } else {
                assert!(is_old_hold || waiting.contains(id), "{id:?} left out the step {action} {place:?}");
            }
        }
        if waiting.is_empty() {
            assert_eq!(preview.code == Some(2), run.output.code == Some(2), "only one of them failed");
        }
    }

    fn is_repair(&self, run: &Run, id: ReleaseId, action: &str) -> bool {
        let is_gated = run.reports(id, "gate") && self.git.releases.contains_key(&id);
        is_gated && (self.pins.contains_key(&id) || !["delete", "keep"].contains(&action))
    }
}

/// The audit logs have exactly the writes that the reported steps stand for.
pub fn check_writes(run: &Run, follows_spoilt_sync: bool) {
    // Whether a hook's run creates it, and what deletes it, is for the rules of hooks.
    let simplify = |(place, effect): &(Place, Effect)| match effect {
        Effect::Deleted if run.has_step("hook", place) => None,
        _ if run.has_step("hook", place) => Some((place.clone(), Effect::Changed)),
        // An object that is replaced may be given its labels first.
        Effect::Changed if run.did(Effect::Deleted, place) => None,
        _ => Some((place.clone(), *effect)),
    };
    let made: Writes = run.writes.iter().filter_map(simplify).collect();
    let mut reported = Writes::new();
    for step in run.steps() {
        // A hook only loses its labels, as it does not keep its Namespace from being deleted.
        if step.action == "keep" && !Place::of_step(&step).is_hook() {
            let kept = run.survivor(&Place::of_step(&step));
            let is_let_go = kept.is_some_and(|it| is_unlabelled(it) && !annotation(it, KEPT_BY).is_empty());
            assert!(is_let_go, "{:?} is not marked as kept", Place::of_step(&step));
        }
        let place = Place::of_step(&step);
        let is_under_way = run.before.contains_key(&place) && !made.contains(&(place, Effect::Changed));
        let effects: &[Effect] = match &*step.action {
            // A hook runs once also across a crash, so one that the spoilt sync started is only awaited.
            "hook" if follows_spoilt_sync && is_under_way => &[],
            "hold" => &[],
            "create" => &[Effect::Created],
            "delete" => &[Effect::Deleted],
            "replace" => &[Effect::Deleted, Effect::Created],
            _ => &[Effect::Changed],
        };
        reported.extend(effects.iter().map(|effect| (Place::of_step(&step), *effect)));
    }
    let (unreported, unmade): (Vec<_>, Vec<_>) =
        made.symmetric_difference(&reported).partition(|it| made.contains(it));
    assert!(made == reported, "writes with no step: {unreported:?}; steps with no write: {unmade:?}");
}

pub fn check_nothing_is_left(again: &Output, waiting: &Waiting) {
    for (id, action, place) in steps(again) {
        let is_expected = action == "hold" || waiting.contains(&id);
        assert!(is_expected, "planning again finds {action} {place:?} for {id:?}\n{}", Run::summary(again));
    }
}
