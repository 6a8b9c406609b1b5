//! The daemon's HTTP server: health, metrics, webhooks, sign-in, and the dashboard with its API.

mod auth;
mod connections;
mod dashboard;
mod error;
mod expiring;
mod rights;
mod routes;
mod tls;
mod webhook;

use std::{io, net::SocketAddr, sync::Arc};

use tokio::net::TcpListener;

use self::{auth::SharedAccess, tls::Certificates};
use crate::{
    config::{Access, Secret},
    daemon::Daemon,
};

/// With this in `Accept`, an action answers with the command's text and exit code beside its JSON.
pub const ANSWER_MEDIA_TYPE: &str = "application/vnd.moorline.answer+json";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}; pass another address with --listen")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Tls(#[from] tls::Error),
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    shared: SharedAccess,
    certificates: Certificates,
}

impl Server {
    /// Binding comes before the daemon starts, so that a port in use or a bad certificate fails before
    /// anything is written.
    pub async fn bind(
        address: SocketAddr,
        dashboard_token: Option<Secret>,
        access: Option<&Access>,
    ) -> Result<Self, Error> {
        let certificates = Certificates::default();
        if let Some(files) = access.and_then(|access| access.tls.as_ref()) {
            certificates.acceptor(files)?;
        }
        let listener = TcpListener::bind(address).await.map_err(|cause| Error::Listen { address, cause })?;
        let shared = SharedAccess::new(address, dashboard_token);
        if matches!(shared, SharedAccess::Closed) && access.is_none() {
            tracing::info!("the dashboard is closed: beyond loopback it needs MOORLINE_DASHBOARD_TOKEN");
        }
        Ok(Self { address: listener.local_addr().unwrap_or(address), listener, shared, certificates })
    }

    /// The bound address, with the port that the system chose if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until the daemon is told to stop.
    pub async fn serve(self, daemon: Arc<Daemon>) {
        let routes = routes::all(&daemon, self.shared);
        let tls = || Some(self.certificates.acceptor(daemon.access()?.tls.as_ref()?));
        daemon.options.stop.run_until_cancelled(connections::serve(self.listener, routes, tls)).await;
    }
}
