//! `moorline approve`

use super::{
    Error, Global,
    lookup::StepList,
    names::Selection,
    request::{Confirmation, Requester},
};
use crate::{
    config::ReleaseId,
    control::{DescribedHold, Description},
    plan::{Action, ObjectRef, Outcome, Request, Severity, Step, some_of},
    report::{Kind, Report},
    status::Answer,
};

const EXAMPLES: &str = "\
Examples:
  moorline approve shop                                    List what is held, and ask
  moorline approve shop PersistentVolumeClaim/old --yes    Just this one
  moorline approve shop --keep                             Leave the objects in the cluster";

/// Let held steps, or a held revision, go
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// NAME, or REPOSITORY/NAME
    release: String,
    /// Kind/name or Kind/namespace/name [default: all that are held]
    #[arg(value_name = "OBJECT")]
    objects: Vec<String>,
    /// Do not delete the objects; they stay in the cluster, unlabelled
    #[arg(long)]
    keep: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        let requester = Requester::open(global)?;
        let Selection { named, units } = requester.release(&self.release).await?;
        let mut held = Vec::new();
        for (unit, described) in units {
            let described = match described {
                Some(described) => described,
                None => requester.describe_all_holds(&unit).await?,
            };
            held.push((unit, described));
        }
        let all: Vec<_> = held.iter().flat_map(|(_, described)| &described.holds).collect();
        let objects: Vec<_> = self.objects.iter().map(|typed| pick(&all, typed)).collect::<Result<_, _>>()?;
        let objects = objects.concat();
        for (_, described) in &mut held {
            described.holds.retain(|hold| objects.is_empty() || objects.contains(&hold.object_ref));
            described.holds_revision &= objects.is_empty() && !self.keep;
        }
        held.retain(|(_, described)| described.holds_revision || !described.holds.is_empty());
        if held.is_empty() {
            let json = Report { kind: Kind::Deploy, outcomes: &[], errors: &[] }.json();
            let text = format!("Nothing is held in {named}.");
            return requester.print(&[Answer { severity: Severity::Done, text, json }]);
        }

        let approval = |(unit, described): &(ReleaseId, Description)| {
            let own = described.holds.iter().map(|hold| &hold.object_ref).filter(|it| objects.contains(it));
            let (release, seen) = (unit.name.clone(), described.seen);
            Request::Approve { release, objects: own.cloned().collect(), seen, keep: self.keep }
        };
        let request = Request::each(&named.name, held.iter().map(approval).collect());
        if !self.yes {
            let (steps, question) = if held.iter().any(|(_, described)| described.holds_revision) {
                (requester.preview(&named.repository, &request).await?, "Deploy this revision?".to_owned())
            } else {
                (listed(&held), self.question(&held))
            };
            if let Confirmation::No(severity) = requester.confirm(steps, &question)? {
                return Ok(severity);
            }
        }
        requester.submit(&[named.repository], &request).await
    }

    fn question(&self, held: &[(ReleaseId, Description)]) -> String {
        let holds = held.iter().flat_map(|(_, described)| &described.holds);
        let writes = holds.clone().filter(|hold| hold.reason.holds_write()).count();
        match (self.keep, holds.count() - writes, writes) {
            (true, ..) => "Leave these in the cluster as they are?".to_owned(),
            (false, _, 0) => "Delete these?".to_owned(),
            (false, 0, _) => "Apply these?".to_owned(),
            (false, deletes, writes) => format!("Delete {deletes} of these, and apply {writes}?"),
        }
    }
}

fn listed(held: &[(ReleaseId, Description)]) -> StepList {
    let step = |hold: &DescribedHold| {
        Step::new(Action::Hold(hold.reason.clone()), hold.object_ref.clone(), hold.api_version.clone())
    };
    let outcome = |(unit, described): &(ReleaseId, Description)| Outcome {
        steps: described.holds.iter().map(step).collect(),
        ..Outcome::new(unit.clone(), None)
    };
    let outcomes: Vec<_> = held.iter().map(outcome).collect();
    Report { kind: Kind::Preview, outcomes: &outcomes, errors: &[] }.into()
}

/// Takes an object as reports print it, and also without its namespace, or with its group.
/// Without a cluster, it stands for that object on each cluster of a fleet.
fn pick(holds: &[&DescribedHold], typed: &str) -> Result<Vec<ObjectRef>, Error> {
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
        [] if all.is_empty() => Err(Error::usage(format!("{typed} is not held; nothing in this release is"))),
        [] => Err(Error::usage(format!("{typed} is not held; what is held is {}", some_of(&all)))),
        _ => Err(Error::usage(format!(
            "{typed} could be {}; write it as Kind.group/namespace/name",
            some_of(&matching)
        ))),
    }
}
