//! The daemon's HTTP routes.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
    routing::{get, post},
};
use tokio::net::TcpListener;

use super::{Daemon, dashboard, server, webhook};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(daemon: &Arc<Daemon>, listener: TcpListener) {
    server::serve(listener, open_routes().with_state(daemon.clone()).merge(dashboard::routes(daemon))).await
}

/// These need no token on any address: they show no object, and a webhook carries its own proof.
fn open_routes() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .route("/webhook/{repository}", post(webhook::receive))
}

/// A replica that stands by is ready, and so is one whose git server or releases fail.
async fn readiness(State(daemon): State<Arc<Daemon>>) -> impl IntoResponse {
    match daemon.connectivity.cluster_outage() {
        None => (StatusCode::OK, "ok\n".to_owned()),
        Some(outage) => (StatusCode::SERVICE_UNAVAILABLE, format!("{}; see the log\n", outage.message)),
    }
}

async fn metrics(State(daemon): State<Arc<Daemon>>) -> impl IntoResponse {
    let page = daemon.reporter.metrics.page(&daemon);
    page.map(|page| ([(header::CONTENT_TYPE, OPEN_METRICS)], page)).or(Err(StatusCode::INTERNAL_SERVER_ERROR))
}
