//! `moorline suspend` and `moorline resume`

use serde_json::json;

use super::{Error, Global, request::Requester, server::Server};
use crate::{
    config::UnitName,
    plan::{Request, RequestKind, Severity},
};

/// Stop every automatic write, drift repair included. Returns once that is in force
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  moorline suspend shop --reason 'Incident 42'\n  moorline suspend --all")]
pub struct Suspend {
    #[command(flatten)]
    scope: Scope,
    /// Why; `status` shows it
    #[arg(long, env = "MOORLINE_REASON", value_name = "TEXT")]
    reason: Option<String>,
}

/// Lift a suspension and a rollback's pin. `diff` shows beforehand what that will do
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  moorline resume shop\n  moorline resume --all")]
pub struct Resume {
    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Scope {
    /// NAME, or REPOSITORY/NAME
    release: Option<String>,
    /// Every release of every repository
    #[arg(long)]
    all: bool,
}

impl Suspend {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        if let Some(server) = Server::of(global)? {
            let route = server.route(self.scope.release.as_deref(), RequestKind::Suspend).await?;
            return server.submit(&route, &json!({"reason": self.reason})).await;
        }
        self.scope.submit(global, |release| Request::Suspend { release, reason: self.reason }).await
    }
}

impl Resume {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        if let Some(server) = Server::of(global)? {
            let route = server.route(self.scope.release.as_deref(), RequestKind::Resume).await?;
            return server.submit(&route, &json!({})).await;
        }
        if self.scope.all {
            let requester = Requester::open(global)?;
            let repositories = requester.repositories_to_resume().await?;
            return requester.submit(&repositories, &Request::Resume { release: None }).await;
        }
        self.scope.submit(global, |release| Request::Resume { release }).await
    }
}

impl Scope {
    async fn submit(
        self,
        global: &Global,
        request: impl FnOnce(Option<UnitName>) -> Request,
    ) -> Result<Severity, Error> {
        let requester = Requester::open(global)?;
        match &self.release {
            Some(typed) => {
                let release = requester.release(typed).await?.named;
                requester.submit(&[release.repository], &request(Some(release.name))).await
            }
            None => requester.submit(&requester.repositories().await?, &request(None)).await,
        }
    }
}
