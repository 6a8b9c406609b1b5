//! A read-only page, and the JSON behind it.

mod assets;
mod guard;
mod listing;
mod preview;
mod published;
mod release;

use std::{fmt, net::SocketAddr, sync::Arc};

use axum::{
    Json, Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use http::{HeaderName, HeaderValue, StatusCode, header};
use serde_json::json;

use self::{guard::Guard, preview::Previews, published::Published};
use super::Daemon;
use crate::{
    config::{Config, Secret},
    sync,
};

/// Trusted Types make the browser itself refuse any string as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

const UNKNOWN_ROUTE: &str =
    "there is no such route; try /api/v1/releases or /api/v1/releases/REPOSITORY/NAME";

pub struct Dashboard {
    guard: Guard,
    published: Published,
    pub(super) previews: Previews,
}

impl Dashboard {
    pub fn new(engine: &sync::Settings, listen: SocketAddr, token: Option<Secret>) -> Self {
        let guard = Guard::new(listen, token);
        if matches!(guard, Guard::Closed) {
            tracing::info!("the dashboard is closed: beyond loopback it needs MOORLINE_DASHBOARD_TOKEN");
        }
        Self { guard, published: Published::default(), previews: Previews::new(engine) }
    }

    pub fn reconfigure(&self, config: &Config) {
        self.previews.reconfigure(config);
    }
}

pub(super) fn routes(daemon: &Arc<Daemon>) -> Router {
    Router::new()
        .route("/api/v1/releases", get(listing::serve))
        .route("/api/v1/releases/{repository}/{name}", get(release::serve))
        .route("/api/v1/releases/{repository}/{name}/diff", get(preview::serve))
        .route("/api/{*unknown}", get(async || Refusal::new(StatusCode::NOT_FOUND, UNKNOWN_ROUTE)))
        .with_state(daemon.clone())
        .merge(assets::routes())
        .route_layer(middleware::from_fn_with_state(daemon.clone(), protect))
}

async fn protect(State(daemon): State<Arc<Daemon>>, request: Request, next: Next) -> Response {
    let mut response = match daemon.dashboard.guard.admit(request.uri().path(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

/// Why a request gets no data, in the form that the commands give their errors.
struct Refusal {
    status: StatusCode,
    message: String,
}

impl Refusal {
    fn new(status: StatusCode, message: impl fmt::Display) -> Self {
        Self { status, message: message.to_string() }
    }

    fn unavailable(cause: impl fmt::Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, r#"Basic realm="moorline", charset="UTF-8""#)]);
        (self.status, challenge, Json(json!({"errors": [{"message": self.message}]}))).into_response()
    }
}
