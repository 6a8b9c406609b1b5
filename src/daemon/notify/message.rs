//! A notice as the request that its target expects.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use url::Url;

use super::{Notice, QueuedNotice, forge};
use crate::config::{Destination, Notification, NotificationEvent, Secret, SecretError};

/// A POST of JSON. It has no `Debug`, as its URL and headers hold secrets.
pub struct Request {
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ComposeError {
    #[error(transparent)]
    Secret(#[from] SecretError),
    #[error("{0} does not hold an http(s) URL")]
    Url(Secret),
    #[error("the repository's URL does not tell where its statuses go: set `api` and `project`")]
    UnknownProject,
    #[error("the signing secret cannot be used as a key")]
    Key,
}

/// Returns `None` if the notice does not apply to this target. Secrets are read at each call, so they can be
/// rotated.
pub fn compose(target: &Notification, queued_notice: &QueuedNotice) -> Result<Option<Request>, ComposeError> {
    let notice = &queued_notice.notice;
    match &target.destination {
        Destination::Slack { url } => {
            Ok(Some(Request { url: read_url(url)?, headers: Vec::new(), body: slack(notice).to_string() }))
        }
        Destination::Webhook { url, secret } => {
            let body = webhook(queued_notice).to_string();
            let mut headers = vec![("x-moorline-delivery", queued_notice.id.clone())];
            if let Some(secret) = secret {
                headers.push(("x-moorline-signature", signature(&secret.read()?, &body)?));
            }
            Ok(Some(Request { url: read_url(url)?, headers, body }))
        }
        Destination::CommitStatus(status) => {
            let scope = if target.repositories.is_some() { forge::Scope::Listed } else { forge::Scope::All };
            forge::compose(status, scope, notice)
        }
    }
}

fn read_url(secret: &Secret) -> Result<Url, ComposeError> {
    let url = Url::parse(&secret.read()?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| ComposeError::Url(secret.clone()))
}

fn webhook(QueuedNotice { notice, id, .. }: &QueuedNotice) -> Value {
    let mut json = json!({
        "id": id,
        "time": notice.time,
        "event": notice.event,
        "repository": notice.repository,
        "release": notice.release.as_ref().map(|_| notice.subject()),
        "origin": notice.origin,
        "commit": notice.commit,
        "revision": notice.revision,
        "message": notice.message,
    });
    if let Some(by) = &notice.by {
        json["by"] = json!(by);
    }
    json
}

pub fn signature(secret: &str, body: &str) -> Result<String, ComposeError> {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).map_err(|_| ComposeError::Key)?;
    Ok(format!("sha256={}", hex::encode(mac.chain_update(body).finalize().into_bytes())))
}

/// The message goes in a code block, which turns off markup and mentions in all Slack-compatible services.
/// Slack still interprets `<...>` there, so that is escaped.
fn slack(notice: &Notice) -> Value {
    let mut text = format!("{}: *{}*", title(notice), notice.subject());
    if let Some(commit) = notice.commit_hash() {
        text += &format!(" at `{commit:.8}`");
    }
    let message = notice.message.replace(|c: char| c.is_control() && c != '\n', " ").replace('`', "'");
    if !message.trim().is_empty() {
        let escaped = message.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        text += &format!("\n```\n{escaped}\n```");
    }
    json!({"text": text, "unfurl_links": false, "unfurl_media": false})
}

pub fn title(notice: &Notice) -> String {
    let event = match notice.event {
        NotificationEvent::Deployed => "Deployed",
        NotificationEvent::Failed => "Failed",
        NotificationEvent::RolledBack => "Rolled back",
        NotificationEvent::Drifted => "Drifted",
        NotificationEvent::Held if notice.awaits_stage => "Waiting for its stage",
        NotificationEvent::Held => "Held for approval",
        NotificationEvent::Degraded => "Degraded",
        NotificationEvent::Recovered => "Recovered",
        NotificationEvent::Requested => "Requested",
    };
    notice.revision.map_or(event.into(), |revision| format!("{event} (revision {revision})"))
}

/// At most `limit` characters, of which the last marks a cut.
pub fn truncate(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

impl Notice {
    /// The commit, if it is a hash, and so safe in a URL and in markup.
    pub(super) fn commit_hash(&self) -> Option<&str> {
        self.commit.as_deref().filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_hexdigit()))
    }
}
