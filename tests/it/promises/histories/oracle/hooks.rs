//! A chart's hook is deleted only by its own delete policy, by its next run, or by an approved uninstall.

use super::waiting::Waiting;
use super::{Oracle, Run};
use crate::promises::histories::objects::{DELETE_POLICY, HOOK};
use crate::promises::histories::place::*;
use crate::promises::histories::site::Effect;
use crate::support::*;

/// Only the hook that is made to fail ever does.
fn is_deleted_by_policy(hook: &Value) -> bool {
    let outcome = if name_of(hook).ends_with("-fails") { "hook-failed" } else { "hook-succeeded" };
    annotation(hook, DELETE_POLICY) == outcome
}

impl Oracle {
    fn hook_form(&self, run: &Run, place: &Place) -> Option<(ReleaseId, Value)> {
        run.repositories().into_iter().find_map(|repository| self.git.wanting(repository, place).pop())
    }

    pub(super) fn check_hook_deletes(&mut self, run: &Run) {
        for (place, _) in run.writes.iter().filter(|(at, effect)| at.is_hook() && *effect == Effect::Deleted)
        {
            let (old, new) = (run.before.get(place), self.hook_form(run, place).map(|it| it.1));
            let runs_again = run.did(Effect::Created, place) || (run.is_spoilt() && new.is_some());
            let is_displaced = old.is_some() && place.runs_to_completion() && runs_again;
            let by_policy = old.into_iter().chain(&new).any(is_deleted_by_policy);
            let is_uninstalled = old.is_some_and(|old| {
                let has_left = owner(old).is_some_and(|id| !self.git.releases.contains_key(&id));
                has_left && new.is_none() && self.is_approved(run, old)
            });
            assert!(is_displaced || by_policy || is_uninstalled, "the hook {place:?} was deleted");
            self.tally.count_if(by_policy, "hooks deleted by their policy");
            self.tally.count_if(is_displaced, "hooks displaced by their next run");
            self.tally.count_if(is_uninstalled, "hooks deleted by an approved uninstall");
        }
    }

    pub(super) fn check_hook_steps(&mut self, run: &Run, waiting: &Waiting) {
        for step in run.steps().iter().filter(|step| step.action == "hook") {
            let place = Place::of_step(step);
            let Some((id, form)) = self.hook_form(run, &place) else { continue };
            if !waiting.contains(&id) && !run.reports(id, "errors") {
                let stays = run.after.contains_key(&place);
                assert_eq!(stays, !is_deleted_by_policy(&form), "whether {place:?} stays after it succeeded");
                let is_plain_job = place.kind() == "Job" && annotation(&form, DELETE_POLICY).is_empty();
                self.tally.count_if(is_plain_job, "hooks that stayed after succeeding");
            }
        }
        for (place, old, id) in
            run.owned().filter(|(place, old, _)| place.is_hook() && !is_deleted_by_policy(old))
        {
            let wanting = self.hook_form(run, place);
            if !self.git.releases.contains_key(&id) {
                if wanting.is_none() && !waiting.contains(&id) && run.output.code != Some(2) {
                    self.check_uninstalled_hook(run, place, old);
                }
            } else if !run.has_step("hook", place) && wanting.as_ref().is_none_or(|(heir, _)| *heir == id) {
                // While a release is broken, the others list their earlier holds without judging them again.
                let is_old_hold = |step: &Step| {
                    step.action == "hold"
                        && run.output.code == Some(2)
                        && self.held.contains_key(&uid_of(old))
                };
                let has_step =
                    run.steps().iter().any(|step| Place::of_step(step) == *place && !is_old_hold(step));
                assert!(!has_step, "the hook {place:?} did not run, and has a step");
                assert_eq!(run.survivor(place).and_then(owner), Some(id), "the owner of the hook {place:?}");
                let is_upgrade =
                    run.steps().iter().any(|step| step.release == id.text() && step.action == "update");
                let has_left = wanting.is_none() || annotation(old, HOOK) == "pre-install";
                self.tally.count_if(is_upgrade && has_left, "hooks that stayed after leaving the render");
            }
        }
    }

    fn check_uninstalled_hook(&mut self, run: &Run, place: &Place, old: &Value) {
        if self.is_approved(run, old) {
            assert!(run.survivor(place).is_none(), "the hook {place:?} outlived an approved uninstall");
        } else if place.runs_to_completion() {
            let is_kept = run.has_step("keep", place) && run.survivor(place).is_some_and(is_unlabelled);
            assert!(is_kept, "the hook {place:?} was not kept");
            self.tally.count("hooks kept at an uninstall");
        } else {
            assert!(run.has_step("hold", place), "the hook {place:?} was not held");
            self.tally.count("hooks held at an uninstall");
        }
    }
}
