//! A read-only page, and the JSON behind it.

mod access;
mod assets;
mod list;
mod preview;
mod release;
mod status_cache;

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

use self::{access::Access, preview::Previews, status_cache::StatusCache};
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
    access: Access,
    status_cache: StatusCache,
    pub(super) previews: Previews,
}

impl Dashboard {
    pub fn new(engine: &sync::Settings, listen: SocketAddr, token: Option<Secret>) -> Self {
        let access = Access::new(listen, token);
        if matches!(access, Access::Closed) {
            tracing::info!("the dashboard is closed: beyond loopback it needs MOORLINE_DASHBOARD_TOKEN");
        }
        Self { access, status_cache: StatusCache::default(), previews: Previews::new(engine) }
    }

    pub fn reconfigure(&self, config: &Config) {
        self.previews.reconfigure(config);
    }
}

pub(super) fn routes(daemon: &Arc<Daemon>) -> Router {
    Router::new()
        .route("/api/v1/releases", get(list::serve))
        .route("/api/v1/releases/{repository}/{name}", get(release::serve))
        .route("/api/v1/releases/{repository}/{name}/diff", get(preview::serve))
        .route("/api/{*unknown}", get(async || ApiError::new(StatusCode::NOT_FOUND, UNKNOWN_ROUTE)))
        .with_state(daemon.clone())
        .merge(assets::routes())
        .route_layer(middleware::from_fn_with_state(daemon.clone(), check_access))
}

async fn check_access(State(daemon): State<Arc<Daemon>>, request: Request, next: Next) -> Response {
    let mut response = match daemon.dashboard.access.check(request.uri().path(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

/// Why a request gets no data, in the form that the commands give their errors.
struct ApiError {
    status: StatusCode,
    message: String,
}

impl ApiError {
    fn new(status: StatusCode, message: impl fmt::Display) -> Self {
        Self { status, message: message.to_string() }
    }

    fn unavailable(cause: impl fmt::Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(header::WWW_AUTHENTICATE, r#"Basic realm="moorline", charset="UTF-8""#)]);
        (self.status, challenge, Json(json!({"errors": [{"message": self.message}]}))).into_response()
    }
}
