//! `moorline refresh`

use serde_json::json;

use super::{Error, Global, request::Requester, server::Server};
use crate::plan::{Request, RequestKind, Severity};

/// Have the daemon fetch, and resolve version ranges again, now. Waits for the result
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  moorline refresh\n  moorline refresh shop")]
pub struct Args {
    /// NAME, or REPOSITORY/NAME [default: every release of every repository]
    release: Option<String>,
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        if let Some(server) = Server::of(global)? {
            let route = server.route(self.release.as_deref(), RequestKind::Refresh).await?;
            return server.submit(&route, &json!({})).await;
        }
        let requester = Requester::open(global)?;
        match &self.release {
            Some(typed) => {
                let named = requester.release(typed).await?.named;
                requester.submit(&[named.repository], &Request::Refresh { release: Some(named.name) }).await
            }
            None => {
                requester.submit(&requester.repositories().await?, &Request::Refresh { release: None }).await
            }
        }
    }
}
