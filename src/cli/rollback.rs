//! `moorline rollback`

use super::{Error, Global, request::Requester};
use crate::plan::{Request, Severity, rollback_targets};

const EXAMPLES: &str = "\
Examples:
  moorline rollback shop
  moorline rollback shop 7 --dry-run    Show the steps
  moorline rollback shop@canary         One cluster of a fleet";

/// Restore a stored revision, and pin the release there until `resume`. Runs no hooks, and needs no git
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// NAME, NAME@CLUSTER or REPOSITORY/NAME
    release: String,
    /// A number from `history` [default: the last good one before that in force]
    revision: Option<u32>,
    /// Show what would be done, as `diff` does, and write nothing
    #[arg(long, env = "MOORLINE_DRY_RUN", value_parser = clap::builder::BoolishValueParser::new())]
    dry_run: bool,
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        let requester = Requester::open(global)?;
        let selection = requester.release(&self.release).await?;
        let named = &selection.named;
        // The request names the revision, so that carrying it out twice goes back only once.
        let targets = match (self.revision, selection.units.keys().next()) {
            (Some(revision), Some(only)) if selection.units.len() == 1 => vec![(only.name.clone(), revision)],
            _ => {
                let mut choices = Vec::new();
                for (unit, described) in &selection.units {
                    let described = match described {
                        Some(described) => described.clone(),
                        None => requester.describe(unit, 0).await?,
                    };
                    choices.push(described.rollback_choice(unit.name.clone()));
                }
                rollback_targets(named, &choices, self.revision).map_err(Error::usage)?
            }
        };
        let requests = targets
            .into_iter()
            .map(|(release, revision)| Request::Rollback { release, revision: Some(revision) });
        let request = Request::each(&named.name, requests.collect());
        if self.dry_run {
            return requester.print_preview(&named.repository, &request).await;
        }
        requester.submit(std::slice::from_ref(&named.repository), &request).await
    }
}
