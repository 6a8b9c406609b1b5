//! The page and its files, which are part of the binary.

use axum::{Router, routing::get};
use http::header::CONTENT_TYPE;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

macro_rules! asset {
    ($name:literal, $media_type:expr) => {
        (concat!("/assets/", $name), $media_type, include_str!(concat!("assets/", $name)))
    };
}

const FILES: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    asset!("icon.svg", "image/svg+xml"),
    asset!("base.css", STYLE),
    asset!("style.css", STYLE),
    asset!("actions.js", SCRIPT),
    asset!("api.js", SCRIPT),
    asset!("app.js", SCRIPT),
    asset!("dialog.js", SCRIPT),
    asset!("diff.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("fleets.js", SCRIPT),
    asset!("graph.js", SCRIPT),
    asset!("header.js", SCRIPT),
    asset!("history.js", SCRIPT),
    asset!("keyboard.js", SCRIPT),
    asset!("layout.js", SCRIPT),
    asset!("list.js", SCRIPT),
    asset!("objects.js", SCRIPT),
    asset!("overview.js", SCRIPT),
    asset!("pods.js", SCRIPT),
    asset!("release.js", SCRIPT),
    asset!("repositories.js", SCRIPT),
    asset!("route.js", SCRIPT),
    asset!("state.js", SCRIPT),
    asset!("tree.js", SCRIPT),
    asset!("trouble.js", SCRIPT),
];

pub fn routes() -> Router {
    FILES.iter().fold(Router::new(), |router, &(path, media_type, content)| {
        router.route(path, get(([(CONTENT_TYPE, media_type)], content)))
    })
}
