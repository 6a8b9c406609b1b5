//! Commit statuses for GitHub, GitLab and Gitea.

use serde_json::json;
use url::Url;

use super::{
    Notice,
    message::{ComposeError, Request, title, truncate},
};
use crate::config::{CommitStatus, Forge, NotificationEvent};

/// Which repositories a target is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// The target lists this repository, so the repository's own host may get the token.
    Listed,
    /// The token goes only to the target's own API, so that no forge gets the token of another.
    All,
}

/// Returns `None` if the notice sets no commit status on this forge.
pub fn compose(
    status: &CommitStatus,
    scope: Scope,
    notice: &Notice,
) -> Result<Option<Request>, ComposeError> {
    let forge = status.forge;
    let (Some(commit), Some(state)) = (notice.commit_hash(), state(forge, notice.event)) else {
        return Ok(None);
    };
    let (authority, path) = notice.origin.split_once('/').unwrap_or_default();
    let mut url = match (&status.api, forge) {
        (Some(api), _) => Some(api.clone()),
        (None, _) if scope == Scope::Listed => api_of(forge, authority),
        (None, Forge::GitHub) => api_of(forge, "github.com"),
        (None, Forge::GitLab) => api_of(forge, "gitlab.com"),
        (None, Forge::Gitea) => None,
    }
    .ok_or(ComposeError::UnknownProject)?;
    if scope == Scope::All && !is_api_of(&url, authority) {
        return Ok(None);
    }

    let project = match &status.project {
        Some(project) => project,
        None if authority.is_empty() => return Err(ComposeError::UnknownProject),
        None => project_in(path, &url),
    };
    let route = match (forge, project.split_once('/')) {
        (Forge::GitLab, Some(_)) => vec!["projects", project],
        (_, Some((owner, name))) if !name.contains('/') => vec!["repos", owner, name],
        _ => return Err(ComposeError::UnknownProject),
    };
    let segments = url.path_segments_mut();
    segments
        .map_err(|()| ComposeError::UnknownProject)?
        .pop_if_empty()
        .extend(route)
        .extend(["statuses", commit]);

    let token = status.token.read()?;
    let (headers, name_field, limit) = match forge {
        Forge::GitHub => {
            let accept = ("accept", "application/vnd.github+json".into());
            (vec![("authorization", format!("Bearer {token}")), accept], "context", 140)
        }
        Forge::GitLab => (vec![("private-token", token)], "name", 255),
        Forge::Gitea => (vec![("authorization", format!("token {token}"))], "context", 255),
    };
    let name = format!("{}/{}", status.context, notice.subject());
    let body =
        json!({"state": state, name_field: name, "description": truncate(&description(notice), limit)});
    Ok(Some(Request { url, headers, body: body.to_string() }))
}

/// Drift says nothing about a commit.
fn state(forge: Forge, event: NotificationEvent) -> Option<&'static str> {
    match event {
        NotificationEvent::Deployed => Some("success"),
        NotificationEvent::Held => Some("pending"),
        NotificationEvent::Failed | NotificationEvent::RolledBack if forge == Forge::GitLab => Some("failed"),
        NotificationEvent::Failed | NotificationEvent::RolledBack => Some("failure"),
        NotificationEvent::Drifted
        | NotificationEvent::Degraded
        | NotificationEvent::Recovered
        | NotificationEvent::Requested => None,
    }
}

/// A port in an origin may be SSH's, so such a server's API is not guessed.
fn api_of(forge: Forge, host: &str) -> Option<Url> {
    let url = match forge {
        _ if host.is_empty() || host.contains(':') => return None,
        Forge::GitHub if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
        Forge::GitHub => format!("https://{host}/api/v3"),
        Forge::GitLab => format!("https://{host}/api/v4"),
        Forge::Gitea => format!("https://{host}/api/v1"),
    };
    url.parse().ok()
}

fn is_api_of(api: &Url, authority: &str) -> bool {
    let host = authority.rsplit_once(':').map_or(authority, |(host, _)| host).to_ascii_lowercase();
    api.host_str().is_some_and(|api| api == host || api.strip_prefix("api.") == Some(&host))
}

/// A forge that is served below a path has that path in its clone URLs too.
fn project_in<'a>(path: &'a str, api: &Url) -> &'a str {
    let root = api.path().rsplit_once("/api/").map_or("", |(root, _)| root.trim_start_matches('/'));
    let path = path.strip_prefix(root).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path);
    path.strip_suffix(".git").unwrap_or(path)
}

/// One line, without the characters beyond U+FFFF that make GitHub refuse the whole status.
fn description(notice: &Notice) -> String {
    let words = notice.message.split(|c: char| c.is_whitespace() || c.is_control() || c > '\u{ffff}');
    match words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").as_str() {
        "" => title(notice),
        message => format!("{}: {message}", title(notice)),
    }
}
