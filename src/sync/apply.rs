//! Writing objects, stage by stage.

use std::time::Duration;

use chrono::Utc;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    Progress, concurrently,
    pass::{Pass, Stop},
    services::Access,
    write::WriteError,
};
use crate::{
    cluster::{self, kinds},
    manifest::Fingerprint,
    plan::{
        Action, Cause, Entry, EntryState, Failure, Health, Part, Stage, Step, Unhealthy, Unverified, Write,
        scrub,
    },
};

/// For a cure that is under way to take effect: a CRD to be served, a quota to be counted, a role to be cached.
const SETTLING: Duration = Duration::from_secs(10);
/// For a hiccup of the server or the network.
const HICCUP: Duration = Duration::from_secs(2);

impl Pass<'_> {
    /// If some steps of a stage fail, the rest of that stage still happens, and no later one.
    pub async fn apply(&mut self, access: &Access, mut writes: Vec<Write>) -> Result<(), Stop> {
        let stage = |write: &Write| Stage::of(&write.desired.object.kind);
        let mut deferred = Vec::new();
        while let Some(first) = writes.iter().map(stage).min() {
            let own = writes.extract_if(.., |write| stage(write) == first).collect();
            // What a dead webhook blocks must not hold up a later stage, which may be its repair.
            deferred.extend(self.apply_stage(access, own, true).await?);
        }
        self.apply_stage(access, deferred, false).await.map(drop)
    }

    async fn apply_stage(
        &mut self,
        access: &Access,
        mut writes: Vec<Write>,
        defers: bool,
    ) -> Result<Vec<Write>, Stop> {
        let (errors, health, deadline) =
            (self.outcome.errors.len(), self.outcome.health.clone(), self.deadline());
        let (mut deferred, mut pause, mut stuck, mut first_round_end) =
            (Vec::new(), Duration::from_millis(50), Vec::new(), None);
        while !writes.is_empty() {
            let refresh = first_round_end.map(|_| Instant::now());
            let attempt = |index: usize| Box::pin(self.write(access, &writes[index], refresh));
            let results = concurrently(writes.len(), access.client.window(), attempt).await;
            let started = *first_round_end.get_or_insert_with(Instant::now);
            let mut waiting = Vec::new();
            for (write, result) in std::mem::take(&mut writes).into_iter().zip(results) {
                self.worker.comparisons.remove(&write.desired.object_ref);
                let write_error = match result {
                    Ok(fingerprint) => {
                        self.record_write(write, fingerprint);
                        continue;
                    }
                    Err(WriteError::Halted) => continue,
                    Err(write_error) => write_error,
                };
                let unhealthy_objects = Unhealthy {
                    object_ref: write.desired.object_ref.clone(),
                    message: scrub(&write_error.describe(), &write.desired.object),
                };
                if defers && write_error.is_webhook() {
                    deferred.push(write);
                } else if Instant::now() < self.patience(&write, &write_error, started, deadline) {
                    waiting.push(unhealthy_objects);
                    writes.push(write);
                } else if matches!(write_error, WriteError::Terminating(_)) {
                    stuck.push(unhealthy_objects);
                } else {
                    let failure =
                        Failure::new(Part::Apply, unhealthy_objects.message, write_error.is_transient());
                    self.outcome
                        .fail(failure.at(&unhealthy_objects.object_ref, Some(&write.desired.object.origin)));
                }
            }
            if self.halt.is_cancelled() {
                return Err(Stop::Interrupted);
            } else if !writes.is_empty() {
                self.outcome.health = Health::Waiting(waiting);
                self.wait(None, sleep(pause)).await?;
                self.outcome.health = health.clone();
                pause = (pause * 2).min(Duration::from_secs(2));
            }
        }
        if !stuck.is_empty() {
            self.outcome.health = Health::Waiting(stuck);
            return Err(Stop::Explained);
        }
        if self.outcome.errors.len() > errors { Err(Stop::Explained) } else { Ok(deferred) }
    }

    /// Until when a write is tried again.
    pub fn patience(
        &self,
        write: &Write,
        write_error: &WriteError,
        started: Instant,
        deadline: Instant,
    ) -> Instant {
        let refusal = match write_error {
            WriteError::Cluster(error) => error.refusal(),
            _ => None,
        };
        let lacks_container = matches!(write_error, WriteError::Unserved(_))
            || refusal.is_some_and(|refusal| refusal.is_missing_namespace() || refusal.is_unserved());
        let others_at_work = || {
            self.round
                .members
                .iter()
                .any(|(name, member)| name != self.name() && !member.milestones.borrow().applied)
        };
        let wrote_definition = || {
            self.outcome
                .steps
                .iter()
                .any(|step| step.object_ref.id.kind.is_crd() && !matches!(step.action, Action::Hold(_)))
        };
        let until_deadline = matches!(write_error, WriteError::Terminating(_))
            || write_error.is_webhook()
            || refusal.is_some_and(|refusal| refusal.is_terminating_namespace());
        match &write.step.unverified {
            _ if until_deadline => deadline.max(started + HICCUP),
            Some(_) if lacks_container && (others_at_work() || wrote_definition()) => {
                deadline.max(started + SETTLING)
            }
            Some(_) if lacks_container || refusal.is_some_and(|refusal| refusal.code == 403) => {
                started + SETTLING
            }
            Some(Unverified::ChangingDefinition | Unverified::Admission(_) | Unverified::PrunesFirst(_)) => {
                started + SETTLING
            }
            _ if write_error.is_transient()
                && !matches!(
                    write_error,
                    WriteError::OwnerChanged | WriteError::Cluster(cluster::Error::Fenced)
                ) =>
            {
                started + HICCUP
            }
            _ => started,
        }
    }

    fn record_write(&mut self, write: Write, fingerprint: Fingerprint) {
        let Write { step, desired, .. } = write;
        let entry_state = EntryState::Applied { digest: desired.object.digest, fingerprint };
        self.worker.state.set(&desired.object_ref, Some(Entry::new(&desired.object, entry_state)));
        self.worker.state.record.holds.remove(&desired.object_ref);
        self.worker.last_write = Some(Instant::now());
        if step.cause == Cause::Drift {
            self.worker.fights.repaired(&desired.object_ref, Utc::now());
        }
        self.outcome.steps.push(step);
    }

    /// Created, not applied: whoever else makes it at the same moment keeps theirs.
    pub async fn create_namespace(&mut self, access: &Access, step: Step) -> Result<(), Stop> {
        let body =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": step.object_ref.id.name}});
        match access.client.create(&kinds::namespaces(), &step.object_ref.id, &body).await {
            Err(error) if !error.has_code(409) => {
                return Err(Failure::new(Part::Apply, &error, error.is_transient())
                    .at(&step.object_ref, None)
                    .into());
            }
            _ => self.tell(Progress::Done(&step)),
        }
        self.outcome.steps.push(step);
        Ok(())
    }
}
