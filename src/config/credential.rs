//! Logins and keys for the URLs under a prefix.

use std::{
    fmt,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

use super::{GitHubApp, Secret, is_local_path, load::resolve_path};

/// The prefix that covers every OCI registry.
pub const ANY_REGISTRY: &str = "oci://";

/// How to reach the URLs under a prefix. Where several prefixes match, the longest counts.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Credential {
    pub prefix: String,
    pub username: Option<String>,
    /// With `ssh_key`, this is the key's passphrase.
    pub password: Option<Secret>,
    /// Sent as `Authorization: Bearer`.
    pub token: Option<Secret>,
    pub helper: Option<DockerHelper>,
    /// The content of a Docker `config.json`.
    pub docker_config: Option<Secret>,
    pub github_app: Option<GitHubApp>,
    pub ssh_key: Option<Secret>,
    /// Used in place of the user's own `known_hosts`.
    pub known_hosts: Option<PathBuf>,
    /// PEM certificates to trust beside the system's.
    pub ca_file: Option<PathBuf>,
}

impl Credential {
    /// Whether it says how to log in over HTTP.
    pub fn has_login(&self) -> bool {
        self.login_fields().next().is_some()
    }

    fn login_fields(&self) -> impl Iterator<Item = &'static str> {
        let fields = [
            ("password", self.password.is_some()),
            ("token", self.token.is_some()),
            ("helper", self.helper.is_some()),
            ("dockerConfig", self.docker_config.is_some()),
            ("githubApp", self.github_app.is_some()),
        ];
        fields.into_iter().filter_map(|(field, is_set)| is_set.then_some(field))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let logins: Vec<_> = self.login_fields().collect();
        let is_per_registry = self.helper.is_some() || self.docker_config.is_some();
        if let [first, second, ..] = logins[..] {
            return Err(format!("it has both a `{first}` and a `{second}`: keep one"));
        }
        if self.prefix == ANY_REGISTRY {
            // A cloud's helper may give its token for any host, and a repository chooses the host.
            let problem = "the prefix oci:// covers every registry, so it needs `dockerConfig`, which keeps a \
                           login for each: otherwise add the host";
            return if self.docker_config.is_some() { Ok(()) } else { Err(problem.to_owned()) };
        }
        let authority = self.prefix.split_once("://").and_then(|(_, rest)| rest.split('/').next());
        let user = authority.and_then(|authority| authority.rsplit_once('@')).map(|(user, _)| user);
        let is_http = self.prefix.starts_with("https://") || self.prefix.starts_with("http://");
        let problem = if is_local_path(&self.prefix) || authority == Some("") {
            "`prefix` must start with a scheme and a host, such as https://git.example.com/"
        } else if user.is_some_and(|user| user.contains(':') || !self.prefix.starts_with("ssh://")) {
            "`prefix` holds a login: give that as `username` and `password`"
        } else if is_per_registry && !self.prefix.starts_with(ANY_REGISTRY) {
            "`helper` and `dockerConfig` log in to registries: start `prefix` with oci://"
        } else if self.github_app.is_some() && !is_http {
            "a GitHub App logs in over HTTPS: give a `prefix` such as https://github.com/acme/"
        } else {
            return Ok(());
        };
        Err(problem.to_owned())
    }

    pub(super) fn resolve_paths(&mut self, folder: &Path) {
        let secrets = [&mut self.password, &mut self.token, &mut self.docker_config, &mut self.ssh_key];
        for secret in secrets.into_iter().flatten().chain(self.github_app.as_mut().map(|app| &mut app.key)) {
            secret.resolve_path(folder);
        }
        for path in [&mut self.known_hosts, &mut self.ca_file].into_iter().flatten() {
            resolve_path(path, folder);
        }
    }
}

/// The NAME of a program `docker-credential-NAME` on `PATH`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DockerHelper(String);

#[derive(Debug, thiserror::Error)]
#[error("a helper is the NAME of a program docker-credential-NAME on PATH, such as ecr-login")]
pub struct InvalidHelper;

impl DockerHelper {
    const PROGRAM_PREFIX: &str = "docker-credential-";

    pub fn program(&self) -> String {
        format!("{}{}", Self::PROGRAM_PREFIX, self.0)
    }
}

impl FromStr for DockerHelper {
    type Err = InvalidHelper;
    fn from_str(name: &str) -> Result<Self, InvalidHelper> {
        let fits = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if name.is_empty() || name.starts_with(Self::PROGRAM_PREFIX) || !name.chars().all(fits) {
            return Err(InvalidHelper);
        }
        Ok(Self(name.to_owned()))
    }
}

impl fmt::Display for DockerHelper {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

written_as_string!(DockerHelper);

#[cfg(test)]
mod tests {
    use super::*;

    fn check(entry: &str) -> Result<(), String> {
        serde_yaml::from_str::<Credential>(entry).map_err(|error| error.to_string())?.check()
    }

    #[test]
    fn a_login_must_fit_its_prefix() {
        let app = "githubApp: {id: 1, installation: 2, key: {env: KEY}}";
        for entry in [
            "{prefix: 'oci://123.example.com/', helper: ecr-login}",
            "{prefix: 'oci://', dockerConfig: {env: A}, caFile: ca.pem}",
            &format!("{{prefix: 'https://github.com/acme/', {app}}}"),
        ] {
            assert_eq!(check(entry), Ok(()), "{entry}");
        }
        for (entry, expected) in [
            ("{prefix: 'oci://', password: {env: A}}", "covers every registry"),
            ("{prefix: 'oci://', helper: gcloud}", "covers every registry"),
            ("{prefix: 'oci://', helper: a, token: {env: A}}", "both a `token` and a `helper`"),
            ("{prefix: 'https://', dockerConfig: {env: A}}", "a scheme and a host"),
            ("{prefix: 'https://example.com/', helper: a}", "start `prefix` with oci://"),
            ("{prefix: 'oci://', helper: ../a}", "docker-credential-NAME"),
            ("{prefix: 'oci://', helper: docker-credential-a}", "docker-credential-NAME"),
            (&format!("{{prefix: 'ssh://github.com/', {app}}}"), "over HTTPS"),
        ] {
            let message = check(entry).unwrap_err();
            assert!(message.contains(expected), "{entry}: {message}");
        }
    }
}
