//! The plan for what a release wants. Preview and deploy both take their steps from here.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    Action, Approval, Cause, Claim, Entry, FieldChange, Finding, Hold, HoldReason, Holds, Inventory,
    Neighbours, Place, Preparation, Standing, Step, Unverified, Wanted, cure::Cures, finding::Existing,
};
use crate::config::ReleaseName;
use crate::manifest::{Digest, Hasher, HookPhase, Live, ObjectId, Origin, Owner, PruneMarker};

pub struct Policy<'a> {
    pub owner: &'a Owner,
    pub claim: &'a Claim,
    pub inventory: &'a Inventory,
    pub neighbours: &'a Neighbours,
    pub holds: &'a Holds,
    pub approves_all: bool,
    /// Objects with the labels of another repository's release, whose stored state does not list them.
    pub abandoned: &'a BTreeSet<Place>,
    pub has_chart: bool,
    /// The repository has lost its last `moorline.yaml`, and nobody has agreed to that yet.
    pub undeclared: bool,
    pub prunes_first: bool,
    /// Only in a preview: a deploy would have waited for them.
    pub awaits_dependencies: bool,
    /// Git no longer says this, and it is only being kept up. What has moved on since is let go.
    pub superseded: bool,
    /// Whether drift on this object is put right, or only reported.
    pub repairs: &'a (dyn Fn(&Place) -> bool + Sync),
    /// The phases in which this hook has yet to run.
    pub due: &'a (dyn Fn(&Wanted) -> Vec<HookPhase> + Sync),
}

#[derive(Debug, Default)]
pub struct Plan {
    /// The release's own namespace, where it is missing. It is never labelled and never pruned.
    pub namespace: Option<Step>,
    pub writes: Vec<Write>,
    pub held: Vec<(Step, Hold)>,
    /// The writes wait with a held Secret, since a chart may have made their values from its values.
    pub waits_with: Option<Place>,
    /// Objects found to match, with the entry that saves asking again.
    pub matched: Vec<(Place, Entry)>,
    /// Objects that another release has taken over.
    pub ceded: Vec<Place>,
    pub drift: Vec<Drift>,
    /// If there are any, the release writes nothing.
    pub rejections: Vec<Rejection>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Write {
    pub step: Step,
    pub wanted: Wanted,
    pub preparation: Preparation,
    /// The UID of the object that a replacement deletes, or that must finish terminating.
    pub displaces: Option<Digest>,
    /// Whose labels the object had when this was planned.
    pub planned_owner: Option<Owner>,
}

impl Write {
    /// Whether another repository has taken the object since.
    pub fn is_foreign(&self, live: &Live, ours: &Owner) -> bool {
        let owner = live.owner();
        owner != self.planned_owner && owner.is_some_and(|owner| !owner.shares_repository_with(ours))
    }
}

/// Drift that is reported and left as it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    #[serde(flatten)]
    pub place: Place,
    /// Empty if the object was deleted.
    #[serde(default)]
    pub fields: Vec<FieldChange>,
}

impl std::fmt::Display for Drift {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.fields.as_slice() {
            [] => write!(f, "{} was deleted", self.place),
            fields => write!(f, "{} was changed: {}", self.place, super::hold::some_of(fields)),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub place: Place,
    pub origin: Origin,
    pub message: String,
    /// The same object may be accepted later.
    pub passing: bool,
}

/// `findings` holds the objects that may have changed, and the hooks that are due.
pub fn plan(policy: &Policy, findings: &[(Wanted, Finding)]) -> Plan {
    let cures = Cures::new(policy, findings);
    let mut plan = Plan::default();
    for (wanted, finding) in findings {
        if let Err(message) = plan.decide(policy, &cures, wanted, finding) {
            let passing = finding.refusal.as_ref().is_some_and(|refusal| refusal.is_passing());
            let (place, origin) = (wanted.place.clone(), wanted.object.origin.clone());
            plan.rejections.push(Rejection { place, origin, message, passing });
        }
    }
    let namespace = &*policy.claim.target.namespace;
    let missing = findings.iter().any(|(wanted, finding)| {
        wanted.place.id.namespace.as_deref() == Some(namespace)
            && finding.refusal.as_ref().is_some_and(|refusal| refusal.is_missing_namespace())
    });
    if missing && !plan.writes.is_empty() && !cures.is_declared(namespace) {
        plan.namespace = Some(Step::new(
            Action::Create,
            policy.claim.target.place(ObjectId::of_namespace(namespace)),
            "v1".into(),
        ));
    }
    let secret = plan.held.iter().find(|(_, hold)| matches!(hold.reason, HoldReason::SecretValues { .. }));
    let has_more = plan.writes.iter().any(|write| write.step.cause == Cause::Commit);
    plan.waits_with = secret.filter(|_| policy.has_chart && has_more).map(|(step, _)| step.place.clone());
    plan
}

impl Plan {
    /// Whether a hold, a hook or an earlier wave may keep some of the writes from being tried.
    pub fn may_stop_short(&self, claim: &Claim) -> bool {
        let first_wave = claim.objects.iter().map(|object| object.markers.wave).min();
        let is_behind_something = |write: &Write| match write.step.action {
            Action::Hook(phase) => phase != HookPhase::PostSync,
            _ => Some(write.wanted.object.markers.wave) > first_wave,
        };
        self.waits_with.is_some() || self.writes.iter().any(is_behind_something)
    }

    fn decide(
        &mut self,
        policy: &Policy,
        cures: &Cures,
        wanted: &Wanted,
        finding: &Finding,
    ) -> Result<(), String> {
        let Wanted { object, place } = wanted;
        let existing = finding.existing.as_ref();
        let action = match take_over(policy, place, existing) {
            Err(_) if policy.superseded => {
                self.ceded.push(place.clone());
                return Ok(());
            }
            other => other?,
        };
        self.warnings.extend(finding.warnings.iter().map(|warning| format!("{}: {warning}", object.origin)));
        let standing = policy.inventory.get(place).map(|entry| entry.standing);
        let drifted = standing.and_then(|standing| standing.digest()) == Some(object.digest);
        let mut step = Step {
            origin: Some(object.origin.clone()),
            before: finding.before.clone(),
            after: finding.after.clone(),
            restarts: finding.restarts,
            ..Step::new(action, place.clone(), object.api_version.clone())
        };
        if object.markers.hook.is_none() {
            if let Some(Existing { fingerprint, .. }) = existing.filter(|_| finding.equal) {
                let standing = match standing {
                    Some(failed @ Standing::Failed { .. }) if drifted => failed,
                    _ => Standing::Applied { digest: object.digest, fingerprint: *fingerprint },
                };
                self.matched.push((place.clone(), Entry::new(object, standing)));
                return Ok(());
            }
            if drifted && step.action == Action::Create && wanted.removes_itself() {
                return Ok(());
            }
            let fields = if step.action == Action::Create { Vec::new() } else { finding.changes.clone() };
            if drifted && !(policy.repairs)(place) {
                self.drift.push(Drift { place: place.clone(), fields });
                return Ok(());
            }
            if drifted {
                (step.cause, step.drifted) = (Cause::Drift, fields);
            } else if step.action == Action::Update {
                step.drifted = fields.into_iter().filter(|field| field.manager.is_some()).collect();
            }
        }
        // With its labels and no inventory entry, it is left from stored state that was lost or forgotten.
        let adopts = step.action == Action::Adopt || (step.action == Action::Update && standing.is_none());
        verify(&mut step, cures, wanted, finding)?;
        if let Some(hold) = hold(policy, wanted, finding, &step, adopts) {
            self.held.push((Step { action: Action::Hold(hold.reason.clone()), ..step }, hold));
            return Ok(());
        }
        if let Some(tool) = existing.and_then(|existing| existing.previous_tool).filter(|_| adopts) {
            self.warnings.push(format!(
                "{tool} may still manage {place}; stop it from doing so, or it may undo or delete it"
            ));
        }
        let displaces =
            existing.filter(|old| old.terminating || step.action == Action::Replace).map(|old| old.uid);
        let planned_owner = existing.and_then(|live| live.owner.clone());
        let write = Write {
            step,
            wanted: wanted.clone(),
            preparation: finding.preparation.clone(),
            displaces,
            planned_owner,
        };
        match object.markers.hook {
            None => self.writes.push(write),
            Some(_) => self.writes.extend((policy.due)(wanted).into_iter().map(|phase| Write {
                step: Step { action: Action::Hook(phase), ..write.step.clone() },
                ..write.clone()
            })),
        }
        Ok(())
    }
}

/// What writing the object amounts to, given who has it now; or why it is not ours to write.
fn take_over(policy: &Policy, place: &Place, existing: Option<&Existing>) -> Result<Action, String> {
    let ours = &policy.owner.release.name;
    let labelled = existing.and_then(|existing| existing.owner.as_ref());
    let holder = match labelled {
        Some(owner) if owner.shares_repository_with(policy.owner) => Some(&owner.release.name),
        Some(_) if policy.abandoned.contains(place) => None,
        Some(Owner { instance, release }) => {
            return Err(format!(
                "it belongs to release {release} (state namespace {instance}); \
                 remove it there first, with `moorline.dev/prune: never` to leave it in place"
            ));
        }
        None => None,
    };
    let listed = policy.inventory.get(place).is_some_and(|entry| entry.standing != Standing::Leaving);
    let holds_on = |holder: &&ReleaseName| {
        *holder == ours || policy.neighbours.wanting(place).any(|other| other.name == **holder)
    };
    let rival = policy.neighbours.wanting(place).find(|other| match holder.filter(holds_on) {
        Some(holder) => *holder == other.name,
        // Whoever had it first keeps it; between newcomers the first by name does.
        None => policy.superseded || (other.owns(place), ours) > (listed, &other.name),
    });
    if let Some(rival) = rival {
        let name = &rival.name;
        return Err(match &rival.claim {
            Some(claim) if claim.wants(place) => {
                format!("release {name} declares it too, and has it; remove it from one of them")
            }
            _ => format!(
                "release {name} has it, and gives nothing up while it is suspended, pinned, skipped, broken or \
                 left out of an override; resume or mend that one first"
            ),
        });
    }
    Ok(match (existing, holder) {
        (None | Some(Existing { terminating: true, .. }), _) => Action::Create,
        (_, Some(holder)) if holder == ours => Action::Update,
        (_, Some(holder)) if policy.superseded => return Err(format!("release {holder} has taken it over")),
        (_, Some(holder)) => Action::Move { from: holder.clone() },
        (_, None) => Action::Adopt,
    })
}

/// Turns the server's answer into a go, a replacement, a try-later or a rejection.
fn verify(step: &mut Step, cures: &Cures, wanted: &Wanted, finding: &Finding) -> Result<(), String> {
    if finding.existing.as_ref().is_some_and(|existing| existing.terminating) {
        step.unverified = Some(Unverified::Terminating);
    } else if let Some(why) = &finding.unserved {
        step.unverified = Some(cures.for_unserved(wanted, why).ok_or(why)?);
    } else if finding.recreatable && may_be_replaced(wanted, finding) {
        step.action = Action::Replace;
    } else if let Some(refusal) = &finding.refusal {
        let way_out = if holds_data(wanted, finding) {
            "; as it holds data, write the field in git as the cluster has it, or list it under drift.ignore"
        } else {
            "; to delete it and create it again, annotate it with `moorline.dev/replace: \"true\"`"
        };
        let rejected = || format!("{refusal}{}", if finding.recreatable { way_out } else { "" });
        step.unverified = Some(cures.for_refusal(wanted, finding, refusal).ok_or_else(rejected)?);
    }
    Ok(())
}

/// The live object has the marker of the form before, which is all that a rollback can go by.
fn may_be_replaced(Wanted { object, .. }: &Wanted, finding: &Finding) -> bool {
    let is_marked = object.markers.replace || finding.existing.as_ref().is_some_and(|live| live.replaceable);
    is_marked || object.kind.is_job() || object.markers.hook.is_some()
}

fn holds_data(wanted: &Wanted, finding: &Finding) -> bool {
    super::disposal::holds_data(&wanted.object.kind) || finding.owns_claims
}

fn hold(policy: &Policy, wanted: &Wanted, finding: &Finding, step: &Step, adopts: bool) -> Option<Hold> {
    let (object, existing) = (&wanted.object, finding.existing.as_ref());
    let former_owner =
        existing.and_then(|live| live.owner.as_ref()).filter(|_| policy.abandoned.contains(&wanted.place));
    let reason = if policy.undeclared {
        HoldReason::Undeclared
    } else if !finding.ciphertext_keys.is_empty() {
        HoldReason::Ciphertext { keys: finding.ciphertext_keys.clone() }
    } else if adopts && !finding.overwritten_keys.is_empty() && step.cause == Cause::Commit {
        HoldReason::SecretValues { keys: finding.overwritten_keys.clone() }
    } else if step.action == Action::Replace
        && holds_data(wanted, finding)
        && object.markers.prune != PruneMarker::Always
    {
        HoldReason::Replacement
    } else if adopts && !finding.variables.is_empty() && step.cause == Cause::Commit {
        HoldReason::Variables { names: finding.variables.clone() }
    } else {
        HoldReason::Abandoned { release: former_owner?.release.clone() }
    };
    let subject = match existing.filter(|_| step.action == Action::Replace) {
        Some(deleted) => Hasher::default().add(object.digest).add(deleted.uid).finish(),
        None => object.digest,
    };
    let hold =
        Hold { api_version: object.api_version.clone(), reason, subject: Some(subject), approval: None };
    let approved = Hold { approval: Some(Approval::Proceed), ..hold.clone() };
    (!policy.approves_all && policy.holds.get(&wanted.place) != Some(&approved)).then_some(hold)
}
