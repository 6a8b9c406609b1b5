//! From a source's URL and revision to its files, with the login that Argo CD's Secrets have for it.

use super::{
    installation::{Installation, Texts},
    source::SourceFields,
};
use crate::{
    compat::{Artifact, Known, Stop, refuse},
    config::{Credential, GitHubApp, GitHubAppId, Hidden, Reference, Secret, VersionRange, is_local_path},
    release::{Archive, Chart, Remote, Source, SourceAccess, has_credentials},
};

pub struct Finder<'a> {
    pub known: &'a dyn Known,
    pub installation: &'a Installation,
    /// A Secret that is scoped to another project is not used.
    pub project: &'a str,
}

/// Argo CD's form for comparing URLs.
pub fn normalized(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let url = if !url.contains("://") && url.contains('@') { url.replacen(':', "/", 1) } else { url };
    url.trim_start_matches("ssh://").trim_end_matches('/').trim_end_matches(".git").to_owned()
}

impl Finder<'_> {
    pub fn source(&self, fields: &SourceFields) -> Result<Artifact, Stop> {
        let (url, revision) = (fields.url.trim(), fields.target_revision.trim());
        if fields.chart.is_empty() {
            return self.repository(url, revision);
        } else if revision.is_empty() {
            return refuse("a chart needs a targetRevision");
        }
        let version =
            revision.parse::<VersionRange>().or_else(|error| refuse(format!("targetRevision: {error}")))?;
        let repo = if url.contains("://") { url.to_owned() } else { format!("oci://{url}") };
        let access = self.access(url, &repo)?;
        let chart = Chart { repo, name: fields.chart.clone(), version: Some(version) };
        Ok(Artifact::remote(Source { chart: Some(chart), ..self.polled() }, access))
    }

    /// A git repository, or an OCI artifact.
    pub fn repository(&self, url: &str, revision: &str) -> Result<Artifact, Stop> {
        let revision = Some(revision).filter(|revision| !matches!(*revision, "" | "HEAD"));
        if url.is_empty() {
            return refuse("repoURL is missing");
        } else if self.known.is_own(url, revision) {
            return Ok(Artifact::Own);
        } else if is_local_path(url) {
            return refuse(format!(
                "repoURL: {url} is no URL; if it stands for this repository, pass it to --alias"
            ));
        }
        let remote = Some(Remote { url: url.to_owned(), reference: revision.map(reference).transpose()? });
        let (oci, git) = if url.starts_with("oci://") { (remote, None) } else { (None, remote) };
        Ok(Artifact::remote(Source { git, oci, ..self.polled() }, self.access(url, url)?))
    }

    fn polled(&self) -> Source {
        Source { interval: Some(self.installation.poll_interval()), ..Source::default() }
    }

    /// One of `helm.valueFiles` that is a URL.
    pub fn download(&self, url: &str) -> Result<Artifact, Stop> {
        let scheme = url.split("://").next().unwrap_or_default();
        let allowed = self.installation.setting("helm.valuesFileSchemes").unwrap_or("https, http");
        if !matches!(scheme, "http" | "https") {
            return refuse(format!(
                "helm.valueFiles: the scheme {scheme} needs a Helm plugin, and moorline runs none"
            ));
        } else if !allowed.split(',').any(|listed| listed.trim() == scheme) {
            return refuse(format!(
                "helm.valueFiles: helm.valuesFileSchemes in argocd-cm does not allow {scheme}"
            ));
        } else if has_credentials(url) {
            return refuse(
                "helm.valueFiles: a URL holds a login; give that under `credentials` in the config",
            );
        }
        let archive = Some(Archive { url: url.to_owned(), sha256: None });
        Ok(Artifact::remote(Source { archive, ..Source::default() }, SourceAccess::default()))
    }

    /// The URLs of the repository Secrets that are scoped to the project, which may always use them.
    pub fn scoped_urls(&self) -> Result<Vec<String>, Stop> {
        let secrets = self.secrets("repository")?.into_iter();
        Ok(secrets
            .filter(|it| text(it, "project") == self.project)
            .map(|it| text(&it, "url").to_owned())
            .collect())
    }

    fn secrets(&self, of_type: &str) -> Result<Vec<Texts>, Stop> {
        Ok(self
            .installation
            .secrets(self.known, of_type)?
            .objects
            .iter()
            .map(|secret| secret.texts())
            .collect())
    }

    /// `written` is the URL as Argo CD has it, and `url` as moorline fetches it.
    fn access(&self, written: &str, url: &str) -> Result<SourceAccess, Stop> {
        if has_credentials(url) {
            return refuse("repoURL holds a login; put that into a repository Secret");
        }
        let wanted = normalized(written);
        let mut own = self.secrets("repository")?;
        own.retain(|secret| normalized(text(secret, "url")) == wanted);
        let own = [self.project, ""]
            .into_iter()
            .find_map(|project| own.iter().find(|it| text(it, "project") == project));
        let mut shared = self.secrets("repo-creds")?;
        // A prefix that ends in a slash is no prefix of `acme-other`, though `normalized` drops that slash.
        shared.retain(|secret| {
            let prefix = normalized(text(secret, "url"));
            let is_below = wanted == prefix || wanted.starts_with(&format!("{prefix}/"));
            covers(&prefix, &wanted) && (is_below || !text(secret, "url").ends_with('/'))
        });
        let shared = shared.iter().max_by_key(|secret| text(secret, "url").len());

        let mut access = SourceAccess::default();
        for secret in own.into_iter().chain(shared) {
            if access.credential.is_none() {
                access.credential = credential(secret, url)?;
            }
            access.registry.uses_plain_http |= text(secret, "insecureOCIForceHttp") == "true";
        }
        if url.starts_with("ssh://") || !url.contains("://") {
            let mut hosts = self.installation.config_map(self.known, "argocd-ssh-known-hosts-cm")?;
            access.known_hosts = hosts.remove("ssh_known_hosts");
        } else if let Some(host) = url::Url::parse(url).ok().as_ref().and_then(url::Url::host_str) {
            access.certificates =
                self.installation.config_map(self.known, "argocd-tls-certs-cm")?.remove(host);
        }
        Ok(access)
    }
}

fn text<'a>(secret: &'a Texts, key: &str) -> &'a str {
    secret.get(key).map_or("", |text| text.trim())
}

/// Argo CD compares plain prefixes. Here a host must match whole, so that no login goes to a longer name.
fn covers(prefix: &str, url: &str) -> bool {
    let has_path = prefix.rsplit("://").next().is_some_and(|rest| rest.contains('/'));
    !prefix.is_empty()
        && url
            .strip_prefix(prefix)
            .is_some_and(|rest| has_path || rest.is_empty() || rest.starts_with(['/', ':']))
}

fn credential(secret: &Texts, url: &str) -> Result<Option<Credential>, Stop> {
    let has = |key: &&str| !matches!(text(secret, key), "" | "false");
    let unsupported = ["tlsClientCertKey", "gcpServiceAccountKey", "useAzureWorkloadIdentity", "proxy"];
    if let Some(key) = unsupported.into_iter().find(has) {
        return refuse(format!("the repository Secret for {url} has {key}, which moorline cannot honour"));
    }
    let hidden = |key| has(&key).then(|| Secret::Value(Hidden::new(text(secret, key).to_owned())));
    let mut credential = Credential { prefix: url.to_owned(), ..Credential::default() };
    if let Some(key) = hidden("githubAppPrivateKey") {
        let number = |key| text(secret, key).parse().ok();
        let Some((id, installation)) = number("githubAppID").zip(number("githubAppInstallationID")) else {
            return refuse(format!(
                "the repository Secret for {url} needs githubAppID and githubAppInstallationID"
            ));
        };
        credential.github_app = Some(GitHubApp { id: GitHubAppId::App(id), installation, key });
    } else if let Some(password) = hidden("password") {
        credential.username = has(&"username").then(|| text(secret, "username").to_owned());
        credential.password = Some(password);
    } else {
        (credential.token, credential.ssh_key) = (hidden("bearerToken"), hidden("sshPrivateKey"));
    }
    Ok((credential.has_login() || credential.ssh_key.is_some()).then_some(credential))
}

/// A revision that reads as a range, and not as one version, picks among the tags.
fn reference(revision: &str) -> Result<Reference, Stop> {
    let is_range = revision.contains(['*', '^', '~', '<', '>', '=', '|', ' ']) || revision.ends_with(".x");
    match revision.parse::<VersionRange>() {
        Ok(range) if is_range => Ok(Reference::Range(range)),
        _ => revision.parse().or_else(|error| refuse(format!("targetRevision: {error}"))),
    }
}
