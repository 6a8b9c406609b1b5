//! The routes under `/auth/`, which begin and end a session.

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{Query, State, rejection::JsonRejection},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};
use chrono::{TimeDelta, Utc};
use http::{HeaderMap, Method, StatusCode, Uri};
use serde::{Deserialize, Serialize};

use super::{
    Authenticator, LONGEST_SESSION, Session,
    cookies::{SESSION, SIGN_IN},
    oidc::{Attempt, settings_digest},
    page,
    shared_token::is_same,
};
use crate::{config::Oidc, web::error::ApiError};

const TIME_TO_SIGN_IN: TimeDelta = TimeDelta::minutes(15);
const LONGEST_FRAGMENT: usize = 1000;

#[derive(Serialize, Deserialize)]
struct Pending {
    attempt: Attempt,
    /// The part of the page's address after `#`, to return to.
    fragment: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LoginQuery {
    fragment: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallbackQuery {
    state: String,
    code: Option<String>,
    error: Option<String>,
}

#[derive(Deserialize)]
struct TokenBody {
    token: String,
}

pub fn routes(auth: Arc<Authenticator>) -> Router {
    Router::new()
        .route("/auth/login", get(login))
        .route("/auth/callback", get(callback))
        .route("/auth/token", post(with_token))
        .route("/auth/logout", post(logout))
        .fallback(callback_elsewhere)
        .with_state(auth)
        .merge(page::assets())
}

async fn login(State(auth): State<Arc<Authenticator>>, uri: Uri) -> Response {
    let Query(LoginQuery { fragment }) = Query::try_from_uri(&uri).unwrap_or_default();
    let begin = async {
        let (url, attempt) = auth.provider.begin(&oidc_settings(&auth)?).await?;
        let is_usable =
            fragment.len() <= LONGEST_FRAGMENT && fragment.bytes().all(|it| it.is_ascii_graphic());
        let pending = Pending { attempt, fragment: if is_usable { fragment } else { String::new() } };
        let key = auth.session_key.for_sign_in().await?;
        let cookie = SIGN_IN.set(&key, pending, Utc::now() + TIME_TO_SIGN_IN, auth.is_secure())?;
        Ok((cookie, Redirect::to(url.as_str())).into_response())
    };
    begin.await.unwrap_or_else(|error| auth.refusal(uri.path(), error))
}

async fn callback(State(auth): State<Arc<Authenticator>>, uri: Uri, headers: HeaderMap) -> Response {
    finish(&auth, &uri, &headers).await.unwrap_or_else(|error| auth.refusal(uri.path(), error))
}

/// A provider may have been told of another path than `/auth/callback`.
async fn callback_elsewhere(
    auth: State<Arc<Authenticator>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    if method == Method::GET && oidc_settings(&auth).is_ok_and(|oidc| oidc.redirect_url.path() == uri.path())
    {
        return callback(auth, uri, headers).await;
    }
    StatusCode::NOT_FOUND.into_response()
}

async fn finish(auth: &Authenticator, uri: &Uri, headers: &HeaderMap) -> Result<Response, ApiError> {
    let (oidc, is_secure) = (oidc_settings(auth)?, auth.is_secure());
    let Query(CallbackQuery { state, code, error }) = Query::try_from_uri(uri).unwrap_or_default();
    // Anyone can write such a link, so none of its text is shown.
    if let Some(error) = error {
        tracing::info!(error = ?&error[..error.floor_char_boundary(100)], "a sign-in ended at the provider");
        return Err(ApiError::unauthorized(
            "the sign-in was cancelled, or the identity provider refused it. Try again below; if it is refused \
             again, ask whoever runs moorline",
        ));
    }
    let key = auth.session_key.for_sign_in().await?;
    let pending = SIGN_IN.sealed(headers, is_secure).and_then(|sealed| SIGN_IN.open::<Pending>(&key, sealed));
    let Some((pending, code)) = pending.filter(|it| is_same(&state, &it.attempt.state)).zip(code) else {
        return Err(ApiError::unauthorized("this sign-in took too long, or did not begin in this browser"));
    };
    let (user, expires) = auth.provider.finish(&oidc, pending.attempt, code).await?;
    tracing::info!(user = ?&*user.username, "signed in");
    let session = Session::Oidc { user, settings: settings_digest(&oidc) };
    let mut cookies = SESSION.set(&key, session, expires.min(Utc::now() + LONGEST_SESSION), is_secure)?;
    for (name, value) in &SIGN_IN.clear(is_secure) {
        cookies.append(name, value.clone());
    }
    // Only the fragment comes from the visitor, so this never leads to another site.
    let target = format!("{}#{}", page::root_from(uri.path()), pending.fragment);
    Ok((cookies, Redirect::to(target.trim_end_matches('#'))).into_response())
}

async fn with_token(
    State(auth): State<Arc<Authenticator>>,
    body: Result<Json<TokenBody>, JsonRejection>,
) -> Result<(StatusCode, HeaderMap), ApiError> {
    let access = auth.daemon.access().filter(|access| access.has_users());
    let access =
        access.ok_or_else(|| ApiError::not_found("the daemon's config has no `access` to sign in by"))?;
    // The parser's message may quote the token.
    let Json(TokenBody { token }) =
        body.map_err(|_| ApiError::bad_request(r#"send {"token": "..."} as JSON"#))?;
    let token = token.trim().to_owned();
    auth.owner_of(&token, &access).await?;
    let key = auth.session_key.for_sign_in().await?;
    let cookie = SESSION.set(&key, Session::Token(token), Utc::now() + LONGEST_SESSION, auth.is_secure())?;
    Ok((StatusCode::NO_CONTENT, cookie))
}

async fn logout(State(auth): State<Arc<Authenticator>>) -> (StatusCode, HeaderMap) {
    (StatusCode::NO_CONTENT, SESSION.clear(auth.is_secure()))
}

fn oidc_settings(auth: &Authenticator) -> Result<Oidc, ApiError> {
    let oidc = auth.daemon.access().and_then(|access| access.oidc.clone());
    oidc.ok_or_else(|| ApiError::not_found("the daemon's config has no `access.oidc`"))
}
