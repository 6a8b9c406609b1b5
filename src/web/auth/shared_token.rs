//! Reading with no user: on loopback, or with the one token that everyone shares.

use std::net::{IpAddr, SocketAddr};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, header, uri::Authority};
use subtle::ConstantTimeEq;

use crate::{config::Secret, manifest::Digest, web::error::ApiError};

pub const HOW_TO_SEND: &str =
    "send the dashboard's token, as a bearer token or as the password of any user name";

pub enum SharedAccess {
    /// The server listens on loopback, so every client is on this machine.
    Local,
    Token(Secret),
    Closed,
}

/// What an `Authorization` header holds.
pub enum Credential {
    Bearer(String),
    Password(String),
}

impl SharedAccess {
    pub fn new(listen: SocketAddr, token: Option<Secret>) -> Self {
        match token {
            Some(token) => Self::Token(token),
            None if listen.ip().to_canonical().is_loopback() => Self::Local,
            None => Self::Closed,
        }
    }

    /// The whole check, where the config has no `access`.
    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let host = headers.get(header::HOST).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match self {
            Self::Local if is_local(host) => Ok(()),
            // With DNS rebinding another site can reach loopback, but its requests still carry its own host
            // name.
            Self::Local => Err(ApiError::forbidden(
                "the dashboard answers only to localhost; to serve it under another name, give it a token \
                 with MOORLINE_DASHBOARD_TOKEN or --dashboard-token-file, or put `access` in the config",
            )),
            Self::Closed => Err(ApiError::forbidden(
                "the dashboard is closed: beyond loopback it needs a token, from MOORLINE_DASHBOARD_TOKEN \
                 or --dashboard-token-file, or `access` in the config",
            )),
            Self::Token(token) => match token.read() {
                Ok(token) if credential(headers).is_some_and(|it| is_same(it.secret(), &token)) => Ok(()),
                Ok(_) => Err(ApiError::unauthorized(HOW_TO_SEND)),
                Err(error) => {
                    Err(ApiError::forbidden(format!("the dashboard is closed until it has a token: {error}")))
                }
            },
        }
    }

    pub(super) fn is_token(&self, offered: &str) -> bool {
        matches!(self, Self::Token(token) if token.read().is_ok_and(|token| is_same(offered, &token)))
    }
}

impl Credential {
    pub fn secret(&self) -> &str {
        let (Self::Bearer(secret) | Self::Password(secret)) = self;
        secret
    }

    pub fn bearer(&self) -> Option<&str> {
        matches!(self, Self::Bearer(_)).then(|| self.secret())
    }
}

pub fn credential(headers: &HeaderMap) -> Option<Credential> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(Credential::Bearer(value.trim().to_owned())),
        "basic" => {
            let login = BASE64_STANDARD.decode(value.trim()).ok()?;
            let password = login.splitn(2, |byte| *byte == b':').nth(1)?;
            Some(Credential::Password(str::from_utf8(password).ok()?.to_owned()))
        }
        _ => None,
    }
}

/// Digests all have the same length, so the time taken does not reveal the secret's length.
pub fn is_same(offered: &str, secret: &str) -> bool {
    Digest::of(offered).as_ref().ct_eq(Digest::of(secret).as_ref()).into()
}

fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        authority.host().eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|it| it.to_canonical().is_loopback())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_this_machine_are_local() {
        for host in ["localhost", "LocalHost:8080", "127.0.0.1:8080", "127.1.2.3", "[::1]:8080"] {
            assert!(is_local(host), "{host}");
        }
        for host in
            ["", "example.com", "localhost.example.com", "127.0.0.1.example.com:8080", "0.0.0.0", "[::]"]
        {
            assert!(!is_local(host), "{host}");
        }
    }

    #[test]
    fn without_a_token_only_loopback_is_open() {
        let is_open =
            |listen: &str| matches!(SharedAccess::new(listen.parse().unwrap(), None), SharedAccess::Local);
        assert!(is_open("127.0.0.1:1") && is_open("[::1]:1"));
        assert!(!is_open("0.0.0.0:1") && !is_open("[::]:1") && !is_open("192.0.2.1:1"));
    }

    #[test]
    fn only_the_whole_token_passes() {
        let has_token = |authorization: &str, token: &str| {
            let headers = HeaderMap::from_iter([(header::AUTHORIZATION, authorization.parse().unwrap())]);
            credential(&headers).is_some_and(|offered| is_same(offered.secret(), token))
        };
        let basic = |login: &str| format!("Basic {}", BASE64_STANDARD.encode(login));
        for right in ["Bearer a:b".to_owned(), "bearer  a:b".to_owned(), basic(":a:b"), basic("me:a:b")] {
            assert!(has_token(&right, "a:b"), "{right}");
        }
        for wrong in
            ["", "a:b", "Bearer ", "Bearer a:", "Bearer a:bc", "Basic a:b", "Digest a:b", &basic("a:b")]
        {
            assert!(!has_token(wrong, "a:b"), "{wrong}");
        }
    }
}
