//! Recognising a rate limit, and remembering how long to leave a URL alone.

use std::{collections::HashMap, time::Duration};

use chrono::{DateTime, Utc};
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::time::Instant;
use url::{Position, Url};

use crate::config::Backoff;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A server cannot make a source wait longer than this.
const LONGEST_REQUESTED_PAUSE: Duration = Duration::from_secs(15 * 60);

/// Kept by URL and not by host, since a limit is often one login's, and other repositories may have their own.
#[derive(Default)]
pub struct RateLimits(Mutex<HashMap<String, Limit>>);

struct Limit {
    until: Instant,
    backoff: Backoff,
}

impl RateLimits {
    /// How long to wait before asking for `url`.
    pub fn remaining(&self, url: &Url) -> Option<Duration> {
        self.0.lock().get(key(url))?.until.checked_duration_since(Instant::now())
    }

    /// The pause doubles with each limit in a row, and is at least what the server requested.
    pub fn record(&self, url: &Url, requested: Option<Duration>) {
        let (mut limits, now) = (self.0.lock(), Instant::now());
        limits.retain(|_, limit| now < limit.until + LONGEST_REQUESTED_PAUSE);
        let limit = limits
            .entry(key(url).to_owned())
            .or_insert_with(|| Limit { until: now, backoff: Backoff::exact(FIRST_PAUSE, LONGEST_PAUSE) });
        limit.until =
            now + limit.backoff.next().max(requested.unwrap_or_default().min(LONGEST_REQUESTED_PAUSE));
    }

    pub fn clear(&self, url: &Url) {
        self.0.lock().remove(key(url));
    }
}

fn key(url: &Url) -> &str {
    &url[..Position::AfterPath]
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

/// GitHub answers a secondary rate limit with 403, and may say so only in the body.
pub fn mentions_rate_limit(body: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body).to_lowercase();
    ["rate limit", "abuse detection", "toomanyrequests"].iter().any(|words| text.contains(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_double_honour_the_server_and_end_with_an_answer() {
        let limits = RateLimits::default();
        let [url, other] = ["https://a/one?b", "https://a/two"].map(|url| Url::parse(url).unwrap());
        let pause = |requested: Option<u64>| {
            limits.record(&url, requested.map(Duration::from_secs));
            limits.remaining(&url).unwrap().as_secs()
        };
        assert_eq!([None, Some(0), None, Some(120), Some(u64::MAX)].map(pause), [1, 2, 4, 120, 900]);
        assert_eq!(limits.remaining(&other), None);
        limits.clear(&url);
        assert_eq!(pause(None), 1);
    }
}
