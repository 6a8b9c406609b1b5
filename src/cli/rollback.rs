//! `moorline rollback`

use serde_json::json;

use super::{Error, Global, request::Requester, server::Server};
use crate::{
    control,
    plan::{Request, RequestKind, Severity},
};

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
        if let Some(server) = Server::of(global)? {
            let route = server.release_route(&self.release, RequestKind::Rollback).await?;
            return server.submit(&route, &json!({"revision": self.revision, "dryRun": self.dry_run})).await;
        }
        let requester = Requester::open(global)?;
        let selection = requester.release(&self.release).await?;
        let named = &selection.named;

        let request = match (self.revision, selection.units.keys().next()) {
            (Some(revision), Some(only)) if selection.units.len() == 1 => {
                Request::Rollback { release: only.name.clone(), revision: Some(revision) }
            }
            _ => {
                let mut units = Vec::new();
                for (unit, described) in &selection.units {
                    let described = match described {
                        Some(described) => described.clone(),
                        None => requester.describe(unit, 0).await?,
                    };
                    units.push((unit.clone(), described));
                }
                control::rollback_request(named, units, self.revision).map_err(Error::Usage)?
            }
        };
        if self.dry_run {
            return requester.print_preview(&named.repository, &request).await;
        }
        requester.submit(std::slice::from_ref(&named.repository), &request).await
    }
}
