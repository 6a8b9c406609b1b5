//! The page that a browser gets in place of the dashboard: why, and how to sign in.

use axum::{
    Router,
    response::{Html, IntoResponse, Response},
    routing::get,
};
use http::{StatusCode, header::CONTENT_TYPE};

use crate::{config::Access, web::error::ApiError};

const FILES: [(&str, &str, &str); 3] = [
    ("/auth/icon.svg", "image/svg+xml", include_str!("../dashboard/assets/icon.svg")),
    ("/auth/style.css", "text/css; charset=utf-8", include_str!("../dashboard/assets/base.css")),
    ("/auth/sign-in.js", "text/javascript; charset=utf-8", include_str!("assets/sign-in.js")),
];

/// What the page needs, which anyone may load.
pub fn assets() -> Router {
    FILES.into_iter().fold(Router::new(), |router, (path, media_type, content)| {
        router.route(path, get(([(CONTENT_TYPE, media_type)], content)))
    })
}

/// The way from `path` to the dashboard. It is relative, for a proxy that adds a prefix.
pub fn root_from(path: &str) -> String {
    format!("./{}", "../".repeat(path.matches('/').count().saturating_sub(1)))
}

pub fn refusal(path: &str, error: &ApiError, access: Option<&Access>) -> Response {
    let access = access.filter(|access| access.has_users());
    let is_anonymous = error.status == StatusCode::UNAUTHORIZED;
    let (title, message) = match (access, is_anonymous) {
        (Some(_), true) if path == "/" => {
            ("Sign in", "What you can see and do follows from your rights in the cluster.")
        }
        (Some(_), true) => ("You are not signed in", &*error.message),
        (None, true) => (
            "This dashboard needs its token",
            "Try again, and give any user name with the token as the password. Whoever runs moorline has the \
             token; in a cluster it is the key dashboard-token of the Secret moorline-secrets.",
        ),
        (_, false) => ("The dashboard is not available", &*error.message),
    };
    let hidden_unless = |is_shown: bool| if is_shown { "" } else { "hidden" };
    let token_label = match access.is_some_and(|access| access.kubernetes) {
        true => "A token of the cluster, as from kubectl create token",
        false => "The shared token, which can only read",
    };
    let page = format!(
        include_str!("assets/sign-in.html"),
        root = root_from(path),
        title = title,
        message = escaped(&as_sentence(message)),
        token_label = token_label,
        provider = hidden_unless(access.is_some_and(|access| access.oidc.is_some())),
        form = hidden_unless(access.is_some()),
        retry = hidden_unless(access.is_none() || !is_anonymous),
    );
    (error.status, Html(page)).into_response()
}

fn as_sentence(message: &str) -> String {
    let mut letters = message.trim_end_matches('.').chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).chain(['.']).collect()
}

/// For text between tags.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_message_stays_text_and_links_are_relative() {
        let response = refusal("/auth/callback", &ApiError::unavailable("<img src=x> & {root}"), None);
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        let page = str::from_utf8(&body).unwrap();
        assert!(
            page.contains("&lt;img src=x&gt; &amp; {root}.") && page.contains(r#""./../auth/style.css""#)
        );
    }
}
