//! Reading and checking the config file.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use super::{ClusterName, Config, Repository, is_local_path};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read the config file {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("{}{}: {message}", path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())]
    Invalid { path: PathBuf, line: Option<usize>, message: String },
}

/// Advice for a common mistake in text pasted from a web page, which the parser's own error does not explain.
fn paste_mistake(line: &str) -> Option<&'static str> {
    match line.trim_start_matches(' ') {
        rest if rest.starts_with('\t') => Some("a tab indents this line; use spaces"),
        rest if rest.starts_with("```") => Some("a Markdown code fence; remove it"),
        rest => rest.contains('\u{a0}').then_some("a no-break space; replace it with an ordinary one"),
    }
}

impl Config {
    /// Relative paths in the file start from its folder.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let unreadable = |cause| Error::Read { path: path.to_owned(), cause };
        let invalid = |line, message| Error::Invalid { path: path.to_owned(), line, message };
        let bytes = fs::read(path).map_err(unreadable)?;
        let text = super::decode_text(&bytes).map_err(|error| {
            invalid(Some(error.line), "this is not Unicode text: save it as UTF-8".to_owned())
        })?;
        let mut config: Self = serde_yaml::from_str(&text).map_err(|error| {
            let line = error.location().map(|place| place.line());
            let pasted =
                line.and_then(|line| text.lines().nth(line.saturating_sub(1))).and_then(paste_mistake);
            invalid(line, pasted.map_or_else(|| explain(&error), str::to_owned))
        })?;
        config.check().map_err(|message| invalid(None, message))?;
        // The path is not canonicalized, because a mounted ConfigMap's real folder is replaced at each update.
        config.resolve_paths(&std::path::absolute(path).map_err(unreadable)?.with_file_name(""));
        Ok(config)
    }

    fn check(&self) -> Result<(), String> {
        unique("repository name", self.repositories.iter().filter_map(|entry| entry.name.as_deref()))?;
        unique("cluster name", self.clusters.iter().map(|cluster| &*cluster.name))?;
        let mut clusters: Vec<_> = self.clusters.iter().map(|cluster| &cluster.name).collect();
        // Any name may turn out to be that of a cluster Secret.
        if !self.clusters_from.is_empty() {
            clusters.extend(self.repositories.iter().flat_map(Repository::named_clusters));
        }
        for (at, repository) in self.repositories.iter().enumerate() {
            repository.check(&clusters).map_err(|message| format!("repositories[{at}]: {message}"))?;
        }
        for (at, credential) in self.credentials.iter().enumerate() {
            credential.check().map_err(|message| format!("credentials[{at}]: {message}"))?;
        }
        for (at, rule) in self.signatures.iter().enumerate() {
            rule.check().map_err(|message| format!("signatures[{at}]: {message}"))?;
        }
        if let Some(access) = &self.access {
            access.check().map_err(|message| format!("access: {message}"))?;
        }
        unique("credential prefix", self.credentials.iter().map(|credential| &*credential.prefix))
    }

    fn resolve_paths(&mut self, folder: &Path) {
        let resolve_url = |url: &mut String| {
            if is_local_path(url) {
                let mut path = PathBuf::from(&url);
                resolve_path(&mut path, folder);
                *url = path.to_string_lossy().into_owned();
            }
        };
        for repository in &mut self.repositories {
            resolve_url(&mut repository.url);
            repository.allowed_urls.iter_mut().flatten().for_each(resolve_url);
            repository.trusted_keys.iter_mut().for_each(|path| resolve_path(path, folder));
            repository.assume.iter_mut().for_each(|path| resolve_path(path, folder));
            repository.aliases.iter_mut().for_each(|alias| resolve_url(&mut alias.url));
            for secret in [&mut repository.webhook_secret, &mut repository.sops_age_key].into_iter().flatten()
            {
                secret.resolve_path(folder);
            }
        }
        self.credentials.iter_mut().for_each(|credential| credential.resolve_paths(folder));
        self.signatures.iter_mut().for_each(|rule| resolve_path(&mut rule.cosign_key, folder));
        for cluster in &mut self.clusters {
            resolve_path(&mut cluster.kubeconfig, folder);
        }
        self.notifications.iter_mut().for_each(|notification| notification.resolve_paths(folder));
        self.access.iter_mut().for_each(|access| access.resolve_paths(folder));
    }
}

/// Expands `~`, and makes a relative path relative to `folder`.
pub(super) fn resolve_path(path: &mut PathBuf, folder: &Path) {
    *path = match (path.strip_prefix("~"), dirs::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(&path),
    };
}

impl Repository {
    fn named_clusters(&self) -> impl Iterator<Item = &ClusterName> {
        self.cluster.iter().chain(self.allowed_clusters.iter().flatten())
    }

    fn check(&self, clusters: &[&ClusterName]) -> Result<(), String> {
        if self.url.trim().is_empty() {
            return Err("`url` is missing: give a git URL or a folder".to_owned());
        }
        if self.has_tool_settings_without_tool() || (self.from.is_none() && !self.assume.is_empty()) {
            return Err("`aliases`, `assume`, `plugins` and `waive` go with `from`".to_owned());
        }
        if self.poll.is_some_and(|poll| poll.is_zero()) {
            return Err("`poll` is zero: give a time such as 10s".to_owned());
        }
        if self.allowed_urls.iter().flatten().any(|url| url.trim().is_empty()) {
            return Err("`allowedUrls` has an empty entry: remove it".to_owned());
        }
        if let Some(unknown) = self.named_clusters().find(|name| !clusters.contains(name)) {
            let hint = did_you_mean(unknown, clusters.iter().map(|name| &***name));
            let hint = hint.unwrap_or_else(|| "add it under `clusters`".to_owned());
            return Err(format!("there is no cluster named {unknown}: {hint}"));
        }
        match (&self.cluster, &self.allowed_clusters) {
            (Some(default), Some(allowed)) if !allowed.contains(default) => {
                Err(format!("its cluster {default} is not in its `allowedClusters`: add it there"))
            }
            _ => Ok(()),
        }
    }
}

fn unique<'a>(what: &str, names: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    match names.into_iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(format!("the {what} {name} is used twice: change or remove one")),
        None => Ok(()),
    }
}

fn did_you_mean<'a>(found: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let similarity = |name: &str| strsim::jaro_winkler(&found.to_lowercase(), &name.to_lowercase());
    let best =
        known.max_by(|a, b| similarity(a).total_cmp(&similarity(b))).filter(|name| similarity(name) > 0.8)?;
    Some(format!("did you mean `{best}`?"))
}

/// serde's message without its position or any quoted value, plus a suggestion for a misspelt field.
fn explain(error: &serde_yaml::Error) -> String {
    let text = error.to_string();
    let position = error.location().map(|at| format!(" at line {} column {}", at.line(), at.column()));
    let text = position.map_or(text.clone(), |position| text.replacen(&position, "", 1));
    let Some((found, expected)) = text.rsplit_once(", expected ") else { return text };
    if let Some((place, field)) = found.split_once("unknown field `") {
        // In `{password:hunter2}` the missing space makes the value a part of the field's name.
        let field = field.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).next().unwrap_or("");
        let hint = did_you_mean(field, expected.split('`').skip(1).step_by(2));
        return format!("{place}unknown field `{field}`: {}", hint.unwrap_or(format!("expected {expected}")));
    }
    match found.split_once("invalid type: ") {
        Some((place, _)) if expected.starts_with("struct ") => format!("{place}expected fields with values"),
        Some((place, _)) => format!("{place}expected {expected}"),
        None => text,
    }
}

#[cfg(test)]
mod tests {
    use super::{super::Secret, *};

    fn load(bytes: impl AsRef<[u8]>) -> (Result<Config, String>, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("config.yaml");
        fs::write(&path, bytes).unwrap();
        (Config::load(&path).map_err(|error| error.to_string()), folder)
    }

    fn refusal(text: &str) -> String {
        load(text).0.unwrap_err()
    }

    #[test]
    fn relative_paths_start_at_the_file() {
        let (config, folder) = load(
            "repositories:\n- {url: deploy, trustedKeys: [a.pub], serviceAccount: team/deployer}\n\
             - url: git@example.com:a/b.git\n\
             credentials: [{prefix: 'https://example.com/', password: {file: token}}]",
        );
        let config = config.unwrap();
        assert_eq!(Path::new(&config.repositories[0].url), folder.path().join("deploy"));
        assert_eq!(config.repositories[0].trusted_keys, [folder.path().join("a.pub")]);
        assert_eq!(config.repositories[0].service_account.as_ref().unwrap().to_string(), "team/deployer");
        assert_eq!(config.repositories[1].url, "git@example.com:a/b.git");
        assert_eq!(config.credentials[0].password, Some(Secret::File(folder.path().join("token"))));
    }

    #[test]
    fn files_saved_on_windows_read_the_same() {
        let text = "repositories:\n  - url: https://example.com/a.git\n    poll: 5s\n";
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let wide: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let clean = load(text).0.unwrap();
        assert_eq!(load(marked).0.unwrap(), clean);
        assert_eq!(load(wide).0.unwrap(), clean);
    }

    #[test]
    fn a_misspelt_field_gets_its_line_and_a_guess() {
        let message = refusal("repositories:\n  - url: a\n    alowedUrls: []\n");
        assert!(message.contains("config.yaml:3: "), "{message}");
        assert!(message.ends_with("unknown field `alowedUrls`: did you mean `allowedUrls`?"), "{message}");
    }

    #[test]
    fn a_pasted_secret_is_never_echoed() {
        for entry in [
            "{prefix: 'https://a/', password: s3cr3t}",
            "{prefix: 'https://a/', password: 53374}",
            "{prefix: 'https://a/', password: !s3cr3t x}",
            "{prefix: 'https://a/', password: {s3cr3t: x}}",
            "{prefix: 'https://a/', password: {value: s3cr3t}}",
            "{prefix: 'https://a/', password: {env: s3cr3t!}}",
            "{prefix: 'https://a/', password: [s3cr3t]}",
            "{prefix: 'https://a/', password:s3cr3t}",
            "{prefix: 'https://git:s3cr3t@a/'}",
            "https://git:s3cr3t@a/",
        ] {
            let message = refusal(&format!("credentials:\n  - {entry}\n"));
            assert!(!message.contains("s3cr3t") && !message.contains("53374"), "{message}");
        }
    }

    #[test]
    fn contradictions_are_refused() {
        let clusters = "clusters: [{name: prod, kubeconfig: a}, {name: test, kubeconfig: b}]";
        for (repositories, expected) in [
            ("{name: a, url: a}, {name: a, url: b}", "name a is used twice"),
            ("{name: a}", "`url` is missing"),
            ("{url: a, cluster: prd}", "did you mean `prod`?"),
            ("{url: a, allowedClusters: [other]}", "no cluster named other"),
            ("{url: a, cluster: prod, allowedClusters: [test]}", "not in its `allowedClusters`"),
            ("{url: a, serviceAccount: deployer}", "NAMESPACE/NAME"),
        ] {
            let message = refusal(&format!("repositories: [{repositories}]\n{clusters}"));
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_secret_loses_its_newline_and_may_not_be_empty() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let secret = Secret::File(file.path().to_owned());
        fs::write(&file, "pass word\r\n").unwrap();
        assert_eq!(secret.read().unwrap(), "pass word");
        fs::write(&file, "\n").unwrap();
        assert!(secret.read().unwrap_err().to_string().contains("is empty"));
    }
}
