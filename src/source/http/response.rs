//! A server's answer, whose body is not yet read.

use std::time::Duration;

use bytes::Bytes;
use chrono::Utc;
use http::{StatusCode, header};
use url::Url;

use super::{
    rate_limit::{mentions_rate_limit, retry_after},
    transport::failure,
};
use crate::source::{
    Error,
    address::{Remote, redacted},
};

const ERROR_BODY_LIMIT: u64 = 256 << 10;

pub struct Response {
    inner: reqwest::Response,
    had_login: bool,
}

impl Response {
    pub(super) fn new(inner: reqwest::Response, had_login: bool) -> Self {
        Self { inner, had_login }
    }

    pub fn status(&self) -> StatusCode {
        self.inner.status()
    }

    /// Where the redirects ended.
    pub fn url(&self) -> &Url {
        self.inner.url()
    }

    pub fn header(&self, name: header::HeaderName) -> Option<&str> {
        self.inner.headers().get(name)?.to_str().ok()
    }

    /// Every value of a header that may be repeated.
    pub fn headers(&self, name: header::HeaderName) -> impl Iterator<Item = &str> {
        self.inner.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok())
    }

    /// Hosts answer a missing, wrong or expired login with either status.
    pub fn is_refusal(&self) -> bool {
        matches!(self.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }

    pub fn is_web_page(&self) -> bool {
        self.header(header::CONTENT_TYPE).is_some_and(|it| it.starts_with("text/html"))
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        retry_after(self.inner.headers(), Utc::now())
    }

    /// Uses up the body of a 403.
    pub(super) async fn is_rate_limit(&mut self) -> bool {
        match self.status() {
            StatusCode::TOO_MANY_REQUESTS => true,
            StatusCode::FORBIDDEN if self.retry_after().is_some() => true,
            StatusCode::FORBIDDEN => {
                self.bytes(ERROR_BODY_LIMIT).await.is_ok_and(|it| mentions_rate_limit(&it))
            }
            _ => false,
        }
    }

    /// Resolves a link that the server gave. A link from HTTPS to HTTP is an error.
    pub fn follow(&self, link: &str) -> Result<Url, Error> {
        let target = self.url().join(link).ok().and_then(|url| Remote::new(url).ok());
        match target.ok_or_else(|| self.unusable("it points to an invalid URL"))?.url {
            url if url.scheme() == "https" || url.scheme() == self.url().scheme() => Ok(url),
            url => Err(self.unusable(format!("it points to {}, which is not HTTPS", redacted(&url)))),
        }
    }

    pub fn unusable(&self, problem: impl ToString) -> Error {
        Error::Answer { url: redacted(self.url()), problem: problem.to_string() }
    }

    /// An error's body is left out, since it may echo the request.
    pub fn success(self) -> Result<Self, Error> {
        let url = || redacted(self.url());
        match self.status() {
            StatusCode::OK => Ok(self),
            _ if self.is_refusal() && self.had_login => Err(Error::LoginRefused(url())),
            StatusCode::UNAUTHORIZED => Err(Error::LoginNeeded(url())),
            status => Err(Error::Status { url: url(), status }),
        }
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        self.inner.chunk().await.map_err(|error| failure(self.url(), error))
    }

    /// Passes each chunk of the body to `take`. Fails if the body is longer than `limit`.
    pub async fn stream(
        &mut self,
        limit: u64,
        mut take: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (announced, mut received) = (self.inner.content_length().unwrap_or(0), 0);
        while announced.max(received) <= limit {
            let Some(chunk) = self.chunk().await? else { return Ok(()) };
            received += chunk.len() as u64;
            take(&chunk)?;
        }
        Err(Error::TooLarge { url: redacted(self.url()), limit })
    }

    pub async fn bytes(&mut self, limit: u64) -> Result<Vec<u8>, Error> {
        let mut body = Vec::new();
        self.stream(limit, |chunk| {
            body.extend_from_slice(chunk);
            Ok(())
        })
        .await?;
        Ok(body)
    }
}
