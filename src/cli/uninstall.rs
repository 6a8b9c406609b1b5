//! `moorline uninstall`

use clap::ArgGroup;
use serde_json::json;

use super::{
    Error, Global,
    answers::{self, Confirmation},
    request::Requester,
    server::Server,
};
use crate::{
    config::RepositoryName,
    plan::{Request, RequestKind, Severity, some_of},
};

const EXAMPLES: &str = "\
Examples:
  moorline uninstall shop                   List what would be deleted, and ask
  moorline uninstall shop --keep --yes      Stop managing it, and leave it running
  moorline uninstall --repository deploy";

/// Remove a release, or a whole repository. A release that is still in git is left suspended
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("what").required(true))]
pub struct Args {
    /// NAME, or REPOSITORY/NAME
    #[arg(group = "what")]
    release: Option<String>,
    /// Every release of this repository, and its state
    #[arg(long, group = "what", value_name = "NAME")]
    repository: Option<RepositoryName>,
    /// Delete nothing; the objects stay in the cluster, unlabelled
    #[arg(long)]
    keep: bool,
    /// Also delete what holds data, such as Namespaces and volume claims, which would be held
    #[arg(long, conflicts_with = "keep")]
    approve: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        if let Some(server) = Server::of(global)? {
            let route = match &self.repository {
                Some(name) => format!("repositories/{name}/uninstall"),
                None => {
                    server.release_route(&self.release.unwrap_or_default(), RequestKind::Uninstall).await?
                }
            };
            let options = json!({"keep": self.keep, "approve": self.approve});
            return server.confirm_and_submit(&route, options, self.yes).await;
        }
        let requester = Requester::open(global)?;
        let (what, repository, release) = match self.repository {
            Some(name) => {
                let known = requester.repositories().await?;
                if !known.contains(&name) {
                    return Err(Error::usage(format!(
                        "there is no repository {name}, only {}",
                        some_of(&known)
                    )));
                }
                (format!("the repository {name}"), name, None)
            }
            None => {
                let release = requester.release(&self.release.unwrap_or_default()).await?.named;
                (release.to_string(), release.repository, Some(release.name))
            }
        };
        let request = Request::Uninstall { release, keep: self.keep, approve: self.approve };
        if !self.yes {
            let steps = requester.preview(&repository, &request).await?;
            if let Confirmation::No(severity) =
                answers::confirm(global, steps, &format!("Uninstall {what}?"))?
            {
                return Ok(severity);
            }
        }
        requester.submit(&[repository], &request).await
    }
}
