//! Which repositories must get a commit, and whether they have.

use std::collections::BTreeSet;

use super::{ancestry::Ancestry, reader::Reader};
use crate::{
    cli::{Error, names},
    config::RepositoryName,
    plan::some_of,
    report::short,
    source::Sources,
    status::{Repositories, StatusObject},
};

type Names = BTreeSet<RepositoryName>;

pub enum CommitState {
    /// Every repository that must have the commit has it. These are the ones that do.
    Reached(Names),
    /// Describes what is still awaited.
    Pending(String),
}

pub struct CommitCheck<'a> {
    reader: &'a Reader<'a>,
    commit: &'a str,
    release: Option<&'a str>,
    ancestry: Ancestry<'a>,
}

impl<'a> CommitCheck<'a> {
    pub fn new(
        reader: &'a Reader<'a>,
        sources: &'a Sources,
        commit: &'a str,
        release: Option<&'a str>,
    ) -> Self {
        Self { reader, commit, release, ancestry: Ancestry::new(sources, commit) }
    }

    /// Checks whether every repository that must have the commit has it.
    pub async fn check(&mut self, all: &Repositories) -> Result<CommitState, Error> {
        let selected = self.selected(all).await?;
        let with_commit = self.ancestry.with_commit(&selected).await;
        let behind = self.behind(&selected, &with_commit).await?;
        if behind.is_empty() && !with_commit.is_empty() {
            return Ok(CommitState::Reached(with_commit));
        }
        let missing_repository_note =
            self.release.map(|typed| missing_repository_note(all, typed)).unwrap_or_default();
        let (commit, current_commits, failure_note) =
            (short(self.commit), current_commits(&selected, &behind), self.ancestry.failure_note());
        Ok(CommitState::Pending(format!(
            "commit {commit}{missing_repository_note}{current_commits}{failure_note}"
        )))
    }

    /// The repository of RELEASE. If no repository has a release of that bare name yet, the commit may add it
    /// to any.
    async fn selected(&self, all: &Repositories) -> Result<Repositories, Error> {
        let mut selected = all.clone();
        let Some(typed) = self.release else { return Ok(selected) };
        if let Some((repository, _)) = crate::release::DeclaredBy::typed_as_name(typed).split_once('/') {
            selected.retain(|name, _| &**name == repository);
            return Ok(selected);
        }
        let releases = self.reader.releases(None).await?;
        let owners: Names = releases
            .into_iter()
            .filter(|(id, release)| names::matches_name(id, release.status.declared_by.as_ref(), typed))
            .map(|(id, _)| id.repository)
            .collect();
        selected.retain(|name, _| owners.is_empty() || owners.contains(name));
        Ok(selected)
    }

    /// The repositories without the commit that a daemon runs, and that follow the same ref as one that has
    /// it.
    async fn behind(&self, all: &Repositories, with_commit: &Names) -> Result<Names, Error> {
        let followed = |name| all.get(name).map(|it| (&it.summary.origin, &it.summary.reference));
        let refs: BTreeSet<_> = with_commit.iter().map(followed).collect();
        let mut behind = Names::new();
        for name in all.keys().filter(|name| !with_commit.contains(name) && refs.contains(&followed(name))) {
            let releases = self.reader.releases(Some(name)).await?;
            if releases.values().any(|release| release.summary.drift_schedule.is_some()) {
                behind.insert(name.clone());
            }
        }
        Ok(behind)
    }
}

/// A clause to add if `typed` names a repository that is not there.
pub fn missing_repository_note(all: &Repositories, typed: &str) -> String {
    let typed = crate::release::DeclaredBy::typed_as_name(typed);
    let named = typed.split_once('/').map(|(repository, _)| repository);
    match named.filter(|named| all.keys().all(|name| &**name != *named)) {
        Some(named) if all.is_empty() => format!("; there is no repository {named}, nor any other"),
        Some(named) => {
            format!("; there is no repository {named}, only {}", some_of(&all.keys().collect::<Vec<_>>()))
        }
        None => String::new(),
    }
}

fn current_commits(all: &Repositories, behind: &Names) -> String {
    let shown = all.iter().filter(|(name, _)| behind.is_empty() || behind.contains(name));
    let current_commits: Vec<_> = shown
        .map(|(name, StatusObject { status, .. })| {
            let at = status.commit.as_ref().map_or("no commit", |commit| short(&commit.id));
            format!("{name} is at {at}{}", status.problem().map(|it| format!(" ({it})")).unwrap_or_default())
        })
        .collect();
    if current_commits.is_empty() { String::new() } else { format!("; {}", some_of(&current_commits)) }
}
