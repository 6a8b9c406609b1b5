//! `moorline approve`

use super::{
    Error, Global,
    request::{Confirmation, Requester},
};
use crate::{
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

/// Let held steps go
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
        let (release, described) = requester.release(&self.release).await?;
        let Description { holds, seen, .. } = match described {
            Some(described) => described,
            None => requester.describe_all_holds(&release).await?,
        };
        let objects: Vec<_> =
            self.objects.iter().map(|typed| pick(&holds, typed)).collect::<Result<_, _>>()?;
        if holds.is_empty() {
            let json = Report { kind: Kind::Deploy, outcomes: &[], errors: &[] }.json();
            return requester.print(&[Answer {
                severity: Severity::Done,
                text: format!("Nothing is held in {release}."),
                json,
            }]);
        }
        if !self.yes {
            let chosen: Vec<_> = holds
                .iter()
                .filter(|hold| objects.is_empty() || objects.contains(&hold.object_ref))
                .collect();
            let step = |hold: &&DescribedHold| {
                Step::new(
                    Action::Hold(hold.reason.clone()),
                    hold.object_ref.clone(),
                    hold.api_version.clone(),
                )
            };
            let listed =
                Outcome { steps: chosen.iter().map(step).collect(), ..Outcome::new(release.clone(), None) };
            let writes = chosen.iter().filter(|hold| hold.reason.holds_write()).count();
            let question = match (self.keep, chosen.len() - writes, writes) {
                (true, ..) => "Leave these in the cluster as they are?".to_owned(),
                (false, _, 0) => "Delete these?".to_owned(),
                (false, 0, _) => "Apply these?".to_owned(),
                (false, deletes, writes) => format!("Delete {deletes} of these, and apply {writes}?"),
            };
            let listed = Report { kind: Kind::Preview, outcomes: &[listed], errors: &[] };
            if let Confirmation::No(severity) = requester.confirm(listed.into(), &question)? {
                return Ok(severity);
            }
        }
        let request = Request::Approve { release: release.name, objects, seen, keep: self.keep };
        requester.submit(&[release.repository], &request).await
    }
}

/// Takes an object as reports print it, and also without its namespace, or with its group.
fn pick(holds: &[DescribedHold], typed: &str) -> Result<ObjectRef, Error> {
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
        [only] => Ok(only.clone()),
        [] if all.is_empty() => Err(Error::usage(format!("{typed} is not held; nothing in this release is"))),
        [] => Err(Error::usage(format!("{typed} is not held; what is held is {}", some_of(&all)))),
        _ => Err(Error::usage(format!(
            "{typed} could be {}; write it as Kind.group/namespace/name",
            some_of(&matching)
        ))),
    }
}
