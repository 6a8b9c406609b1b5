//! From what a person chose to the request for it, for `approve` and `rollback`.

use super::{DescribedHold, Description};
use crate::{
    config::ReleaseId,
    plan::{Action, ObjectRef, Outcome, Request, Step, rollback_targets, some_of},
};

/// An approval that has yet to be confirmed.
pub struct ApprovalChoice {
    pub request: Request,
    /// The units that it concerns, each with only the holds that it covers.
    pub held: Vec<(ReleaseId, Description)>,
    keep: bool,
}

impl ApprovalChoice {
    /// No `typed` objects means all that are held. `None` if nothing is.
    pub fn new(
        named: &ReleaseId,
        mut held: Vec<(ReleaseId, Description)>,
        typed: &[String],
        keep: bool,
    ) -> Result<Option<Self>, String> {
        let all: Vec<_> = held.iter().flat_map(|(_, described)| &described.holds).collect();
        let objects = typed.iter().map(|typed| pick(&all, typed)).collect::<Result<Vec<_>, _>>()?.concat();
        for (_, described) in &mut held {
            described.holds.retain(|hold| objects.is_empty() || objects.contains(&hold.object_ref));
            described.holds_revision &= objects.is_empty() && !keep;
        }
        held.retain(|(_, described)| described.holds_revision || !described.holds.is_empty());
        let approval = |(unit, described): &(ReleaseId, Description)| {
            let own = described.holds.iter().map(|hold| &hold.object_ref).filter(|it| objects.contains(it));
            let (release, seen) = (unit.name.clone(), described.seen);
            Request::Approve { release, objects: own.cloned().collect(), seen, keep }
        };
        let request = Request::each(&named.name, held.iter().map(approval).collect());
        Ok((!held.is_empty()).then_some(Self { request, held, keep }))
    }

    pub fn has_revision(&self) -> bool {
        self.held.iter().any(|(_, described)| described.holds_revision)
    }

    pub fn question(&self) -> String {
        let holds = self.held.iter().flat_map(|(_, described)| &described.holds);
        let writes = holds.clone().filter(|hold| hold.reason.holds_write()).count();
        match (self.keep, holds.count() - writes, writes) {
            _ if self.has_revision() => "Deploy this revision?".to_owned(),
            (true, ..) => "Leave these in the cluster as they are?".to_owned(),
            (false, _, 0) => "Delete these?".to_owned(),
            (false, 0, _) => "Apply these?".to_owned(),
            (false, deletes, writes) => format!("Delete {deletes} of these, and apply {writes}?"),
        }
    }

    /// The holds as steps, each with its reason.
    pub fn listed(&self) -> Vec<Outcome> {
        let step = |hold: &DescribedHold| {
            Step::new(Action::Hold(hold.reason.clone()), hold.object_ref.clone(), hold.api_version.clone())
        };
        let outcome = |(unit, described): &(ReleaseId, Description)| Outcome {
            steps: described.holds.iter().map(step).collect(),
            ..Outcome::new(unit.clone(), None)
        };
        self.held.iter().map(outcome).collect()
    }
}

/// The request names each unit's revision, so that carrying it out twice goes back only once.
pub fn rollback_request(
    named: &ReleaseId,
    units: Vec<(ReleaseId, Description)>,
    revision: Option<u32>,
) -> Result<Request, String> {
    let choices: Vec<_> =
        units.into_iter().map(|(unit, described)| described.rollback_choice(unit.name)).collect();
    let targets = rollback_targets(named, &choices, revision)?;
    let request = |(release, revision)| Request::Rollback { release, revision: Some(revision) };
    Ok(Request::each(&named.name, targets.into_iter().map(request).collect()))
}

/// Takes an object as reports print it, and also without its namespace, or with its group.
/// Without a cluster, it stands for that object on each cluster of a fleet.
fn pick(holds: &[&DescribedHold], typed: &str) -> Result<Vec<ObjectRef>, String> {
    let matches_name = |object_ref: &&ObjectRef| {
        let (kind, rest) = typed.split_once('/').unwrap_or_default();
        let id = &object_ref.id;
        let names = [
            Some(id.name.to_string()),
            id.namespace.as_ref().map(|namespace| format!("{namespace}/{}", id.name)),
        ];
        let rest = object_ref
            .cluster
            .as_ref()
            .and_then(|cluster| rest.strip_suffix(&format!(" on {cluster}")))
            .unwrap_or(rest);
        [&*id.kind.kind, &id.kind.to_string()].iter().any(|own| own.eq_ignore_ascii_case(kind))
            && names.iter().flatten().any(|name| name == rest)
    };
    let all: Vec<_> = holds.iter().map(|hold| &hold.object_ref).collect();
    let matching: Vec<_> = all.iter().copied().filter(matches_name).collect();
    match matching[..] {
        [first, ..] if matching.iter().all(|other| other.id == first.id) => {
            Ok(matching.into_iter().cloned().collect())
        }
        [] if all.is_empty() => Err(format!("{typed} is not held; nothing in this release is")),
        [] => Err(format!("{typed} is not held; what is held is {}", some_of(&all))),
        _ => Err(format!("{typed} could be {}; write it as Kind.group/namespace/name", some_of(&matching))),
    }
}
