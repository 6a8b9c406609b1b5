//! Where the daemon reports changes of state.

use std::path::Path;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{ReleaseName, RepositoryName, Secret};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NotificationEvent {
    Deployed,
    Failed,
    RolledBack,
    Drifted,
    Held,
    Degraded,
    Recovered,
    /// A signed-in user has asked for an action.
    Requested,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "RawNotification")]
pub struct Notification {
    pub destination: Destination,
    /// `None` means every event.
    pub events: Option<Vec<NotificationEvent>>,
    /// `None` means every repository.
    pub repositories: Option<Vec<RepositoryName>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Slack { url: Secret },
    Webhook { url: Secret, secret: Option<Secret> },
    CommitStatus(CommitStatus),
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommitStatus {
    pub forge: Forge,
    pub token: Secret,
    pub api: Option<Url>,
    /// Such as `owner/name`.
    pub project: Option<String>,
    /// The prefix of the commit status's name, before the release.
    pub context: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forge {
    GitHub,
    GitLab,
    Gitea,
}

impl Notification {
    pub fn wants(&self, event: NotificationEvent, repository: &RepositoryName) -> bool {
        self.events.as_ref().is_none_or(|events| events.contains(&event))
            && self.repositories.as_ref().is_none_or(|names| names.contains(repository))
    }

    /// Makes relative files relative to `folder`.
    pub(super) fn resolve_paths(&mut self, folder: &Path) {
        let (first, second) = match &mut self.destination {
            Destination::Slack { url } => (url, None),
            Destination::Webhook { url, secret } => (url, secret.as_mut()),
            Destination::CommitStatus(status) => (&mut status.token, None),
        };
        [first].into_iter().chain(second).for_each(|secret| secret.resolve_path(folder));
    }
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidNotification {
    #[error("a notification of this type needs `{0}`, as {{file: PATH}} or {{env: NAME}}")]
    Missing(&'static str),
    #[error("a notification of this type takes no `{0}`: remove it")]
    Misplaced(&'static str),
    #[error("a notification's `{0}` is empty, so it would never be sent: leave the field out to mean all")]
    Empty(&'static str),
    #[error(
        "`api` must be a plain http(s) URL with no login or query, such as https://git.example.com/api/v1"
    )]
    Api,
    #[error("a gitea notification needs `api`, or `repositories` whose server is to be called")]
    NoServer,
    #[error(
        "`project` must be a path such as owner/name, and needs `repositories` to say whose commits it has"
    )]
    Project,
    #[error("`context` must be at most 63 lower-case letters, digits and dashes")]
    Context,
}

/// One flat struct, because a tagged enum would lose the line of a misspelt field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawNotification {
    r#type: Type,
    events: Option<Vec<NotificationEvent>>,
    repositories: Option<Vec<RepositoryName>>,
    url: Option<Secret>,
    secret: Option<Secret>,
    token: Option<Secret>,
    api: Option<String>,
    project: Option<String>,
    context: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Slack,
    Webhook,
    GitHub,
    GitLab,
    Gitea,
}

impl TryFrom<RawNotification> for Notification {
    type Error = InvalidNotification;

    fn try_from(mut raw: RawNotification) -> Result<Self, InvalidNotification> {
        let mut url = || raw.url.take().ok_or(InvalidNotification::Missing("url"));
        let destination = match raw.r#type {
            Type::Slack => Destination::Slack { url: url()? },
            Type::Webhook => Destination::Webhook { url: url()?, secret: raw.secret.take() },
            Type::GitHub => raw.take_commit_status(Forge::GitHub)?,
            Type::GitLab => raw.take_commit_status(Forge::GitLab)?,
            Type::Gitea => raw.take_commit_status(Forge::Gitea)?,
        };
        let RawNotification { events, repositories, url, secret, token, api, project, context, .. } = raw;
        let unused_fields = [
            url.map(|_| "url"),
            secret.map(|_| "secret"),
            token.map(|_| "token"),
            api.map(|_| "api"),
            project.map(|_| "project"),
            context.map(|_| "context"),
        ];
        if let Some(field) = unused_fields.into_iter().flatten().next() {
            Err(InvalidNotification::Misplaced(field))
        } else if events.as_ref().is_some_and(Vec::is_empty) {
            Err(InvalidNotification::Empty("events"))
        } else if repositories.as_ref().is_some_and(Vec::is_empty) {
            Err(InvalidNotification::Empty("repositories"))
        } else {
            Ok(Self { destination, events, repositories })
        }
    }
}

impl RawNotification {
    fn take_commit_status(&mut self, forge: Forge) -> Result<Destination, InvalidNotification> {
        let token = self.token.take().ok_or(InvalidNotification::Missing("token"))?;
        let api = self.api.take().map(|text| plain_url(&text).ok_or(InvalidNotification::Api)).transpose()?;
        if forge == Forge::Gitea && api.is_none() && self.repositories.is_none() {
            return Err(InvalidNotification::NoServer);
        }
        let project = self.project.take();
        let is_path = |text: &str| text.contains('/') && text.split('/').all(|part| !part.is_empty());
        if project.as_ref().is_some_and(|project| !is_path(project) || self.repositories.is_none()) {
            return Err(InvalidNotification::Project);
        }
        let context = self.context.take().unwrap_or_else(|| "moorline".into());
        context.parse::<ReleaseName>().map_err(|_| InvalidNotification::Context)?;
        Ok(Destination::CommitStatus(CommitStatus { forge, token, api, project, context }))
    }
}

fn plain_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let has_extras = url.authority().contains('@') || url.query().or(url.fragment()).is_some();
    (matches!(url.scheme(), "http" | "https") && !has_extras).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::{super::Config, *};

    fn load(text: &str) -> (Result<Config, String>, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config.yaml");
        std::fs::write(&path, text).unwrap();
        (Config::load(&path).map_err(|error| error.to_string()), folder)
    }

    #[test]
    fn secret_files_are_found_beside_the_config() {
        let (config, folder) =
            load("notifications: [{type: webhook, url: {file: url}, secret: {file: key}}]");
        let beside = |name| Secret::File(folder.path().join(name));
        let expected = Destination::Webhook { url: beside("url"), secret: Some(beside("key")) };
        assert_eq!(config.unwrap().notifications[0].destination, expected);
    }

    #[test]
    fn a_bad_entry_is_refused_without_echoing_a_secret() {
        for (entry, cause) in [
            ("type: slack", "needs `url`"),
            ("type: slack, url: 'https://example.com/s3cr3t'", "where the secret is kept"),
            ("type: slack, url: {env: A}, token: {env: B}", "takes no `token`"),
            ("type: slack, url: {env: A}, event: [held]", "did you mean `events`"),
            ("type: slack, url: {env: A}, events: [rolledback]", "rolledBack"),
            ("type: slack, url: {env: A}, events: []", "never be sent"),
            ("type: teams, url: {env: A}", "webhook"),
            ("type: github", "needs `token`"),
            ("type: gitea, token: {env: A}", "needs `api`"),
            ("type: gitlab, token: {env: A}, api: 'https://me:s3cr3t@example.com/'", "no login"),
            ("type: gitlab, token: {env: A}, project: a/b", "needs `repositories`"),
            ("type: github, token: {env: A}, context: 'A b'", "lower-case"),
        ] {
            let error = load(&format!("notifications:\n- {{{entry}}}")).0.unwrap_err();
            assert!(error.contains(cause) && error.contains(":2: "), "{entry}: {error}");
            assert!(!error.contains("s3cr3t"), "{error}");
        }
    }
}
