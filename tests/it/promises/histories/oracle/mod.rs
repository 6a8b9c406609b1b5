//! Judges each command by the rules of docs/safety.md. It knows the history, and nothing of the planner.

mod convergence;
mod deletes;
mod hooks;
mod memory;
mod preview;
mod rollback;
mod run;
mod waiting;

pub use memory::Oracle;
pub use rollback::Revisions;
pub use run::{Command, Run};

use super::place::*;
use crate::support::*;

impl Oracle {
    /// `again` is a `diff --full` after it.
    pub fn judge_sync(&mut self, run: &Run, preview: &Output, again: &Output) {
        self.check_safety(run);
        let waiting = self.check_waiting(run);
        self.check_preview(run, preview, &waiting);
        self.check_hook_steps(run, &waiting);
        self.check_convergence(run, &waiting);
        preview::check_nothing_is_left(again, &waiting);

        run.steps().iter().for_each(|step| self.tally.count(&format!("step: {}", step.action)));
        let wrote_to = |cluster| run.writes.iter().any(|(place, _)| place.cluster == cluster);
        self.tally.count_if(wrote_to(HOME) && wrote_to(EDGE), "syncs that wrote to both clusters");
        self.tally.count_if(run.repositories().len() > 1, "syncs of both repositories");
        self.remember(run);
    }

    pub fn judge_spoilt_sync(&mut self, run: &Run) {
        assert!(matches!(run.output.code, None | Some(0..=2)));
        self.check_safety(run);
        if run.output.code == Some(0) {
            self.check_convergence(run, &waiting::Waiting::new());
        }
        self.remember(run);
    }

    pub fn judge_approval(&mut self, run: &Run, id: ReleaseId) {
        self.note_approval(id);
        self.check_safety(run);
        self.tally.count("approvals");
        self.remember(run);
    }

    pub fn judge_resume(&mut self, run: &Run, id: ReleaseId) {
        self.check_safety(run);
        let was_pinned = self.pins.remove(&id).is_some();
        self.tally.count_if(was_pinned, "resumes");
        self.remember(run);
    }

    /// What holds for every command, however it ends.
    fn check_safety(&mut self, run: &Run) {
        self.check_strangers(run);
        self.check_deletes(run);
        self.check_hook_deletes(run);
        self.check_dependencies(run);
        for repository in run.repositories().into_iter().filter(|_| run.is_sync()) {
            self.check_mass_delete(run, repository);
            self.check_successors(run, repository);
        }
    }
}
