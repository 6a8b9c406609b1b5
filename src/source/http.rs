//! The one HTTP client of all sources. It follows redirects itself, to choose credentials anew at each step.

use std::{
    collections::HashMap,
    error::Error as _,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use parking_lot::Mutex;
use reqwest::{Certificate, Client, redirect};
use url::Url;

use super::{
    Error,
    address::{Remote, is_under, redacted},
    credentials::Credentials,
    job::{CONNECT_TIMEOUT, IDLE_TIMEOUT},
};
use crate::manifest::Digest;

const MAX_REDIRECTS: usize = 10;

/// Must come before any TLS client is built. May be called again.
pub fn install_tls_provider() {
    #[expect(deprecated, reason = "the alternative, aws-lc, adds a second C library to the build")]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
}

pub struct Http {
    credentials: Arc<Credentials>,
    /// One for each CA bundle, so that connections last from poll to poll.
    clients: Mutex<HashMap<Digest, Client>>,
}

#[derive(Clone)]
pub struct Request {
    pub url: Url,
    pub headers: HeaderMap,
    /// With a body, the request is a POST.
    pub body: Option<Bytes>,
    /// An `Authorization` header for the URLs under a prefix. Elsewhere the config decides.
    pub login: Option<(Url, HeaderValue)>,
    /// The CA bundle for hosts that have none in the config.
    pub ca_file: Option<PathBuf>,
    /// Applies to each request in a chain of redirects, including its body.
    pub timeout: Duration,
}

impl Request {
    pub fn get(url: Url, timeout: Duration) -> Self {
        Self { url, headers: HeaderMap::new(), body: None, login: None, ca_file: None, timeout }
    }
}

pub struct Response {
    inner: reqwest::Response,
    had_login: bool,
}

impl Http {
    pub fn new(credentials: Arc<Credentials>) -> Self {
        Self { credentials, clients: Mutex::default() }
    }

    /// Returns `Ok` for any HTTP status. [`Response::success`] turns an error status into an error.
    pub async fn send(&self, request: &Request) -> Result<Response, Error> {
        let (mut url, mut ca_file) = (request.url.clone(), request.ca_file.clone());
        for _ in 0..=MAX_REDIRECTS {
            ca_file = self.credentials.find(&url, |entry| entry.ca_file.clone()).or(ca_file);
            let login = match &request.login {
                Some((prefix, login)) if is_under(&url, prefix) => Some(login.clone()),
                _ => self.credentials.configured(&url)?,
            };
            let had_login = login.is_some();
            let mut headers = request.headers.clone();
            headers.extend(login.map(|login| (header::AUTHORIZATION, login)));
            let client = self.client(ca_file.as_deref())?;
            let step = match &request.body {
                Some(body) => client.post(url.clone()).body(body.clone()),
                None => client.get(url.clone()),
            };
            let sent = step.headers(headers).timeout(request.timeout).send().await;
            let response = Response { inner: sent.map_err(|error| failure(&url, error))?, had_login };
            match response.header(header::LOCATION).filter(|_| response.status().is_redirection()) {
                Some(location) => url = response.follow(location)?,
                None => return Ok(response),
            }
        }
        Err(Error::Answer { url: redacted(&request.url), problem: "it redirects without end".to_owned() })
    }

    fn client(&self, ca_file: Option<&Path>) -> Result<Client, Error> {
        let unusable = |cause: &dyn std::fmt::Display| match ca_file {
            Some(file) => Error::Credential(format!("cannot use the caFile {}: {cause}", file.display())),
            None => Error::Credential(format!("cannot set up TLS ({cause}): install CA certificates")),
        };
        let bundle = ca_file.map(std::fs::read).transpose().map_err(|error| unusable(&error))?;
        let key = Digest::of(bundle.as_deref().unwrap_or(b"the system's"));
        let mut clients = self.clients.lock();
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let extra = Certificate::from_pem_bundle(&bundle.unwrap_or_default()).unwrap_or_default();
        if ca_file.is_some() && extra.is_empty() {
            return Err(unusable(&"it holds no PEM certificate"));
        }
        install_tls_provider();
        let client = Client::builder()
            .user_agent(concat!("moorline/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(IDLE_TIMEOUT)
            .tls_certs_merge(extra)
            .build()
            .map_err(|error| unusable(&root_cause(error)))?;
        clients.insert(key, client.clone());
        Ok(client)
    }
}

impl Response {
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
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN if self.had_login => {
                Err(Error::LoginRefused(url()))
            }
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

fn failure(url: &Url, error: reqwest::Error) -> Error {
    let url = redacted(url);
    if error.is_timeout() {
        return Error::TimedOut(url);
    }
    let is_in_body = error.is_body() || error.is_decode();
    match root_cause(error) {
        cause if cause.contains("certificate") => Error::Certificate { url, cause },
        cause if is_in_body => Error::Answer { url, problem: format!("the download broke off ({cause})") },
        cause => Error::Unreachable { url, cause },
    }
}

/// The innermost error's message, without the URL, which may hold a secret.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let deepest = std::iter::successors(error.source(), |&cause| cause.source()).last();
    deepest.map_or_else(|| error.to_string(), ToString::to_string)
}
