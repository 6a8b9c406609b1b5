//! Which repositories must get a commit, and whether they have.

use std::collections::BTreeSet;

use super::{ancestry::Ancestry, survey::Repositories};
use crate::{
    cli::names,
    config::RepositoryName,
    plan::some_of,
    report::short,
    state::Error,
    status::{StatusObject, StatusWriter},
    sync::Services,
};

type Names = BTreeSet<RepositoryName>;

pub struct Arrival<'a> {
    services: &'a Services,
    commit: &'a str,
    release: Option<&'a str>,
    ancestry: Ancestry<'a>,
}

impl<'a> Arrival<'a> {
    pub fn new(services: &'a Services, commit: &'a str, release: Option<&'a str>) -> Self {
        Self { services, commit, release, ancestry: Ancestry::new(&services.sources, commit) }
    }

    /// The repositories that have the commit once all that must have it do, or else what is awaited.
    pub async fn check(&mut self, all: &Repositories) -> Result<Result<Names, String>, Error> {
        let meant = self.meant(all).await?;
        let arrived = self.ancestry.arrived(&meant).await;
        let behind = self.behind(&meant, &arrived).await?;
        if behind.is_empty() && !arrived.is_empty() {
            return Ok(Ok(arrived));
        }
        let absence = self.release.map(|typed| absence(all, typed)).unwrap_or_default();
        let (commit, positions, doubt) =
            (short(self.commit), positions(&meant, &behind), self.ancestry.doubt());
        Ok(Err(format!("commit {commit}{absence}{positions}{doubt}")))
    }

    /// RELEASE's repository. A bare name that none has yet may come with the commit, to any.
    async fn meant(&self, all: &Repositories) -> Result<Repositories, Error> {
        let mut meant = all.clone();
        let Some(typed) = self.release else { return Ok(meant) };
        if let Some((repository, _)) = typed.split_once('/') {
            meant.retain(|name, _| &**name == repository);
            return Ok(meant);
        }
        let releases =
            StatusWriter::read_releases(&self.services.home, &self.services.instance, None).await?;
        let homes: Names =
            releases.into_keys().filter(|id| names::fits(id, typed)).map(|id| id.repository).collect();
        meant.retain(|name, _| homes.is_empty() || homes.contains(name));
        Ok(meant)
    }

    /// Those that follow the same ref as one that has the commit, and that a daemon will bring it to.
    async fn behind(&self, all: &Repositories, arrived: &Names) -> Result<Names, Error> {
        let followed = |name| all.get(name).map(|it| (&it.summary.origin, &it.summary.reference));
        let refs: BTreeSet<_> = arrived.iter().map(followed).collect();
        let mut behind = Names::new();
        for name in all.keys().filter(|name| !arrived.contains(name) && refs.contains(&followed(name))) {
            let releases =
                StatusWriter::read_releases(&self.services.home, &self.services.instance, Some(name)).await?;
            if releases.values().any(|release| release.summary.drift_schedule.is_some()) {
                behind.insert(name.clone());
            }
        }
        Ok(behind)
    }
}

/// A clause to add if `typed` names a repository that is not there.
pub fn absence(all: &Repositories, typed: &str) -> String {
    let named = typed.split_once('/').map(|(repository, _)| repository);
    match named.filter(|named| all.keys().all(|name| &**name != *named)) {
        Some(named) if all.is_empty() => format!("; there is no repository {named}, nor any other"),
        Some(named) => {
            format!("; there is no repository {named}, only {}", some_of(&all.keys().collect::<Vec<_>>()))
        }
        None => String::new(),
    }
}

fn positions(all: &Repositories, behind: &Names) -> String {
    let shown = all.iter().filter(|(name, _)| behind.is_empty() || behind.contains(name));
    let positions: Vec<_> = shown
        .map(|(name, StatusObject { status, .. })| {
            let at = status.commit.as_ref().map_or("no commit", |commit| short(&commit.id));
            format!("{name} is at {at}{}", status.problem().map(|it| format!(" ({it})")).unwrap_or_default())
        })
        .collect();
    if positions.is_empty() { String::new() } else { format!("; {}", some_of(&positions)) }
}
