//! Who is calling: a signed-in user, or someone who may only read.

mod cookies;
mod oidc;
mod origin;
mod page;
mod session_key;
mod shared_token;
mod sign_in;

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use self::{cookies::SESSION, session_key::SessionKey};
pub use self::{origin::refuse_other_sites, shared_token::SharedAccess, sign_in::routes};
use super::{
    error::{ApiError, within},
    expiring::Expiring,
    rights::{REVIEW_DEADLINE, REVIEW_LIFETIME},
};
use crate::{cluster::User, config::Access, daemon::Daemon, manifest::Digest};

/// Anyone can cause a TokenReview, so only a few are under way at a time.
const TOKEN_REVIEWS: usize = 8;
const LONGEST_SESSION: Duration = Duration::from_secs(12 * 3600);

#[derive(Clone)]
pub enum Caller {
    /// On loopback, or with the shared token: it sees everything, and can do nothing.
    Reader,
    User(Arc<User>),
}

/// What the session cookie holds. Nothing is stored, so any replica can read it.
#[derive(Serialize, Deserialize)]
enum Session {
    /// `settings` is a digest of the `oidc` settings. A change of those ends the session.
    Oidc { user: User, settings: Digest },
    /// It is checked again like a bearer token, so the session ends with it.
    Token(String),
}

pub struct Authenticator {
    daemon: Arc<Daemon>,
    shared: SharedAccess,
    session_key: SessionKey,
    provider: oidc::Provider,
    reviewed_tokens: Expiring<Option<Arc<User>>>,
    token_reviews: Semaphore,
}

impl Authenticator {
    pub fn new(daemon: Arc<Daemon>, shared: SharedAccess) -> Self {
        Self {
            session_key: SessionKey::new(daemon.clone()),
            provider: oidc::Provider::new(daemon.services.clone()),
            reviewed_tokens: Expiring::default(),
            token_reviews: Semaphore::new(TOKEN_REVIEWS),
            daemon,
            shared,
        }
    }

    async fn identify(&self, headers: &HeaderMap) -> Result<Caller, ApiError> {
        let Some(access) = self.daemon.access() else {
            return self.shared.check(headers).map(|()| Caller::Reader);
        };
        let credential = shared_token::credential(headers);
        if let Some(token) = credential.as_ref().and_then(|it| it.bearer()) {
            return self.owner_of(token, &access).await;
        }
        // A browser keeps sending a password that it was once given, so a session comes before that.
        match self.session(headers).await? {
            Some(Session::Token(token)) => self.owner_of(&token, &access).await,
            Some(Session::Oidc { user, settings })
                if access.oidc.as_ref().map(oidc::settings_digest) == Some(settings) =>
            {
                Ok(Caller::User(Arc::new(user)))
            }
            _ if credential.is_some_and(|it| self.shared.is_token(it.secret())) => Ok(Caller::Reader),
            _ if access.has_users() => Err(ApiError::unauthorized("sign in, or send a bearer token")),
            _ => Err(ApiError::unauthorized(shared_token::HOW_TO_SEND)),
        }
    }

    async fn session(&self, headers: &HeaderMap) -> Result<Option<Session>, ApiError> {
        let Some(sealed) = SESSION.sealed(headers, self.is_secure()) else { return Ok(None) };
        Ok(self.session_key.existing().await?.and_then(|key| SESSION.open(&key, sealed)))
    }

    async fn owner_of(&self, token: &str, access: &Access) -> Result<Caller, ApiError> {
        if self.shared.is_token(token) {
            return Ok(Caller::Reader);
        }
        if !access.kubernetes || token.is_empty() {
            return Err(ApiError::unauthorized(
                "the token is not the shared one; the cluster's own tokens need `access.kubernetes`",
            ));
        }
        let key = Digest::of(token);
        let user = match self.reviewed_tokens.get(key) {
            Some(user) => user,
            None => {
                let review = async {
                    let _permit = self.token_reviews.acquire().await;
                    self.daemon.services.home.review_token(token).await
                };
                let user =
                    within(REVIEW_DEADLINE, "have the cluster check the token", review).await?.map(Arc::new);
                self.reviewed_tokens.insert(key, user.clone(), REVIEW_LIFETIME);
                user
            }
        };
        user.map(Caller::User).ok_or_else(|| {
            ApiError::unauthorized("the cluster does not accept the token; it may have expired")
        })
    }

    /// Whether browsers come over HTTPS, to the daemon itself or to a proxy before it.
    fn is_secure(&self) -> bool {
        self.daemon.access().is_some_and(|access| {
            access.tls.is_some() || access.oidc.as_ref().is_some_and(|it| it.redirect_url.scheme() == "https")
        })
    }

    /// JSON for the API. Elsewhere a person is looking, and gets a page that says what to do.
    fn refusal(&self, path: &str, error: ApiError) -> Response {
        let (access, status) = (self.daemon.access(), error.status);
        let mut response = match path.starts_with("/api/") {
            true => error.into_response(),
            false => page::refusal(path, &error, access.as_deref()),
        };
        if status == StatusCode::UNAUTHORIZED {
            // `Basic` has the browser ask for a password, which would hide the sign-in page.
            let challenge = match access.is_some_and(|access| access.has_users()) {
                true => r#"Bearer realm="moorline""#,
                false => r#"Basic realm="moorline", charset="UTF-8""#,
            };
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
        }
        response
    }
}

/// For routes that read. Their handlers find a [`Caller`] among the request's extensions.
pub async fn require_caller(
    State(auth): State<Arc<Authenticator>>,
    mut request: Request,
    next: Next,
) -> Response {
    match auth.identify(request.headers()).await {
        Ok(caller) => {
            request.extensions_mut().insert(caller);
            next.run(request).await
        }
        Err(error) => auth.refusal(request.uri().path(), error),
    }
}

/// For actions and logs. Their handlers find an `Arc<User>` among the request's extensions.
pub async fn require_user(
    State(auth): State<Arc<Authenticator>>,
    mut request: Request,
    next: Next,
) -> Response {
    let caller = match auth.daemon.access() {
        Some(_) => auth.identify(request.headers()).await,
        None => Err(ApiError::forbidden(
            "actions and logs need a signed-in user, and the daemon's config has no `access`",
        )),
    };
    let error = match caller {
        Ok(Caller::User(user)) => {
            request.extensions_mut().insert(user);
            return next.run(request).await;
        }
        Ok(Caller::Reader) => ApiError::forbidden("the shared token can only read; sign in as yourself"),
        Err(error) => error,
    };
    auth.refusal(request.uri().path(), error)
}
