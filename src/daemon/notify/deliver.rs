//! Sending one notice to one target. Logs never contain a URL, or a response body, which may repeat the URL.

use std::{fmt, fs, path::Path, sync::Arc, time::Duration};

use chrono::Utc;
use http::StatusCode;
use reqwest::{Certificate, Client, Response, redirect};
use tokio::time::sleep;
use url::Url;

use super::{
    QueuedNotice,
    message::{ComposeError, Request, compose},
};
use crate::{
    config::{Backoff, Destination, Forge, Notification},
    source::{Credentials, install_tls_provider, retry_after, root_cause},
};

/// How much of a refusal is searched for its reason.
const BODY_READ: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Timing {
    pub call: Duration,
    pub first_wait: Duration,
    pub longest_wait: Duration,
    /// The first wait after one of GitHub's secondary rate limits, which need not say when they end.
    pub rate_limit_wait: Duration,
    /// Counted from when the notice was queued, so that a backlog for a dead target is not retried notice by
    /// notice.
    pub retry_for: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            call: Duration::from_secs(10),
            first_wait: Duration::from_secs(1),
            longest_wait: Duration::from_secs(60),
            rate_limit_wait: Duration::from_secs(60),
            retry_for: Duration::from_secs(15 * 60),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Compose(#[from] ComposeError),
    #[error("cannot make the request: {0}")]
    Setup(String),
    #[error("no answer: {0}")]
    Unreachable(String),
    #[error("the answer was {status}")]
    Busy { status: StatusCode, retry_after: Duration },
    #[error("the answer was {0}, for a rate limit")]
    RateLimited(StatusCode),
    #[error("its certificate is not trusted ({0}): give its CA as a caFile under credentials")]
    Certificate(String),
    #[error("the answer was {0}, and redirects are not followed: give the final URL")]
    Redirected(StatusCode),
    #[error("the answer was {0}: check the URL, and the token and its rights")]
    Refused(StatusCode),
}

pub struct Sender {
    target: Notification,
    timing: Timing,
    credentials: Arc<Credentials>,
    /// Made on first use: that loads the system's certificates, and may fail. With it is the content of the
    /// `caFile` that it trusts.
    client: Option<(Client, Option<Vec<u8>>)>,
}

impl Sender {
    pub fn new(target: Notification, timing: Timing, credentials: Arc<Credentials>) -> Self {
        Self { target, timing, credentials, client: None }
    }

    pub async fn deliver(&mut self, queued_notice: &QueuedNotice) {
        let Timing { first_wait, longest_wait, mut rate_limit_wait, retry_for, .. } = self.timing;
        let mut backoff = Backoff::new(first_wait, longest_wait);
        let (release, event) = (queued_notice.notice.subject(), queued_notice.notice.event);
        while let Err(failure) = self.attempt(queued_notice).await {
            let asked = match failure {
                Failure::Busy { retry_after, .. } => Some(retry_after.min(retry_for)),
                Failure::RateLimited(_) => {
                    let wait = rate_limit_wait.min(retry_for);
                    rate_limit_wait = wait * 2;
                    Some(wait)
                }
                Failure::Unreachable(_) | Failure::Certificate(_) => Some(Duration::ZERO),
                _ => None,
            };
            let wait = asked.map(|asked| asked.max(backoff.next()));
            let Some(wait) = wait.filter(|_| queued_notice.queued.elapsed() < retry_for) else {
                tracing::warn!(to = %self, %release, ?event, "a notification was not delivered: {failure}");
                // The server's `Retry-After` applies to the next notice too.
                return sleep(asked.unwrap_or_default()).await;
            };
            tracing::info!(to = %self, %release, ?event, "a notification will be tried again: {failure}");
            sleep(wait).await;
        }
    }

    async fn attempt(&mut self, queued_notice: &QueuedNotice) -> Result<(), Failure> {
        let Some(Request { url, headers, body }) = compose(&self.target, queued_notice)? else {
            tracing::debug!(to = %self, release = queued_notice.notice.subject(), "no commit status applies");
            return Ok(());
        };
        let host = url.host_str().unwrap_or_default().to_owned();
        let request = self.client(&url)?.post(url).header("content-type", "application/json").body(body);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        match request.send().await {
            Ok(response) => self.check_response(response).await,
            Err(error) if error.is_builder() => Err(Failure::Setup(root_cause(error))),
            Err(error) => match root_cause(error).replace(&host, "the host") {
                cause if cause.contains("UnknownIssuer") => Err(Failure::Certificate(cause)),
                cause => Err(Failure::Unreachable(cause)),
            },
        }
    }

    async fn check_response(&self, response: Response) -> Result<(), Failure> {
        let (status, retry_after) = (response.status(), retry_after(response.headers(), Utc::now()));
        let busy = Failure::Busy { status, retry_after: retry_after.unwrap_or_default() };
        let is =
            |forge| matches!(&self.target.destination, Destination::CommitStatus(it) if it.forge == forge);
        match status.as_u16() {
            200..300 => Ok(()),
            300..400 => Err(Failure::Redirected(status)),
            429 if is(Forge::GitHub) && retry_after.is_none() => Err(Failure::RateLimited(status)),
            408 | 425 | 429 | 500.. => Err(busy),
            // GitHub's rate limits. Only the message tells a secondary one from a lack of rights.
            403 if retry_after.is_some() => Err(busy),
            403 => match says(response, "rate limit").await {
                true => Err(Failure::RateLimited(status)),
                false => Err(Failure::Refused(status)),
            },
            // Another status of the commit is being written.
            409 if is(Forge::GitLab) => Err(busy),
            // GitLab refuses to make a pending status pending.
            400 if is(Forge::GitLab) => {
                let is_repeat = says(response, "via :enqueue from :pending").await;
                if is_repeat { Ok(()) } else { Err(Failure::Refused(status)) }
            }
            _ => Err(Failure::Refused(status)),
        }
    }

    /// Of the `credentials` for the URL, only the CA is used. A login for git is not one for a notification.
    fn client(&mut self, url: &Url) -> Result<Client, Failure> {
        let ca_file = self.credentials.find(url, |entry| entry.ca_file.clone());
        let (bundle, certificates) = ca_file.as_deref().map(read_ca_file).transpose()?.unzip();
        if let Some((client, _)) = self.client.as_ref().filter(|(_, trusted)| *trusted == bundle) {
            return Ok(client.clone());
        }
        install_tls_provider();
        let builder = Client::builder()
            .user_agent(concat!("moorline/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .tls_certs_merge(certificates.unwrap_or_default())
            .timeout(self.timing.call);
        #[cfg(test)]
        let builder = builder.no_proxy();
        let client = builder.build().map_err(|error| Failure::Setup(root_cause(error)))?;
        self.client = Some((client.clone(), bundle));
        Ok(client)
    }
}

fn read_ca_file(file: &Path) -> Result<(Vec<u8>, Vec<Certificate>), Failure> {
    let unusable = |cause: &str| Failure::Setup(format!("cannot use the caFile {}: {cause}", file.display()));
    let bundle = fs::read(file).map_err(|error| unusable(&error.to_string()))?;
    let certificates = Certificate::from_pem_bundle(&bundle).ok().filter(|all| !all.is_empty());
    Ok((bundle, certificates.ok_or_else(|| unusable("it holds no PEM certificate"))?))
}

/// Whether the start of the body has these lower-case words.
async fn says(mut response: Response, words: &str) -> bool {
    let mut body = Vec::new();
    while body.len() < BODY_READ
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    String::from_utf8_lossy(&body).to_lowercase().contains(words)
}

/// Names the target by where its secret is kept. That tells two targets of one type apart without showing a
/// secret.
impl fmt::Display for Sender {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.target.destination {
            Destination::Slack { url } => write!(f, "Slack (URL in {url})"),
            Destination::Webhook { url, .. } => write!(f, "webhook (URL in {url})"),
            Destination::CommitStatus(status) => write!(f, "{:?} (token in {})", status.forge, status.token),
        }
    }
}
