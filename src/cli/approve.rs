//! `moorline approve`

use serde_json::json;

use super::{
    Error, Global,
    answers::{self, Confirmation},
    names::Selection,
    request::Requester,
    server::Server,
};
use crate::{
    control::ApprovalChoice,
    plan::{RequestKind, Severity},
    report::{self, Kind, Report},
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
        if let Some(server) = Server::of(global)? {
            let route = server.release_route(&self.release, RequestKind::Approve).await?;
            let options = json!({"objects": self.objects, "keep": self.keep});
            return server.confirm_and_submit(&route, options, self.yes).await;
        }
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
        let Some(choice) =
            ApprovalChoice::new(&named, held, &self.objects, self.keep).map_err(Error::Usage)?
        else {
            return answers::print(global, &[report::nothing_held(&named)]);
        };
        if !self.yes {
            let steps = match choice.has_revision() {
                true => requester.preview(&named.repository, &choice.request).await?,
                false => Report { kind: Kind::Preview, outcomes: &choice.listed(), errors: &[] }.into(),
            };
            if let Confirmation::No(severity) = answers::confirm(global, steps, &choice.question())? {
                return Ok(severity);
            }
        }
        requester.submit(&[named.repository], &choice.request).await
    }
}
