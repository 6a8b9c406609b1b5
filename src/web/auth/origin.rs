//! Refusing what another site's page has a browser send, with the user's cookie or password attached.

use axum::{
    extract::Request,
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, Method, header};

use super::shared_token::credential;
use crate::web::error::ApiError;

pub async fn refuse_other_sites(request: Request, next: Next) -> Response {
    match check(request.method(), request.uri().path(), request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    }
}

fn check(method: &Method, path: &str, headers: &HeaderMap) -> Result<(), ApiError> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let only_reads = [Method::GET, Method::HEAD].contains(method);
    // A link to the page must work, and so must the way back from the identity provider.
    if only_reads && !path.starts_with("/api/") {
        return Ok(());
    }
    // Browsers send the first header only over HTTPS and to loopback. A proxy may change `Host`.
    let is_from_elsewhere = match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").is_none_or(|(_, host)| Some(host) != text("host")),
        (None, None) => false,
    };
    // Another site could not read an answer, but it could keep the daemon busy with previews.
    if is_from_elsewhere {
        return Err(ApiError::forbidden("the API does not answer to other sites' pages"));
    }
    // No form can send JSON or a bearer token, and another site's script would need a CORS header for either.
    let is_json = text("content-type").is_some_and(|media_type| media_type.starts_with("application/json"));
    let is_automatic = match credential(headers) {
        Some(credential) => credential.bearer().is_none(),
        None => headers.contains_key(header::COOKIE),
    };
    if !only_reads && is_automatic && !is_json {
        return Err(ApiError::forbidden("send `Content-Type: application/json`, or a bearer token"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_page_itself_and_programs_may_post() {
        let allows = |extra: &[(&'static str, &str)]| {
            let mut headers = HeaderMap::new();
            for (name, value) in [("host", "cd.example.com"), ("cookie", "a=b")].iter().chain(extra) {
                headers.insert(*name, value.parse().unwrap());
            }
            check(&Method::POST, "/api/v1/releases/a/b/suspend", &headers).is_ok()
        };
        let json = ("content-type", "application/json");
        assert!(allows(&[json, ("sec-fetch-site", "same-origin"), ("origin", "https://proxy.example.com")]));
        assert!(allows(&[json, ("origin", "http://cd.example.com")]));
        assert!(allows(&[json]) && allows(&[("authorization", "Bearer a")]));
        for site in ["cross-site", "same-site"] {
            assert!(!allows(&[json, ("sec-fetch-site", site)]));
        }
        for origin in ["null", "https://other.example.com", "https://cd.example.com:8443"] {
            assert!(!allows(&[json, ("origin", origin)]), "{origin}");
        }
        assert!(!allows(&[]) && !allows(&[("content-type", "text/plain")]));
    }
}
