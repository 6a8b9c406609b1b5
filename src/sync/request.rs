//! What people ask of a release by hand. Each request edits its record; a pass then acts on that.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::{Error, Session, pass::Worker, slot::Slot};
use crate::{
    config::{ReleaseId, ReleaseName},
    manifest::{Digest, Hasher, HookPhase},
    plan::{Approval, HoldReason, Holds, Place, some_of},
    state::{self, Health, Outcome, Record, Removal, RolloutState, Severity, Suspension},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// No objects means all that `seen` stands for.
    Approve {
        release: ReleaseName,
        objects: Vec<Place>,
        seen: Digest,
        keep: bool,
    },
    /// No release means all of the repository's, here and below.
    Suspend {
        release: Option<ReleaseName>,
        reason: Option<String>,
    },
    Resume {
        release: Option<ReleaseName>,
    },
    Rollback {
        release: ReleaseName,
        revision: Option<u32>,
    },
    Uninstall {
        release: Option<ReleaseName>,
        keep: bool,
        approve: bool,
    },
}

/// Stands for the steps that a person was shown, so that an approval covers those and no others.
pub fn holds_digest(holds: &Holds) -> Digest {
    let mut hasher = Hasher::default();
    for (place, hold) in holds {
        hasher.add_json(&(place, hold.subject));
    }
    hasher.finish()
}

impl Request {
    pub fn release(&self) -> Option<&ReleaseName> {
        match self {
            Self::Approve { release, .. } | Self::Rollback { release, .. } => Some(release),
            Self::Suspend { release, .. } | Self::Resume { release } | Self::Uninstall { release, .. } => {
                release.as_ref()
            }
        }
    }

    /// A suspension or a pin is unfinished business to `sync`, but is just what these asked for.
    pub fn severity(&self, outcome: &Outcome) -> Severity {
        match self {
            Self::Suspend { .. } => Severity::Done,
            Self::Rollback { .. } => outcome.severity_if(
                !outcome.rolling
                    && !outcome.holds_write()
                    && matches!(outcome.health, Health::Ready | Health::NotChecked),
            ),
            Self::Resume { .. } if outcome.revision.is_none() => outcome.severity_if(true),
            _ => outcome.severity(),
        }
    }

    /// `blanket` is the repository's suspension from `suspend --all`.
    fn edit(&self, id: &ReleaseId, worker: &mut Worker, blanket: Option<&Suspension>) -> Result<(), String> {
        let mut edited = worker.state.record.clone();
        let record = &mut edited;
        let has_only_blanket =
            record.suspension.as_ref().zip(blanket).is_some_and(|(own, blanket)| own.is_part_of(blanket));
        match self {
            Self::Approve { objects, seen, keep, .. } => approve(id, record, objects, *seen, *keep)?,
            Self::Suspend { release: None, .. } if record.suspension.is_some() && !has_only_blanket => {}
            Self::Suspend { release, reason } => {
                record.suspension =
                    Some(Suspension { reason: reason.clone(), since: Utc::now(), by_name: release.is_some() })
            }
            Self::Resume { release: None } if has_only_blanket => {
                record.suspension = None;
                if record.rollout.state == RolloutState::Running {
                    record.restart_rollout();
                }
            }
            Self::Resume { release: None } if blanket.is_some() => {}
            Self::Resume { .. } => resume(record),
            Self::Rollback { revision, .. } => {
                let kept = some_of(
                    &record.revisions.iter().rev().map(|revision| revision.number).collect::<Vec<_>>(),
                );
                let revision = match revision {
                    _ if record.removal.is_some() => return Err(format!("{id} is being uninstalled")),
                    Some(number) => record
                        .revision(*number)
                        .ok_or(format!("{id} has no revision {number}; it has {kept}")),
                    None => record.last_good().ok_or(format!(
                        "{id} has no earlier revision that was deployed; see `moorline history {id}`"
                    )),
                };
                worker.roll_back(revision?.number, None);
                return Ok(());
            }
            Self::Uninstall { keep, approve, .. } => {
                record.removal = Some(Removal::Asked { keep: *keep, approved: *approve, itemised: false });
                retry_failed_hooks(record);
                // The person has seen the list, which is all that these were waiting for.
                record.holds.retain(|_, hold| {
                    hold.is_step() && !hold.reason.is_wholesale() && !hold.reason.holds_write()
                });
            }
        }
        worker.state.record = edited;
        Ok(())
    }
}

fn resume(record: &mut Record) {
    record.suspension = None;
    retry_failed_hooks(record);
    if matches!(record.removal, Some(Removal::Asked { .. })) {
        record.call_off_removal();
    }
    // Dropping the pin would bring back the revision that was rolled back, whatever git says by now.
    if let Some(pin) = &mut record.pin {
        pin.lifted = true;
    }
    if record.rollout.state != RolloutState::Done {
        record.restart_rollout();
    }
}

/// If the new try fails too, its `sync-failed` hooks run again.
fn retry_failed_hooks(record: &mut Record) {
    let hooks = &mut record.hooks;
    let had_failed = !std::mem::take(&mut hooks.failed).is_empty();
    if hooks.finished.remove(&HookPhase::SyncFailed) || had_failed {
        hooks.done.retain(|(phase, _)| *phase != HookPhase::SyncFailed);
        hooks.run = hooks.run.wrapping_add(1);
    }
}

fn approve(
    id: &ReleaseId,
    record: &mut Record,
    objects: &[Place],
    seen: Digest,
    keep: bool,
) -> Result<(), String> {
    if holds_digest(&record.holds) != seen {
        return Err(format!("what {id} holds has changed since it was listed; run the command again"));
    }
    for (place, hold) in
        record.holds.iter_mut().filter(|(place, _)| objects.is_empty() || objects.contains(place))
    {
        match &hold.reason {
            reason if keep && reason.holds_write() && objects.is_empty() => {}
            reason if keep && reason.holds_write() => {
                return Err(format!("{place} waits to be written, not deleted, so --keep does not apply"));
            }
            reason => {
                if *reason == HoldReason::Undeclared {
                    record.rollout.since = Utc::now();
                }
                if let (HoldReason::AwaitsReleases { releases }, false) = (reason, keep) {
                    record.not_awaited.extend(releases.iter().cloned());
                }
                hold.approval = Some(if keep { Approval::Keep } else { Approval::Proceed });
            }
        }
    }
    Ok(())
}

impl Session {
    /// Stops the passes under way on the releases concerned, and stores the request's effect. Gives those releases.
    /// The caller then begins a round. In a preview the effect stays in memory.
    pub async fn take(&self, request: &Request, preview: bool) -> Result<Vec<ReleaseName>, Error> {
        // A release that has never got as far as a write is known from its status alone.
        for name in self.board.release_names() {
            self.slots
                .lock()
                .entry(name)
                .or_insert_with_key(|name| Slot::new(&self.name, name, Default::default()));
        }
        let all = self.slots.lock().clone();
        let concerned: Vec<_> =
            all.iter().filter(|(name, _)| request.release().is_none_or(|named| named == *name)).collect();
        let mut blanket = self.repository.lock().await.record.suspension.clone();
        match request {
            Request::Suspend { release: None, reason } => {
                // A second one keeps the time of the first, by which the releases that it has suspended are told.
                let since = blanket.map_or_else(Utc::now, |first| first.since);
                blanket = Some(Suspension { reason: reason.clone(), since, by_name: false });
                self.suspend_newcomers(blanket.clone(), preview).await?
            }
            Request::Uninstall { release: Some(release), keep: false, .. } => {
                let depends = |slot: &&Arc<Slot>| {
                    let shared = slot.shared.lock();
                    shared.depends_on.contains(release) && !shared.neighbour.inventory.is_empty()
                };
                let dependants: Vec<_> =
                    all.iter().filter(|(_, slot)| depends(slot)).map(|(name, _)| name).collect();
                if !dependants.is_empty() {
                    return Err(Error::Declined(format!(
                        "{} is not uninstalled while {} depends on it; uninstall that first, or pass --keep",
                        self.id(release),
                        some_of(&dependants)
                    )));
                }
            }
            _ => {}
        }
        let edit = |index: usize| {
            self.edit(concerned[index].0, concerned[index].1, request, blanket.as_ref(), preview)
        };
        let edited = super::concurrently(concerned.len(), concerned.len().max(1), edit).await;
        let edited: Vec<_> = edited.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
        // Last, so that a request which is cut short and made again still ends only the blanket suspension.
        if matches!(request, Request::Resume { release: None }) {
            self.suspend_newcomers(None, preview).await?;
        }
        match request.release() {
            Some(release) if edited.is_empty() => Err(Error::NoSuchRelease(self.id(release))),
            _ => Ok(edited),
        }
    }

    async fn edit(
        &self,
        name: &ReleaseName,
        slot: &Slot,
        request: &Request,
        blanket: Option<&Suspension>,
        preview: bool,
    ) -> Result<Option<ReleaseName>, Error> {
        // A pass that starts in between has a token of its own, and must be stopped too.
        let mut turn = std::pin::pin!(slot.worker.lock());
        let mut worker = loop {
            slot.halt.lock().cancel();
            if let Ok(worker) = tokio::time::timeout(Duration::from_millis(100), &mut turn).await {
                break worker;
            }
        };
        if worker.state_in_doubt {
            worker.state = match self.store.load_release(name).await {
                // It writes nothing as it is, and its pass says why. The other releases take the request.
                Err(state::Error::Damaged(_)) if request.release().is_none() => {
                    return Ok(Some(name.clone()));
                }
                loaded => loaded?,
            };
            worker.state_in_doubt = false;
        }
        if !worker.state.exists() && !matches!(request, Request::Suspend { .. }) {
            return Ok(None);
        }
        request.edit(&self.id(name), &mut worker, blanket).map_err(Error::Declined)?;
        (worker.findings, worker.fights) = Default::default();
        if !preview {
            let saved = self.store.save(name, &mut worker.state).await;
            worker.state_in_doubt = saved.is_err();
            saved?;
        }
        Ok(Some(name.clone()))
    }

    async fn suspend_newcomers(&self, suspension: Option<Suspension>, preview: bool) -> Result<(), Error> {
        let mut repository = self.repository.lock().await;
        repository.record.suspension = suspension;
        if preview { Ok(()) } else { Ok(self.save_repository(&mut repository).await?) }
    }
}
