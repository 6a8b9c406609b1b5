//! The daemon's HTTP routes.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware,
    response::{IntoResponse, Response},
    routing::{get, post},
};

use super::{
    auth::{self, Authenticator, SharedAccess},
    dashboard, webhook,
};
use crate::daemon::Daemon;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Trusted Types make the browser itself refuse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const BROWSER_HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub fn all(daemon: &Arc<Daemon>, shared: SharedAccess) -> Router {
    let authenticator = Arc::new(Authenticator::new(daemon.clone(), shared));
    let for_browsers = dashboard::routes(daemon.clone(), &authenticator)
        .merge(auth::routes(authenticator))
        .route_layer(middleware::from_fn(auth::refuse_other_sites))
        .layer(middleware::map_response(add_browser_headers));
    open_routes().with_state(daemon.clone()).merge(for_browsers)
}

async fn add_browser_headers(mut response: Response) -> Response {
    for (name, value) in BROWSER_HEADERS {
        response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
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
