//! What people ask of a release by hand. Each request edits its record; a pass then acts on that.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{
    Approval, Gate, Health, HeldRevision, HoldReason, Memory, ObjectRef, Outcome, Published, Record, Removal,
    RolloutState, Severity, SignedRequest, Suspension, some_of,
};
use crate::{
    config::{ReleaseId, UnitName, Username},
    manifest::{Digest, Hasher, HookPhase},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// No objects means all that `seen` stands for.
    Approve {
        release: UnitName,
        objects: Vec<ObjectRef>,
        seen: Digest,
        keep: bool,
    },
    /// No release means all of the repository's, here and below.
    Suspend {
        release: Option<UnitName>,
        reason: Option<String>,
    },
    Resume {
        release: Option<UnitName>,
    },
    Rollback {
        release: UnitName,
        revision: Option<u32>,
    },
    Uninstall {
        release: Option<UnitName>,
        keep: bool,
        approve: bool,
    },
    /// Has sources fetched and ranges resolved again.
    Refresh {
        release: Option<UnitName>,
    },
    /// For the units of a fleet, where each needs a request of its own.
    Each {
        release: UnitName,
        requests: Vec<Request>,
    },
}

/// Stands for the steps that a person was shown, so that an approval covers those and no others.
pub fn approval_digest(record: &Record) -> Digest {
    let mut hasher = Hasher::default();
    if let Some(HeldRevision { revision, scope, .. }) = record.awaits_approval() {
        hasher.add_json(&(revision.content, &revision.target, scope));
    }
    for (object_ref, hold) in &record.holds {
        hasher.add_json(&(object_ref, hold.subject));
    }
    hasher.finish()
}

impl Request {
    /// One request for the units of `release`. That of a release without `clusters` stays as it is.
    pub fn each(release: &UnitName, requests: Vec<Self>) -> Self {
        match <[Self; 1]>::try_from(requests) {
            Ok([only]) => only,
            Err(requests) => Self::Each { release: release.clone(), requests },
        }
    }

    pub fn release(&self) -> Option<&UnitName> {
        match self {
            Self::Approve { release, .. } | Self::Rollback { release, .. } | Self::Each { release, .. } => {
                Some(release)
            }
            Self::Suspend { release, .. }
            | Self::Resume { release }
            | Self::Uninstall { release, .. }
            | Self::Refresh { release } => release.as_ref(),
        }
    }

    /// What it asks of this unit, if anything.
    pub fn for_unit(&self, unit: &UnitName) -> Option<&Self> {
        match self {
            Self::Each { requests, .. } => requests.iter().find(|it| it.release() == Some(unit)),
            // These are about one record, and the bare name may be that of a unit too.
            Self::Approve { release, .. } | Self::Rollback { release, .. } => {
                (release == unit).then_some(self)
            }
            _ => self.release().is_none_or(|name| name.covers(unit)).then_some(self),
        }
    }

    /// A suspension or a pin makes `sync` exit 1, but is just what these asked for.
    pub fn severity(&self, outcome: &Outcome) -> Severity {
        match self.for_unit(&outcome.release.name).unwrap_or(self) {
            Self::Suspend { .. } => Severity::Done,
            // What follows the approval is another sync's work, or another stage's.
            Self::Approve { .. } if matches!(outcome.gate, Some(Gate::Approved | Gate::Stage(_))) => {
                outcome.severity_if(true)
            }
            Self::Rollback { .. } => outcome.severity_if(
                !outcome.rolling
                    && !outcome.holds_write()
                    && matches!(outcome.health, Health::Ready | Health::NotChecked),
            ),
            Self::Resume { .. } if outcome.revision.is_none() => outcome.severity_if(true),
            _ => outcome.severity(),
        }
    }

    /// The repository's suspension once this request is stored. `current` is the one that it has.
    pub fn blanket_suspension(
        &self,
        current: Option<&Suspension>,
        by: Option<&Username>,
        now: DateTime<Utc>,
    ) -> Option<Suspension> {
        match self {
            // A second one keeps the time of the first, by which the releases that it has suspended are told.
            Self::Suspend { release: None, reason } => {
                let since = current.map_or(now, |first| first.since);
                Some(Suspension {
                    reason: reason.clone(),
                    since,
                    by_name: false,
                    of_fleet: false,
                    by: by.cloned(),
                })
            }
            Self::Resume { release: None } => None,
            _ => current.cloned(),
        }
    }

    /// Refuses to uninstall a release that another of its repository depends on.
    pub fn check_dependants(&self, id: &ReleaseId, releases: &[Published]) -> Result<(), String> {
        let Self::Uninstall { keep: false, .. } = self else { return Ok(()) };
        let (release, cluster) = (id.name.release(), id.name.cluster());
        let depends = |other: &&Published| {
            let is_affected =
                other.sibling.inventory.keys().any(|it| cluster.is_none() || it.cluster == cluster);
            other.depends_on.contains(&release) && is_affected
        };
        let dependants: Vec<_> = releases.iter().filter(depends).map(|other| &other.sibling.name).collect();
        if dependants.is_empty() {
            return Ok(());
        }
        Err(format!(
            "{id} is not uninstalled while {} depends on it; uninstall that first, or pass --keep",
            some_of(&dependants)
        ))
    }

    /// Makes the request's change to one release. On an error nothing has changed.
    ///
    /// `blanket` is the repository's suspension from `suspend --all`. `by` is the user, if one is signed in.
    pub fn edit(
        &self,
        id: &ReleaseId,
        record: &mut Record,
        memory: &mut Memory,
        blanket: Option<&Suspension>,
        by: Option<&Username>,
        now: DateTime<Utc>,
    ) -> Result<(), String> {
        let has_only_blanket =
            record.suspension.as_ref().zip(blanket).is_some_and(|(own, it)| own.is_part_of(it));
        match self {
            Self::Approve { objects, seen, keep, .. } => {
                let approval = if *keep { Approval::Keep } else { Approval::Proceed };
                *record = approve(id, record.clone(), objects, *seen, approval, by, now)?;
            }
            Self::Suspend { release: None, .. } if record.suspension.is_some() && !has_only_blanket => {}
            Self::Suspend { release, reason } => {
                let of_fleet = release.as_ref().is_some_and(|name| *name != id.name);
                record.suspension = Some(Suspension {
                    reason: reason.clone(),
                    since: now,
                    by_name: release.is_some(),
                    of_fleet,
                    by: by.cloned(),
                });
            }
            Self::Resume { release: None } if has_only_blanket => end_blanket_suspension(record, now),
            Self::Resume { release: None } if blanket.is_some() => {}
            Self::Resume { .. } => resume(record, now),
            Self::Refresh { .. } | Self::Each { .. } => {}
            Self::Rollback { revision, .. } => {
                let revision = rollback_revision(id, record, *revision)?;
                memory.roll_back(record, revision, None, now);
                record.pin.iter_mut().for_each(|pin| pin.by = by.cloned());
            }
            Self::Uninstall { keep, approve, .. } => {
                record.removal = Some(Removal::Asked { keep: *keep, approved: *approve, itemised: false });
                retry_failed_hooks(record);
                // The person has seen the list, which is all that these were waiting for.
                record.holds.retain(|_, hold| {
                    hold.is_step() && !hold.reason.is_blanket() && !hold.reason.holds_write()
                });
            }
        }
        if let Some(signed) = by.and_then(|by| SignedRequest::new(self, by, now)) {
            record.note_request(signed);
        }
        memory.forget_comparisons();
        Ok(())
    }
}

fn rollback_revision(id: &ReleaseId, record: &Record, asked: Option<u32>) -> Result<u32, String> {
    if record.removal.is_some() {
        return Err(format!("{id} is being uninstalled"));
    }
    let revision = match asked {
        Some(number) => record.revision(number).ok_or_else(|| {
            let kept: Vec<_> = record.revisions.iter().rev().map(|revision| revision.number).collect();
            format!("{id} has no revision {number}; it has {}", some_of(&kept))
        }),
        None => record.last_good().ok_or_else(|| {
            format!("{id} has no earlier revision that was deployed; see `moorline history {id}`")
        }),
    };
    Ok(revision?.number)
}

fn end_blanket_suspension(record: &mut Record, now: DateTime<Utc>) {
    record.suspension = None;
    if record.rollout.state == RolloutState::Running {
        record.restart_rollout(now);
    }
}

fn resume(record: &mut Record, now: DateTime<Utc>) {
    record.suspension = None;
    retry_failed_hooks(record);
    if matches!(record.removal, Some(Removal::Asked { .. })) {
        record.call_off_removal(now);
    }
    // Dropping the pin would bring back the revision that was rolled back, whatever git says by now.
    if let Some(pin) = &mut record.pin {
        pin.lifted = true;
    }
    if record.rollout.state != RolloutState::Done {
        record.restart_rollout(now);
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

/// No `objects` means all that are held.
fn approve(
    id: &ReleaseId,
    mut record: Record,
    objects: &[ObjectRef],
    seen: Digest,
    approval: Approval,
    by: Option<&Username>,
    now: DateTime<Utc>,
) -> Result<Record, String> {
    if approval_digest(&record) != seen {
        return Err(format!("what {id} holds has changed since it was listed; run the command again"));
    }
    let covers_revision = objects.is_empty() && approval == Approval::Proceed;
    if let Some(held) = record.held_revision.as_mut().filter(|held| covers_revision && !held.is_approved) {
        (held.is_approved, held.revision.by) = (true, by.cloned());
    }
    let chosen =
        record.holds.iter_mut().filter(|(object_ref, _)| objects.is_empty() || objects.contains(object_ref));
    for (object_ref, hold) in chosen {
        match (&hold.reason, approval) {
            (reason, Approval::Keep) if reason.holds_write() && objects.is_empty() => continue,
            (reason, Approval::Keep) if reason.holds_write() => {
                return Err(format!(
                    "{object_ref} waits to be written, not deleted, so --keep does not apply"
                ));
            }
            (HoldReason::AwaitsReleases { releases, .. }, Approval::Proceed) => {
                record.not_awaited.extend(releases.iter().cloned());
            }
            // The time for its rollout starts now.
            (reason, _) if reason.holds_write() => record.rollout.since = now,
            _ => {}
        }
        hold.approval = Some(approval);
    }
    Ok(record)
}
