//! `POST /webhook/REPOSITORY`. It only triggers a fetch: the body is hashed as it arrives, and never parsed.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
};
use futures::StreamExt;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::{config::Secret, daemon::Daemon};

/// The variable with the secret for repositories that have no `webhookSecret`.
const SHARED_SECRET: &str = "MOORLINE_WEBHOOK_SECRET";
/// GitHub sends nothing larger.
const LARGEST_BODY: u64 = 25 << 20;
const DEADLINE: Duration = Duration::from_secs(10);

/// Headers and their prefixes, for the HMAC of the body in hex and for the secret itself.
const SIGNATURES: [(&str, &str); 4] = [
    ("x-hub-signature-256", "sha256="),
    // Bitbucket. GitHub puts a SHA-1 here, which the prefix rules out.
    ("x-hub-signature", "sha256="),
    ("x-gitea-signature", ""),
    ("x-forgejo-signature", ""),
];
const TOKENS: [(&str, &str); 2] = [("x-gitlab-token", ""), ("authorization", "bearer ")];

type Reply = (StatusCode, &'static str);

const NOT_CONFIGURED: Reply = (StatusCode::NOT_FOUND, "no repository of this name has a webhook secret\n");
const NO_SECRET: Reply =
    (StatusCode::SERVICE_UNAVAILABLE, "the webhook secret cannot be read; see the log\n");
const UNAUTHORIZED: Reply = (StatusCode::UNAUTHORIZED, "the signature or token is missing or wrong\n");
const TOO_LARGE: Reply = (StatusCode::PAYLOAD_TOO_LARGE, "the body is larger than the limit of 25 MiB\n");
const INCOMPLETE_BODY: Reply = (StatusCode::REQUEST_TIMEOUT, "the whole body did not arrive within 10 s\n");

pub async fn receive(
    State(daemon): State<Arc<Daemon>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Result<Reply, Reply> {
    let repository = name.parse().ok().and_then(|name| daemon.repository(&name)).ok_or(NOT_CONFIGURED)?;
    let shared = || {
        let is_set = std::env::var_os(SHARED_SECRET).is_some_and(|value| !value.is_empty());
        is_set.then(|| Secret::Env(SHARED_SECRET.to_owned()))
    };
    let secret_source =
        repository.config().policy.webhook_secret.clone().or_else(shared).ok_or(NOT_CONFIGURED)?;
    let secret = secret_source.read().map_err(|error| {
        tracing::warn!(repository = name, %error, "cannot check a webhook");
        NO_SECRET
    })?;
    let signature = tokio::time::timeout(DEADLINE, sign(&secret, body)).await.or(Err(INCOMPLETE_BODY))??;
    // Digests are compared, so that not even the secret's length shows in the time taken.
    let is_secret = |token: &[u8]| Sha256::digest(token)[..].ct_eq(&Sha256::digest(&secret)[..]).into();
    let is_signature = |hex: &[u8]| hex::decode(hex).is_ok_and(|given| given.ct_eq(&signature).into());
    if !values(&headers, &TOKENS).any(is_secret) && !values(&headers, &SIGNATURES).any(is_signature) {
        tracing::debug!(repository = name, "refused a webhook");
        return Err(UNAUTHORIZED);
    }
    repository.trigger_fetch();
    Ok((StatusCode::ACCEPTED, "fetching\n"))
}

fn values<'a>(
    headers: &'a HeaderMap,
    names_and_prefixes: &'a [(&str, &str)],
) -> impl Iterator<Item = &'a [u8]> {
    names_and_prefixes.iter().filter_map(|(name, prefix)| {
        let (start, rest) = headers.get(*name)?.as_bytes().split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
    })
}

async fn sign(secret: &str, body: Body) -> Result<Vec<u8>, Reply> {
    if body.size_hint().lower() > LARGEST_BODY {
        return Err(TOO_LARGE);
    }
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).or(Err(NO_SECRET))?;
    let (mut chunks, mut length) = (body.into_data_stream(), 0);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.or(Err(INCOMPLETE_BODY))?;
        length += chunk.len() as u64;
        if length > LARGEST_BODY {
            return Err(TOO_LARGE);
        }
        mac.update(&chunk);
    }
    Ok(mac.finalize().into_bytes().to_vec())
}
