//! `moorline rollback`

use super::{Error, Global, request::Requester};
use crate::plan::{Request, Severity};

/// Restore a stored revision, and pin the release there until `resume`. Runs no hooks, and needs no git
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  moorline rollback shop\n  moorline rollback shop 7")]
pub struct Args {
    /// NAME, or REPOSITORY/NAME
    release: String,
    /// A number from `history` [default: the last good one before that in force]
    revision: Option<u32>,
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        let requester = Requester::open(global)?;
        let (release, described) = requester.release(&self.release).await?;
        // The request names the revision, so that carrying it out twice goes back only once.
        let revision = match (self.revision, described) {
            (Some(revision), _) => Some(revision),
            (None, Some(described)) => described.last_good,
            (None, None) => requester.describe(&release, 0).await?.last_good,
        };
        let Some(revision) = revision else {
            let hint = format!("name one from `moorline history {release}`");
            return Err(Error::usage(format!("{release} has no earlier revision that was deployed; {hint}")));
        };
        requester
            .submit(
                &[release.repository],
                &Request::Rollback { release: release.name, revision: Some(revision) },
            )
            .await
    }
}
