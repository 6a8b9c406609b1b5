//! Sending one notice to one target. Logs never contain a URL, or a response body, which may repeat the URL.

use std::{fmt, time::Duration};

use chrono::{DateTime, Utc};
use http::{HeaderMap, StatusCode};
use reqwest::{Client, Response, redirect};
use tokio::time::sleep;

use super::{
    QueuedNotice,
    message::{ComposeError, Request, compose},
};
use crate::{
    config::{Backoff, Destination, Forge, Notification},
    source::{install_tls_provider, root_cause},
};

#[derive(Clone, Copy)]
pub struct Timing {
    pub call: Duration,
    pub first_wait: Duration,
    pub longest_wait: Duration,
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
    #[error("the answer was {0}, and redirects are not followed: give the final URL")]
    Redirected(StatusCode),
    #[error("the answer was {0}: check the URL, and the token and its rights")]
    Refused(StatusCode),
}

pub struct Sender {
    target: Notification,
    timing: Timing,
    /// Made on first use: that loads the system's certificates, and may fail.
    client: Option<Client>,
}

impl Sender {
    pub fn new(target: Notification, timing: Timing) -> Self {
        Self { target, timing, client: None }
    }

    pub async fn deliver(&mut self, queued_notice: &QueuedNotice) {
        let Timing { first_wait, longest_wait, retry_for, .. } = self.timing;
        let mut backoff = Backoff::new(first_wait, longest_wait);
        let (release, event) = (queued_notice.notice.subject(), queued_notice.notice.event);
        while let Err(failure) = self.attempt(queued_notice).await {
            let asked = match failure {
                Failure::Busy { retry_after, .. } => Some(retry_after.min(retry_for)),
                Failure::Unreachable(_) => Some(Duration::ZERO),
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
        let request = self.client()?.post(url).header("content-type", "application/json").body(body);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        match request.send().await {
            Ok(response) => self.check_response(response).await,
            Err(error) if error.is_builder() => Err(Failure::Setup(root_cause(error))),
            Err(error) => Err(Failure::Unreachable(root_cause(error).replace(&host, "the host"))),
        }
    }

    async fn check_response(&self, mut response: Response) -> Result<(), Failure> {
        let (status, retry_after) = (response.status(), retry_after(response.headers(), Utc::now()));
        let busy = Failure::Busy { status, retry_after: retry_after.unwrap_or_default() };
        let is_gitlab =
            matches!(&self.target.destination, Destination::CommitStatus(it) if it.forge == Forge::GitLab);
        match status.as_u16() {
            200..300 => Ok(()),
            300..400 => Err(Failure::Redirected(status)),
            408 | 425 | 429 | 500.. => Err(busy),
            // GitHub's rate limits.
            403 if retry_after.is_some() => Err(busy),
            // Another status of the commit is being written.
            409 if is_gitlab => Err(busy),
            // GitLab refuses to make a pending status pending.
            400 if is_gitlab => {
                let start = response.chunk().await.ok().flatten().unwrap_or_default();
                let is_repeat = String::from_utf8_lossy(&start).contains("via :enqueue from :pending");
                if is_repeat { Ok(()) } else { Err(Failure::Refused(status)) }
            }
            _ => Err(Failure::Refused(status)),
        }
    }

    fn client(&mut self) -> Result<Client, Failure> {
        if let Some(client) = &self.client {
            return Ok(client.clone());
        }
        install_tls_provider();
        let builder = Client::builder()
            .user_agent(concat!("moorline/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .timeout(self.timing.call);
        #[cfg(test)]
        let builder = builder.no_proxy();
        let client = builder.build().map_err(|error| Failure::Setup(root_cause(error)))?;
        Ok(self.client.insert(client).clone())
    }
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

/// `Retry-After` in seconds or as a date, or else the end of an exhausted GitHub rate limit.
pub fn retry_after(headers: &HeaderMap, now: DateTime<Utc>) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let until = match header("retry-after") {
        Some(text) => match text.parse() {
            Ok(seconds) => return Some(Duration::from_secs(seconds)),
            Err(_) => DateTime::parse_from_rfc2822(text).ok()?.to_utc(),
        },
        None if header("x-ratelimit-remaining")? == "0" => {
            DateTime::from_timestamp(header("x-ratelimit-reset")?.parse().ok()?, 0)?
        }
        None => return None,
    };
    Some((until - now).to_std().unwrap_or_default())
}
