//! Who may read the dashboard.

use std::net::{IpAddr, SocketAddr};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, StatusCode, header, uri::Authority};
use subtle::ConstantTimeEq;

use super::ApiError;
use crate::{config::Secret, manifest::Digest};

pub enum Access {
    /// The server listens on loopback, so every client is on this machine.
    Local,
    Token(Secret),
    Closed,
}

impl Access {
    pub fn new(listen: SocketAddr, token: Option<Secret>) -> Self {
        match token {
            Some(token) => Self::Token(token),
            None if listen.ip().to_canonical().is_loopback() => Self::Local,
            None => Self::Closed,
        }
    }

    pub fn check(&self, path: &str, headers: &HeaderMap) -> Result<(), ApiError> {
        let text = |name: &str| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let forbidden = |message: &str| Err(ApiError::new(StatusCode::FORBIDDEN, message));
        // Another site could not read the answer, but it could keep the daemon busy with previews.
        if path.starts_with("/api/") && matches!(text("sec-fetch-site"), "cross-site" | "same-site") {
            return forbidden("the API does not answer to other sites' pages");
        }
        match self {
            Self::Local if is_local(text(header::HOST.as_str())) => Ok(()),
            // With DNS rebinding another site can reach loopback, but its requests still carry its own host
            // name.
            Self::Local => forbidden(
                "the dashboard answers only to localhost; to serve it under another name, give it a token \
                 with MOORLINE_DASHBOARD_TOKEN or --dashboard-token-file",
            ),
            Self::Closed => forbidden(
                "the dashboard is closed: beyond loopback it needs a token, from MOORLINE_DASHBOARD_TOKEN \
                 or --dashboard-token-file",
            ),
            Self::Token(token) => match token.read() {
                Ok(token) if has_token(text(header::AUTHORIZATION.as_str()), &token) => Ok(()),
                Ok(_) => Err(ApiError::new(
                    StatusCode::UNAUTHORIZED,
                    "send the dashboard's token, as a bearer token or as the password of any user name",
                )),
                Err(error) => forbidden(&format!("the dashboard is closed until it has a token: {error}")),
            },
        }
    }
}

fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>();
        authority.host().eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|it| it.to_canonical().is_loopback())
    })
}

fn has_token(authorization: &str, token: &str) -> bool {
    let (scheme, value) = authorization.split_once(' ').unwrap_or_default();
    let offered = match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(value.trim().as_bytes().to_vec()),
        "basic" => BASE64_STANDARD
            .decode(value.trim())
            .ok()
            .and_then(|login| login.splitn(2, |byte| *byte == b':').nth(1).map(<[u8]>::to_vec)),
        _ => None,
    };
    // Digests all have the same length, so the time taken does not reveal the token's length.
    offered.is_some_and(|offered| Digest::of(offered).as_ref().ct_eq(Digest::of(token).as_ref()).into())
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
        let is_open = |listen: &str| matches!(Access::new(listen.parse().unwrap(), None), Access::Local);
        assert!(is_open("127.0.0.1:1") && is_open("[::1]:1"));
        assert!(!is_open("0.0.0.0:1") && !is_open("[::]:1") && !is_open("192.0.2.1:1"));
    }

    #[test]
    fn only_the_whole_token_passes() {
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
