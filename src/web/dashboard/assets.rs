//! The page and its files, which are part of the binary.

use axum::{Router, routing::get};
use http::header::CONTENT_TYPE;

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("/assets/style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("/assets/app.js", SCRIPT, include_str!("assets/app.js")),
    ("/assets/dom.js", SCRIPT, include_str!("assets/dom.js")),
    ("/assets/graph.js", SCRIPT, include_str!("assets/graph.js")),
    ("/assets/overview.js", SCRIPT, include_str!("assets/overview.js")),
    ("/assets/release.js", SCRIPT, include_str!("assets/release.js")),
    ("/assets/state.js", SCRIPT, include_str!("assets/state.js")),
];

pub fn routes() -> Router {
    FILES.into_iter().fold(Router::new(), |router, (path, media_type, content)| {
        router.route(path, get(([(CONTENT_TYPE, media_type)], content)))
    })
}
