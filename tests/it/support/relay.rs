//! What both proxies do with a request that they let through.

use std::io;

use http_body_util::BodyExt;

use super::visits::Visit;
use crate::rig::http::{CLIENT, Response};

/// Repeats a request at `origin`, and streams the answer.
pub async fn relay(origin: &str, visit: Visit) -> io::Result<Response> {
    let Visit { method, path, query, mut headers, body } = visit;
    for name in ["host", "connection", "content-length", "transfer-encoding", "expect"] {
        headers.remove(name);
    }
    let url = if query.is_empty() { format!("{origin}{path}") } else { format!("{origin}{path}?{query}") };
    let request = CLIENT.request(method.parse().unwrap(), url).headers(headers).body(body);
    let answer = http::Response::from(request.send().await.map_err(io::Error::other)?);
    Ok(answer.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}
