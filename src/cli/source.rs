//! SOURCE and its flags, and the repositories that they select together with the config file.

use std::{collections::BTreeSet, time::Duration};

use super::Error;
use crate::{
    config::{Config, Namespace, Reference, Repository, RepositoryName, UnitName},
    plan::Naming,
    release::{DeclaredBy, ReleaseRef},
    source::identify,
};

#[derive(Clone, clap::Args)]
pub struct SourceArgs {
    /// A git URL, or a folder, which is read as it is [default: the repositories of --config]
    #[arg(env = "MOORLINE_SOURCE", hide_env_values = true)]
    pub source: Option<String>,
    /// A branch, tag, commit, refs/... or semver:RANGE [default: the remote's HEAD]
    #[arg(long = "ref", env = "MOORLINE_REF", value_name = "REF")]
    pub reference: Option<Reference>,
    /// A folder or file within SOURCE
    #[arg(long, env = "MOORLINE_PATH")]
    pub path: Option<String>,
    /// The repository's name [default: from its URL and path]. Without a SOURCE, picks one from --config
    #[arg(long, env = "MOORLINE_NAME")]
    pub name: Option<RepositoryName>,
    /// The namespace for releases that name none [default: default]
    #[arg(short, long, env = "MOORLINE_NAMESPACE")]
    pub namespace: Option<Namespace>,
    /// Only this release, as NAME, NAME@CLUSTER, REPOSITORY/NAME or Kind/NAMESPACE/NAME, though all are read; may be repeated
    #[arg(
        long = "release",
        env = "MOORLINE_RELEASE",
        value_name = "NAME",
        value_delimiter = ',',
        value_parser = |typed: &str| DeclaredBy::typed_as_name(typed).parse::<ReleaseRef<UnitName>>()
    )]
    pub releases: Vec<ReleaseRef<UnitName>>,
    #[command(flatten)]
    pub tool: super::tool::ToolArgs,
}

#[derive(Clone, Default, clap::Args)]
pub struct WaitArgs {
    /// Do not wait for health, so that prune follows apply. Hooks are still awaited
    #[arg(long, env = "MOORLINE_NO_WAIT", value_parser = clap::builder::BoolishValueParser::new())]
    pub no_wait: bool,
    /// How long to wait for each release, such as 90s [default: its health.timeout]
    #[arg(long, env = "MOORLINE_TIMEOUT", value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub timeout: Option<Duration>,
}

impl SourceArgs {
    /// SOURCE, or else the config's repositories. Never empty. A `name` is there only if the user wrote it,
    /// since that is what lets a repository take over the state of another origin; see [`name_of`].
    pub fn repositories(&self, config: &Config) -> Result<Vec<Repository>, Error> {
        let (repositories, _) = self.choose(config)?;
        self.check_releases(&repositories)?;
        Ok(repositories)
    }

    /// As [`Self::repositories`], for a command that can look a SOURCE up in the stored state.
    pub fn repositories_to_look_up(&self, config: &Config) -> Result<(Vec<Repository>, Naming), Error> {
        let (repositories, naming) = self.choose(config)?;
        self.tool.check_for_deploy(&repositories)?;
        match &naming {
            Naming::Source { expected: Some(name) } if self.name.is_none() => self.check_releases_in(name)?,
            _ => self.check_releases(&repositories)?,
        }
        Ok((repositories, naming))
    }

    fn choose(&self, config: &Config) -> Result<(Vec<Repository>, Naming), Error> {
        let (mut repositories, naming) = self.choose_as_configured(config)?;
        repositories.iter_mut().try_for_each(|repository| self.tool.add_to(repository))?;
        Ok((repositories, naming))
    }

    fn choose_as_configured(&self, config: &Config) -> Result<(Vec<Repository>, Naming), Error> {
        match &self.source {
            Some(url) if url.trim().is_empty() => {
                Err(Error::usage("SOURCE is empty: give a git URL or a folder"))
            }
            Some(url) => {
                self.repository_for(url, config).map(|(repository, naming)| (vec![repository], naming))
            }
            None => Ok((self.configured(config)?, Naming::Configured)),
        }
    }

    fn check_releases(&self, repositories: &[Repository]) -> Result<(), Error> {
        let mut named = repositories.iter().filter(|_| self.repository_of_releases().is_some());
        named.try_for_each(|repository| self.check_releases_in(&name_of(repository)?))
    }

    fn check_releases_in(&self, name: &RepositoryName) -> Result<(), Error> {
        let Some(foreign) = self.releases.iter().find(|release| !release.is_in(name)) else { return Ok(()) };
        let foreign = String::from(foreign.clone());
        Err(Error::usage(format!("--release {foreign} is not in this repository, which is {name}")))
    }

    /// `--release`, within the one repository that [`Self::repositories`] gives for it.
    pub fn release_names(&self) -> Vec<UnitName> {
        self.releases.iter().map(|release| release.name.clone()).collect()
    }

    fn repository_of_releases(&self) -> Option<&RepositoryName> {
        self.releases.iter().find_map(|release| release.repository.as_ref())
    }

    /// A SOURCE that the config lists keeps its settings there, so a checkout deploys as the daemon would.
    fn repository_for(&self, url: &str, config: &Config) -> Result<(Repository, Naming), Error> {
        let (url, path) = (url.to_owned(), self.path.clone());
        let (name, reference) = (self.name.clone(), self.reference.clone());
        let given = Repository { url, path, name, reference, ..Repository::default() };
        let own = identify(&given)?;
        let mut entries = config.repositories.iter().filter_map(|entry| {
            let listed = identify(entry).ok()?;
            let is_it = match &self.name {
                Some(name) => listed.name == *name,
                None => (&listed.origin, &listed.path) == (&own.origin, &own.path),
            };
            is_it.then(|| (listed.name, entry.clone()))
        });
        let listed = entries.next();
        let naming = match listed {
            Some(_) => Naming::Configured,
            None => Naming::Source { expected: self.repository_of_releases().cloned() },
        };
        let (name, entry) = listed.unwrap_or_else(|| (own.name.clone(), Repository::default()));
        if let Some((other, _)) = entries.next() {
            return Err(Error::usage(format!(
                "the config lists this SOURCE as {name} and as {other}; pick one with --name"
            )));
        }
        let repository = Repository {
            name: given.name.or(entry.name),
            url: given.url,
            path: given.path,
            reference: given.reference.or(entry.reference.filter(|_| !own.is_folder)),
            namespace: self.namespace.clone().or(entry.namespace),
            ..entry
        };
        Ok((repository, naming))
    }

    fn configured(&self, config: &Config) -> Result<Vec<Repository>, Error> {
        if config.repositories.is_empty() {
            return Err(Error::usage(
                "give a SOURCE (a git URL, or a folder such as `.`), or a --config that lists repositories",
            ));
        }
        if self.path.is_some() {
            return Err(Error::usage("--path goes with a SOURCE; in the config file, set `path`"));
        }
        let wanted = self.name.as_ref().or(self.repository_of_releases());
        let (mut names, mut chosen) = (BTreeSet::new(), Vec::new());
        for entry in &config.repositories {
            let name = name_of(entry)?;
            if !names.insert(name.clone()) {
                return Err(Error::usage(format!(
                    "two repositories in the config come to the name {name}; give one a `name`"
                )));
            }
            if wanted.is_none_or(|wanted| *wanted == name) {
                chosen.push(Repository {
                    reference: self.reference.clone().or(entry.reference.clone()),
                    namespace: entry.namespace.clone().or(self.namespace.clone()),
                    ..entry.clone()
                });
            }
        }
        let names: Vec<&str> = names.iter().map(|name| &**name).collect();
        match (wanted, chosen.len()) {
            (Some(name), 0) => {
                Err(Error::usage(format!("the config has no repository {name}; it has {}", names.join(", "))))
            }
            (_, 2..) if self.reference.is_some() || !self.releases.is_empty() => Err(Error::usage(format!(
                "--ref and --release are about one repository; pick one of {} with --name",
                names.join(", ")
            ))),
            _ => Ok(chosen),
        }
    }
}

pub fn name_of(repository: &Repository) -> Result<RepositoryName, Error> {
    match &repository.name {
        Some(name) => Ok(name.clone()),
        None => Ok(identify(repository)?.name),
    }
}
