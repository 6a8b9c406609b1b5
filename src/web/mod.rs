//! The daemon's HTTP server: health, metrics, webhooks and the dashboard.

mod connections;
mod dashboard;
mod routes;
mod webhook;

use std::{io, net::SocketAddr, sync::Arc};

use tokio::net::TcpListener;

use self::dashboard::Access;
use crate::{config::Secret, daemon::Daemon};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}; pass another address with --listen")]
    Listen { address: SocketAddr, cause: io::Error },
}

pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    access: Access,
}

impl Server {
    /// Binding comes before the daemon starts, so that a port in use fails before anything is written.
    pub async fn bind(address: SocketAddr, dashboard_token: Option<Secret>) -> Result<Self, Error> {
        let listener = TcpListener::bind(address).await.map_err(|cause| Error::Listen { address, cause })?;
        let access = Access::new(address, dashboard_token);
        if matches!(access, Access::Closed) {
            tracing::info!("the dashboard is closed: beyond loopback it needs MOORLINE_DASHBOARD_TOKEN");
        }
        Ok(Self { address: listener.local_addr().unwrap_or(address), listener, access })
    }

    /// The bound address, with the port that the system chose if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until the daemon is told to stop.
    pub async fn serve(self, daemon: Arc<Daemon>) {
        let routes = routes::all(&daemon, self.access);
        daemon.options.stop.run_until_cancelled(connections::serve(self.listener, routes)).await;
    }
}
