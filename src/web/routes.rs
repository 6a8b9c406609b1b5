//! The daemon's HTTP routes.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::{get, post},
};

use super::{
    dashboard::{self, Access},
    webhook,
};
use crate::daemon::Daemon;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn all(daemon: &Arc<Daemon>, access: Access) -> Router {
    open_routes().with_state(daemon.clone()).merge(dashboard::routes(daemon.clone(), access))
}

/// These need no token on any address: they show no object, and a webhook has its own signature or token.
fn open_routes() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/webhook/{repository}", post(webhook::receive))
}

/// Only an unreachable state cluster makes a replica unready. Standing by, or a failing source or release,
/// does not.
async fn readiness(State(daemon): State<Arc<Daemon>>) -> impl IntoResponse {
    match daemon.connectivity.cluster_outage() {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(outage) => (StatusCode::SERVICE_UNAVAILABLE, format!("{}; see the log\n", outage.message)),
    }
}

async fn metrics(State(daemon): State<Arc<Daemon>>) -> impl IntoResponse {
    let page = daemon.metrics_page();
    page.map(|page| ([(header::CONTENT_TYPE, OPEN_METRICS)], page)).or(Err(StatusCode::INTERNAL_SERVER_ERROR))
}
