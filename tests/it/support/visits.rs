//! The requests that a loopback server received.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::HeaderMap;
use http_body_util::BodyExt;
use parking_lot::Mutex;

use crate::rig::http::{Request, Response, response};

#[derive(Clone, Debug)]
pub struct Visit {
    pub method: String,
    pub path: String,
    pub query: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Visit {
    pub async fn read(request: Request) -> std::io::Result<Visit> {
        let (head, body) = request.into_parts();
        Ok(Visit {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            headers: head.headers,
            body: body.collect().await.map_err(std::io::Error::other)?.to_bytes(),
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The challenge to answer with, unless the request carries this user name and password.
    pub fn refusal(&self, username: &str, password: &str) -> Option<Response> {
        let wanted = format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")));
        (self.header("authorization") != Some(&wanted)).then(|| {
            let mut refusal = response(401, "a password is needed");
            refusal.headers_mut().insert("www-authenticate", r#"Basic realm="test""#.parse().unwrap());
            refusal
        })
    }
}

#[derive(Clone, Default)]
pub struct Visits(Arc<Mutex<Vec<Visit>>>);

impl Visits {
    pub async fn record(&self, request: Request) -> std::io::Result<Visit> {
        let visit = Visit::read(request).await?;
        self.0.lock().push(visit.clone());
        Ok(visit)
    }

    pub fn all(&self) -> Vec<Visit> {
        self.0.lock().clone()
    }

    /// Those whose path ends so.
    pub fn to(&self, suffix: &str) -> Vec<Visit> {
        self.all().into_iter().filter(|visit| visit.path.ends_with(suffix)).collect()
    }
}
