//! Trading a GitHub App's private key for an installation token.

use std::path::Path;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use bytes::Bytes;
use chrono::{DateTime, TimeDelta, Utc};
use http::{HeaderValue, StatusCode, header};
use ring::{
    rand::SystemRandom,
    signature::{RSA_PKCS1_SHA256, RsaKeyPair},
};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use crate::{
    config::GitHubApp,
    manifest::Hasher,
    source::{
        Error,
        address::redacted,
        credentials::{basic, bearer},
        http::{Request, Transport},
        job::LOOKUP_TIMEOUT,
        memory_cache::{MemoryCache, Reuse},
    },
};

/// A token lasts an hour. It is replaced this long before, so that it outlasts the fetch that it starts.
const RENEW_BEFORE: TimeDelta = TimeDelta::minutes(5);
const ANSWER_LIMIT: u64 = 4 << 20;

#[derive(Default)]
pub struct AppTokens(MemoryCache<Token>);

#[derive(Clone)]
struct Token {
    header: HeaderValue,
    expires: DateTime<Utc>,
}

impl AppTokens {
    /// The `Authorization` header for the GitHub server at `url`. It is never the one that was `refused`.
    pub async fn get(
        &self,
        transport: &Transport,
        app: &GitHubApp,
        url: &Url,
        ca_file: Option<&Path>,
        refused: Option<&HeaderValue>,
    ) -> Result<HeaderValue, Error> {
        let endpoint = token_endpoint(url, app.installation)?;
        let pem = app.key.read()?;
        let key = Hasher::default().add_json(&(&endpoint, &app.id, &pem)).finish();
        let is_usable =
            |token: &Token| Utc::now() + RENEW_BEFORE < token.expires && Some(&token.header) != refused;
        let load = |known: Option<Token>| async move {
            match known.filter(is_usable) {
                Some(token) => Ok(token),
                None => request_token(transport, app, &pem, endpoint, ca_file).await,
            }
        };
        Ok(self.0.get(key, Reuse::Never, load).await?.header)
    }
}

/// GitHub's own hosts have their API on a host of its own, and an Enterprise Server has it under a path.
fn token_endpoint(url: &Url, installation: u64) -> Result<Url, Error> {
    let host = url.host_str().unwrap_or_default();
    let api = match host.rsplit('.').collect::<Vec<_>>()[..] {
        ["com", "github" | "githubusercontent", ..] => "https://api.github.com".to_owned(),
        ["com", "ghe", enterprise, ..] => format!("https://api.{enterprise}.ghe.com"),
        _ => format!("{}/api/v3", url.origin().ascii_serialization()),
    };
    Url::parse(&format!("{api}/app/installations/{installation}/access_tokens"))
        .map_err(|error| Error::InvalidUrl(error.to_string()))
}

async fn request_token(
    transport: &Transport,
    app: &GitHubApp,
    pem: &str,
    endpoint: Url,
    ca_file: Option<&Path>,
) -> Result<Token, Error> {
    #[derive(Deserialize)]
    struct Answer {
        token: String,
        expires_at: DateTime<Utc>,
    }
    let login = bearer(&json_web_token(app, pem)?)?;
    let mut request = Request { body: Some(Bytes::new()), ..Request::get(endpoint, LOOKUP_TIMEOUT) };
    request.headers.extend([
        (header::ACCEPT, HeaderValue::from_static("application/vnd.github+json")),
        (header::CONTENT_LENGTH, HeaderValue::from(0)),
    ]);
    let response = transport.exchange(&request, &request.url, Some(login), ca_file).await?;
    let refused = |advice: &str| {
        let (url, status) = (redacted(&request.url), response.status());
        Error::Credential(format!("{url} gave the GitHub App no token ({status}): {advice}"))
    };
    let mut response = match response.status() {
        StatusCode::CREATED => response,
        StatusCode::UNAUTHORIZED => {
            return Err(refused("check its `id` and `key`, and this machine's clock"));
        }
        StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
            return Err(refused("check that `installation` is one of this app, and is not suspended"));
        }
        _ => response.success()?,
    };
    let answer: Answer = serde_json::from_slice(&response.bytes(ANSWER_LIMIT).await?)
        .map_err(|_| response.unusable("it is not what GitHub's API sends"))?;
    Ok(Token { header: basic("x-access-token", &answer.token)?, expires: answer.expires_at })
}

fn json_web_token(app: &GitHubApp, pem: &str) -> Result<String, Error> {
    let unusable = || {
        Error::Credential(format!(
            "{} is not a GitHub App's key: give the RSA private key that GitHub made, in PEM and with no \
             passphrase",
            app.key
        ))
    };
    let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()) {
        Ok(PrivateKeyDer::Pkcs1(key)) => RsaKeyPair::from_der(key.secret_pkcs1_der()).ok(),
        Ok(PrivateKeyDer::Pkcs8(key)) => RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok(),
        _ => None,
    };
    let key = key.ok_or_else(unusable)?;
    // GitHub refuses a token from the future, or one that lasts beyond ten minutes. Both allow for clock drift.
    let now = Utc::now().timestamp();
    let claims = json!({"iss": app.id, "iat": now - 60, "exp": now + 8 * 60});
    let parts = [json!({"alg": "RS256", "typ": "JWT"}), claims];
    let message = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message.as_bytes(), &mut signature)
        .map_err(|_| unusable())?;
    Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_follows_from_the_host() {
        for (url, api) in [
            ("https://github.com/acme/deploy.git", "https://api.github.com"),
            ("https://raw.githubusercontent.com/acme/a/main/a.yaml", "https://api.github.com"),
            ("https://acme.ghe.com/team/deploy", "https://api.acme.ghe.com"),
            ("https://git.example.com:8443/acme/deploy", "https://git.example.com:8443/api/v3"),
            ("https://github.com.example.org/acme", "https://github.com.example.org/api/v3"),
        ] {
            let endpoint = token_endpoint(&url.parse().unwrap(), 2).unwrap();
            assert_eq!(endpoint.as_str(), format!("{api}/app/installations/2/access_tokens"));
        }
    }
}
