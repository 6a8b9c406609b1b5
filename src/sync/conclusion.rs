//! Completing a pass's outcome, and publishing it.

use std::collections::BTreeSet;

use tokio::time::sleep;

use super::{
    Progress, dependencies,
    pacing::{LATER_REPORTS, LONGEST_BACKOFF},
    pass::{Pass, Role},
    round::{Declared, Wants},
};
use crate::{
    plan::{Action, Failure, Gate, ObjectRef, Part, Phase, Step},
    status::ReleaseSummary,
};

impl Pass<'_> {
    /// Completes the outcome, publishes it, and lets go of whoever waits for this release.
    pub async fn conclude(&mut self, interrupted: bool) {
        if interrupted && !self.is_daemon() {
            self.outcome.fail(Failure::new(Part::Apply, "interrupted; run it again to finish", true));
        }
        if self.round.layout.foreign && self.role == Role::Preview && !self.round.options.preview {
            self.refuse_override();
        }
        if self.role == Role::Write {
            self.list_recorded_holds(|_| true);
        }
        self.outcome.revision = self.worker.state.record.in_force().map(|revision| revision.number);
        self.outcome.warnings.sort();
        self.outcome.warnings.dedup();
        if !interrupted && (self.role == Role::Write || self.is_daemon()) {
            self.publish().await;
        }
        let ready = self.outcome.phase() == Phase::Ready && !interrupted;
        let writes = self.role == Role::Write;
        let viable = match (&self.outcome.gate, self.role) {
            (Some(Gate::Unfit(_)), _) => true,
            (None | Some(Gate::Dependency { .. }), Role::Preview) => {
                !matches!(self.outcome.phase(), Phase::Failed | Phase::Held)
            }
            _ => false,
        };
        self.member.reach(|milestones| {
            if milestones.wants == Wants::Pending {
                milestones.wants = Wants::Unknown;
            }
            // A prune that fails or waits takes nothing from what is deployed.
            milestones.ready =
                if writes { ready || (milestones.ready && milestones.applied) } else { milestones.ready };
            (milestones.applied, milestones.emptied, milestones.idle) = (true, true, true);
            milestones.reported |= !interrupted;
            milestones.viable = viable;
        });
    }

    fn refuse_override(&mut self) {
        if !std::mem::take(&mut self.outcome.steps).is_empty() {
            let message = format!(
                "a daemon runs this release and would undo the change; first `moorline suspend {}`",
                self.owner.release
            );
            self.outcome.fail(Failure::new(Part::Apply, message, false));
        }
    }

    /// Holds that this pass had no reason to look at again are held all the same.
    pub fn list_recorded_holds(&mut self, selects: impl Fn(&ObjectRef) -> bool) {
        let listed: BTreeSet<_> = self.outcome.held().map(|step| step.object_ref.clone()).collect();
        for (object_ref, hold) in &self.worker.state.record.holds {
            if hold.is_step()
                && hold.approval.is_none()
                && !listed.contains(object_ref)
                && selects(object_ref)
            {
                let action = Action::Hold(hold.reason.clone());
                self.outcome.steps.push(Step::new(action, object_ref.clone(), hold.api_version.clone()));
            }
        }
    }

    /// For a pass that goes on. Were earlier holds left out, they would be news again at its end.
    pub async fn publish_so_far(&mut self) {
        let steps = self.outcome.steps.len();
        self.list_recorded_holds(|_| true);
        self.publish().await;
        self.outcome.steps.truncate(steps);
    }

    async fn publish(&mut self) {
        let (status_writer, state) = (&self.session.status_writer, &self.worker.state);
        self.outcome.revision = state.record.in_force().map(|revision| revision.number);
        let is_in_git = matches!(self.member.declared, Declared::Present(_) | Declared::Broken(_));
        let published = if state.exists() || is_in_git || !self.outcome.errors.is_empty() {
            let target = state.record.in_force().map(|revision| &revision.target);
            let summary = ReleaseSummary {
                cluster: target.and_then(|target| target.cluster.clone()),
                namespace: target.map(|target| target.namespace.clone()),
                depends_on: dependencies::releases(&self.session.name, &self.spec).collect(),
                drift_schedule: self.drift_schedule(),
                windows: self.spec.windows.clone(),
                time_zone: self.spec.time_zone,
            };
            let (news, written) =
                status_writer.publish(&self.outcome, &state.record, state.inventory.len(), summary).await;
            news.iter().for_each(|news| self.tell(Progress::StateChange(news, &self.outcome)));
            written
        } else if self.outcome.removed {
            let news = status_writer.uninstall_change(&self.outcome);
            let withdrawn = status_writer.withdraw(Some(self.name())).await;
            news.iter()
                .filter(|_| withdrawn.is_ok())
                .for_each(|news| self.tell(Progress::StateChange(news, &self.outcome)));
            withdrawn
        } else {
            Ok(())
        };
        if let Err(error) = published {
            self.outcome.warnings.push(format!("cannot write its Release object: {error}"));
            self.wake_on(sleep(if error.is_transient() { LATER_REPORTS } else { LONGEST_BACKOFF }));
        }
        self.member.reach(|milestones| milestones.reported = true);
    }
}
