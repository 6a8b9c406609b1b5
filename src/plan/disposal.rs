//! What becomes of objects that a release no longer wants. Every delete is decided here.

use std::{collections::BTreeSet, fmt};

use super::{
    Action, Approval, Claim, Doubts, Entry, Hold, HoldReason, Holds, Inventory, Neighbours, Place, Shown,
    Stage, Standing, Step, Unrendered, hold::SAMPLE, some_of,
};
use crate::{
    config::{ReleaseId, ReleaseName},
    manifest::{Digest, GroupKind, Live, ObjectId, Origin, Owner, PruneMarker},
};

/// An inventory entry that is no longer wanted, with what was just read about it.
pub struct Stale {
    pub place: Place,
    pub entry: Entry,
    pub live: Option<Live>,
    /// The volume claims that it owns. `None` if they cannot be listed.
    pub claims: Option<Vec<String>>,
    /// What lives in a Namespace, or is defined by a CRD.
    pub contents: Contents,
    /// The release wants this very object under another name for the same cluster.
    pub aliased: bool,
    /// It came from a chart's `crds/`, from which Helm never deletes.
    pub from_crds_folder: bool,
}

#[derive(Default)]
pub struct Contents {
    pub objects: Vec<(ObjectId, Option<Owner>, PruneMarker)>,
    pub incomplete: bool,
}

pub struct PrunePolicy<'a> {
    pub owner: &'a Owner,
    /// What this release wants.
    pub claim: &'a Claim,
    pub neighbours: &'a Neighbours,
    pub inventory: &'a Inventory,
    pub served: &'a (dyn Fn(&GroupKind) -> bool + Sync),
    pub holds: &'a Holds,
    pub approves_all: bool,
    pub keeps_all: bool,
    pub cause: PruneCause,
    /// What Helm would keep is kept.
    pub has_chart: bool,
    /// A reason to hold every delete of this pass.
    pub wholesale: Option<HoldReason>,
    /// Other releases' stale objects are taken as deleted, as they will be by the time of a real prune.
    pub preview: bool,
}

/// Why objects are stale.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PruneCause {
    /// The revision in force does not have them.
    Revision,
    ReleaseLeftGit,
    Uninstall {
        approved: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Disposal {
    /// It is gone, or is no longer this release's.
    Forget,
    Wait(StaleWait),
    Keep,
    /// A chart's hook stays in the release, though it is no longer rendered.
    RetainHook,
    /// A chart's hook outlives its release. Unlike what is kept, it does not protect its Namespace.
    LeaveHook,
    /// A hook that is left from an earlier run gets the labels of the release that has taken it up.
    Bequeath(ReleaseName),
    Hold(Hold),
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StaleWait {
    HandOver(ReleaseName),
    Unknown(String),
    /// As `Unknown`, but an approval of this release's deletes ends the wait.
    NeverRendered {
        releases: Vec<ReleaseName>,
        approve: ReleaseId,
    },
    /// A release that is new in git, and may be this one under another name, is not Ready.
    Successor(ReleaseName),
}

impl fmt::Display for StaleWait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::HandOver(heir) => {
                write!(f, "it stays until release {heir} has applied its object of that name")
            }
            Self::Successor(name) => write!(
                f,
                "it stays until the new release {name}, which may replace it, is Ready; `prune: first` or \
                 `moorline uninstall` does not wait"
            ),
            Self::NeverRendered { releases, approve } => write!(
                f,
                "deletes wait while it is unknown what release {} wants, as it has never rendered; mend it, or let \
     them go with `moorline approve {approve}`",
                some_of(releases)
            ),
            Self::Unknown(broken) => write!(f, "deletes wait while it is unknown what {broken} wants"),
        }
    }
}

/// More than 10 objects, and more than half of the repository's.
pub fn is_mass_delete(stale: usize, total: usize) -> bool {
    stale > 10 && stale * 2 > total
}

pub fn holds_data(kind: &GroupKind) -> bool {
    Stage::of(kind) == Stage::Containers
        || matches!(kind.pair(), ("", "PersistentVolume" | "PersistentVolumeClaim"))
}

/// For an object of a chart. A folder of that name under `templates/` is nothing special to Helm.
pub fn is_from_crds_folder(origin: &Origin) -> bool {
    let mut folders = origin.file.rsplit('/').skip(1);
    folders.clone().any(|folder| folder == "crds") && folders.all(|folder| folder != "templates")
}

/// What is assumed where claims cannot be listed.
pub fn may_own_claims(kind: &GroupKind) -> bool {
    !kind.is_built_in() || kind.pair() == ("apps", "StatefulSet")
}

/// One disposal for each of `stale`, in the same order.
pub fn dispose(policy: &PrunePolicy, stale: &[Stale]) -> Vec<Disposal> {
    let mut disposals: Vec<_> = stale.iter().map(|stale| stale.judge(policy, None)).collect();
    // An approved delete that is still under way needs no Secret; one that is held or kept may.
    let data_stays = stale.iter().zip(&disposals).find(|(stale, disposal)| {
        let kept_by_approval =
            policy.holds.get(&stale.place).is_some_and(|hold| hold.approval == Some(Approval::Keep));
        stale.data_reason().is_some() && (matches!(disposal, Disposal::Hold(_)) || kept_by_approval)
    });
    if let Some((held, _)) = data_stays {
        let reason = HoldReason::SecretOfHeld { object: held.place.to_string() };
        for (stale, disposal) in
            stale.iter().zip(&mut disposals).filter(|(stale, _)| stale.place.id.kind.is_secret())
        {
            *disposal = stale.judge(policy, Some(&reason));
        }
    }
    let going: BTreeSet<&Place> = stale
        .iter()
        .zip(&disposals)
        .filter(|(_, disposal)| **disposal == Disposal::Delete)
        .map(|(stale, _)| &stale.place)
        .collect();
    for (stale, disposal) in stale.iter().zip(&mut disposals) {
        if Stage::of(&stale.place.id.kind) == Stage::Containers
            && matches!(disposal, Disposal::Delete | Disposal::Hold(_))
        {
            *disposal = stale.judge_container(policy, &going, disposal);
        }
    }
    disposals
}

/// Why a delete waits for a release that does not render. `is_still_awaiting` if it was offered for approval, and not approved.
fn unknown(policy: &PrunePolicy, is_still_awaiting: bool) -> Option<StaleWait> {
    match &policy.neighbours.never_rendered {
        Unrendered::Approved(releases) if is_still_awaiting => Some(StaleWait::NeverRendered {
            releases: releases.clone(),
            approve: policy.owner.release.clone(),
        }),
        _ => policy.neighbours.unknown_to(&policy.owner.release),
    }
}

impl Stale {
    fn marker(&self) -> PruneMarker {
        match (self.entry.prune, self.live.as_ref().map(Live::prune_marker).unwrap_or_default()) {
            (PruneMarker::Never, _) | (_, PruneMarker::Never) => PruneMarker::Never,
            (PruneMarker::Unset, PruneMarker::Unset) if self.from_crds_folder => PruneMarker::Never,
            (_, PruneMarker::Confirm) => PruneMarker::Confirm,
            (PruneMarker::Unset, live) => live,
            (written, _) => written,
        }
    }

    fn hold(&self, reason: HoldReason) -> Disposal {
        let subject = self.live.as_ref().map(|live| Digest::of(live.uid()));
        Disposal::Hold(Hold { api_version: self.entry.api_version.clone(), reason, subject, approval: None })
    }

    fn judge(&self, policy: &PrunePolicy, accompanies: Option<&HoldReason>) -> Disposal {
        let ours = |live: &&Live| live.owner().as_ref() == Some(policy.owner) && !self.aliased;
        let Some(live) = self.live.as_ref().filter(ours) else { return Disposal::Forget };
        let doubts = Doubts { served: policy.served, aliases: !policy.preview };
        if let Some(heir) = policy.neighbours.heir(&self.place, &doubts) {
            let is_taken_up = heir.inventory.get(&self.place).is_some_and(|it| it.standing == Standing::Hook);
            return match self.entry.standing {
                Standing::Hook | Standing::KeptHook if is_taken_up => Disposal::Bequeath(heir.name.clone()),
                _ => Disposal::Wait(StaleWait::HandOver(heir.name.clone())),
            };
        }
        if live.is_terminating() {
            return Disposal::Delete;
        }
        let earlier = policy.holds.get(&self.place).filter(|hold| !hold.reason.holds_write());
        let (is_other_object, approval) = match earlier {
            Some(hold) if hold.subject == Some(Digest::of(live.uid())) => (false, hold.approval),
            // A hold may lack a UID if the object could not be read. Only keeping it is safe then.
            Some(hold) => (true, hold.approval.filter(|it| *it == Approval::Keep && hold.subject.is_none())),
            None => (false, None),
        };
        if approval == Some(Approval::Keep) {
            return Disposal::Keep;
        }
        let helm_hook = live.helm_hook().filter(|_| policy.has_chart && self.entry.standing.is_hook());
        if helm_hook.is_some() && policy.cause == PruneCause::Revision && !policy.keeps_all {
            return Disposal::RetainHook;
        }
        let is_still_awaiting =
            earlier.is_some_and(|hold| !hold.is_step()) && (is_other_object || approval.is_none());
        if let Some(why) = unknown(policy, is_still_awaiting) {
            return Disposal::Wait(why);
        }
        // To end the wait for another release is not to approve what else may hold the delete.
        let earlier = earlier.filter(|hold| hold.is_step());
        if policy.keeps_all || self.marker() == PruneMarker::Never {
            return Disposal::Keep;
        }
        let is_approved = match earlier {
            Some(_) => approval == Some(Approval::Proceed),
            // A delete hook is made after the uninstall was approved, so no hold names it.
            None => policy.cause == PruneCause::Uninstall { approved: true } && self.entry.standing.is_hook(),
        };
        if policy.approves_all || is_approved {
            return Disposal::Delete;
        }
        if let Some(events) = helm_hook.filter(|_| self.marker() != PruneMarker::Always) {
            return self.judge_helm_hook(policy, events);
        }
        // Once held, a delete stays held, though the change that explained it has passed.
        let earlier = earlier.map(|hold| hold.reason.clone());
        let (wholesale, particular) = match earlier {
            Some(HoldReason::InUse { .. }) | None => (None, None),
            Some(reason) if reason.is_wholesale() => (Some(reason), None),
            reason => (None, reason),
        };
        let asks = (self.marker() == PruneMarker::Confirm).then_some(HoldReason::Confirm);
        let particular = self.data_reason().or(asks).or(accompanies.cloned()).or(particular);
        let particular = particular.filter(|_| self.marker() != PruneMarker::Always);
        let spent_hook = self.entry.standing == Standing::Hook && self.place.id.kind.runs_to_completion();
        let wholesale = wholesale.or(policy.wholesale.clone()).filter(|_| !spent_hook);
        particular.or(wholesale).map_or(Disposal::Delete, |reason| self.hold(reason))
    }

    /// Helm leaves a release's hooks behind. One that may hold a password waits for a person, unless one has asked.
    fn judge_helm_hook(&self, policy: &PrunePolicy, events: &str) -> Disposal {
        let served_the_release = events.contains("install") || events.contains("upgrade");
        match policy.cause {
            PruneCause::ReleaseLeftGit if served_the_release && !self.place.id.kind.runs_to_completion() => {
                self.hold(HoldReason::HelmHook)
            }
            _ => Disposal::LeaveHook,
        }
    }

    fn data_reason(&self) -> Option<HoldReason> {
        let kind = &self.place.id.kind;
        match &self.claims {
            _ if Stage::of(kind) == Stage::Containers => Some(self.contents_reason(&BTreeSet::new())),
            _ if holds_data(kind) => Some(HoldReason::Volume),
            Some(claims) => (!claims.is_empty()).then(|| HoldReason::OwnsClaims { claims: claims.clone() }),
            None => may_own_claims(kind).then_some(HoldReason::MayOwnClaims),
        }
    }

    fn inside(&self, id: &ObjectId) -> Place {
        Place { cluster: self.place.cluster.clone(), id: id.clone() }
    }

    fn contents_reason(&self, going: &BTreeSet<&Place>) -> HoldReason {
        let staying =
            || self.contents.objects.iter().map(|(id, ..)| id).filter(|id| !going.contains(&self.inside(id)));
        let (count, complete) = (staying().count(), !self.contents.incomplete);
        let sample = staying().take(SAMPLE).map(ToString::to_string).collect();
        if self.place.id.kind.is_namespace() {
            HoldReason::Namespace { count, sample, complete }
        } else {
            HoldReason::Definition { count, sample, complete }
        }
    }

    fn judge_container(&self, policy: &PrunePolicy, going: &BTreeSet<&Place>, so_far: &Disposal) -> Disposal {
        let by = self.users(policy, going);
        match so_far {
            _ if self.live.as_ref().is_some_and(Live::is_terminating) => so_far.clone(),
            _ if !by.is_empty() => self.hold(HoldReason::InUse { by }),
            Disposal::Hold(hold) if !hold.reason.is_wholesale() => self.hold(self.contents_reason(going)),
            other => other.clone(),
        }
    }

    /// What a release wants or keeps in this Namespace, or of this CRD's kind.
    fn users(&self, policy: &PrunePolicy, going: &BTreeSet<&Place>) -> Vec<String> {
        let mut users = BTreeSet::new();
        let name = &*self.place.id.name;
        let is_namespace = self.place.id.kind.is_namespace();
        if is_namespace && self.place.cluster.is_none() && name == &*policy.owner.instance {
            users.insert("moorline's own state".to_owned());
        }
        let spec = self.live.as_ref().map(|live| &live.0["spec"]);
        let defined = spec.and_then(|spec| Some((spec["group"].as_str()?, spec["names"]["kind"].as_str()?)));
        let own = std::iter::once((&policy.owner.release.name, policy.claim));
        let others = policy
            .neighbours
            .others
            .iter()
            .flat_map(|other| other.claim.iter().map(|claim| (&other.name, claim)));
        for (release, claim) in
            own.chain(others).filter(|(_, claim)| claim.target.cluster == self.place.cluster)
        {
            for object in claim.objects.iter() {
                // One that names no namespace may be cluster-scoped; if not, it shows in an inventory.
                let in_namespace = is_namespace && object.namespace.as_deref() == Some(name);
                if in_namespace || defined == Some(object.kind.pair()) {
                    users.insert(format!("{}/{} of release {release}", object.kind.kind, object.name));
                }
            }
        }
        let contains = |place: &&Place| {
            let in_namespace = is_namespace && place.id.namespace.as_deref() == Some(name);
            place.cluster == self.place.cluster && (in_namespace || defined == Some(place.id.kind.pair()))
        };
        let own = policy.inventory.keys().filter(contains).filter(|place| policy.claim.wants(place));
        let others = policy.neighbours.others.iter().flat_map(|other| {
            other
                .inventory
                .keys()
                .filter(contains)
                .filter(|place| other.wants(place))
                .map(|place| (&other.name, place))
        });
        for (release, Place { id, .. }) in own.map(|place| (&policy.owner.release.name, place)).chain(others)
        {
            users.insert(format!("{}/{} of release {release}", id.kind.kind, id.name));
        }
        for (id, owner, marker) in &self.contents.objects {
            let place = self.inside(id);
            let pruned_elsewhere = |owner: &Owner| {
                policy.preview
                    && owner != policy.owner
                    && owner.shares_repository_with(policy.owner)
                    && policy.neighbours.wanting(&place).next().is_none()
                    && !policy
                        .neighbours
                        .others
                        .iter()
                        .any(|other| other.name == owner.release.name && other.keeps_all)
            };
            let short = format!("{}/{}", id.kind.kind, id.name);
            let is_kept_hook =
                policy.inventory.get(&place).is_some_and(|it| it.standing == Standing::KeptHook);
            match owner {
                _ if *marker == PruneMarker::Never => users.insert(format!("{short}, which is kept")),
                Some(owner) if going.contains(&place) || is_kept_hook || pruned_elsewhere(owner) => false,
                Some(owner) if owner.shares_repository_with(policy.owner) => {
                    users.insert(format!("{short} of release {}", owner.release.name))
                }
                Some(owner) => users.insert(format!("{short} of release {}", owner.release)),
                None => false,
            };
        }
        users.into_iter().take(4 * SAMPLE).collect()
    }

    /// The step that people see, if the disposal is one.
    pub fn step(&self, disposal: &Disposal) -> Option<Step> {
        let action = match disposal {
            Disposal::Forget | Disposal::Wait(_) | Disposal::Bequeath(_) | Disposal::RetainHook => {
                return None;
            }
            Disposal::Keep | Disposal::LeaveHook => Action::Keep,
            Disposal::Hold(hold) => Action::Hold(hold.reason.clone()),
            Disposal::Delete => Action::Delete,
        };
        let live = self.live.as_ref().map(|live| &live.0).filter(|_| action != Action::Keep);
        let (before, _) = Shown::pair(&self.place.id.kind, self.entry.decrypted, live, None);
        Some(Step { before, ..Step::new(action, self.place.clone(), self.entry.api_version.clone()) })
    }
}
