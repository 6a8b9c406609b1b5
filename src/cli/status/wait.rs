//! `status --wait`: first for the commit to arrive, and then for the releases to settle.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
    sync::Arc,
    time::Duration,
};

use chrono::Utc;
use tokio::sync::watch;

use super::survey::{self, Repositories};
use crate::{
    cli::{Error, names},
    cluster::{Change, Query, Resource},
    config::{ReleaseId, Repository, RepositoryName, Window},
    manifest::Live,
    plan::some_of,
    report::{is_settled, short},
    state::{
        Listing, Phase, ReleaseStatus, ReleaseSummary, RepositoryStatus, release_resource,
        repository_resource,
    },
    sync::Services,
};

type Releases = BTreeMap<ReleaseId, Listing<ReleaseSummary, ReleaseStatus>>;

pub struct Goal<'a> {
    pub release: Option<&'a str>,
    pub commit: Option<&'a str>,
}

#[derive(Default)]
pub struct End {
    /// Those that have the commit. `None` means all.
    pub repositories: Option<BTreeSet<RepositoryName>>,
    /// Why the goal was not reached.
    pub shortfall: Option<String>,
}

impl Goal<'_> {
    pub async fn wait(&self, services: &Services, limit: Duration) -> Result<End, Error> {
        // A cluster that cannot be reached at all is an error now, and no timeout later.
        survey::repositories(&services.home, &services.instance).await?;
        let mut end = End { shortfall: Some("the cluster's answer".to_owned()), ..End::default() };
        match tokio::time::timeout(limit, self.pursue(services, &mut end)).await {
            Ok(result) => end.shortfall = result?,
            Err(_) => {
                let limit = humantime::format_duration(limit);
                end.shortfall = end.shortfall.map(|what| format!("after {limit}, still waiting for {what}"));
            }
        }
        Ok(end)
    }

    /// Keeps in `so_far` what it is waiting for.
    async fn pursue(&self, services: &Services, so_far: &mut End) -> Result<Option<String>, Error> {
        if let Some(commit) = self.commit {
            let mut ancestry = Ancestry { services, commit, asked: BTreeMap::new() };
            let arrived = async |all: &Repositories| {
                let (arrived, behind) = ancestry.sort(all, self.release).await;
                so_far.shortfall = Some(format!("commit {}{}", short(commit), positions(all, &behind)));
                (behind.is_empty() && !arrived.is_empty()).then_some(arrived)
            };
            let read = |live: Live| Some((live.name().parse().ok()?, Listing::read(&live)));
            so_far.repositories = Some(until(services, &repository_resource(), read, arrived).await?);
        }
        let scope = so_far.repositories.clone();
        let in_scope = |name: &RepositoryName| scope.as_ref().is_none_or(|names| names.contains(name));
        // Listed only now, so that no status from before the commit is taken for its result.
        let settled = async |all: &Releases| {
            let meant = |id: &ReleaseId| {
                in_scope(&id.repository) && self.release.is_none_or(|it| names::fits(id, it))
            };
            let releases: Vec<_> = all.iter().filter(|(id, _)| meant(id)).collect();
            let open: Vec<_> = releases.iter().filter(|(_, release)| !is_settled(&release.status)).collect();
            let told = |(id, it): &&(&ReleaseId, &Listing<_, ReleaseStatus>)| {
                format!("{id} ({})", it.status.message)
            };
            if let Some(stuck) = open.iter().find(|(_, release)| needs_a_person(release)) {
                return Some(Err(format!("waiting will not help {}", told(stuck))));
            }
            let awaited: Vec<_> = open.iter().map(told).collect();
            so_far.shortfall =
                Some(if open.is_empty() { "a release to appear".to_owned() } else { some_of(&awaited) });
            let repositories: BTreeSet<_> = releases.iter().map(|(id, _)| id.repository.clone()).collect();
            (open.is_empty() && (!releases.is_empty() || scope.is_some())).then_some(Ok(repositories))
        };
        let read = |live: Live| Some((live.name().replacen('.', "/", 1).parse().ok()?, Listing::read(&live)));
        let concerned = match until(services, &release_resource(), read, settled).await? {
            Ok(concerned) => concerned,
            Err(shortfall) => return Ok(Some(shortfall)),
        };
        // Releases stay Ready at their last good revision when a commit cannot be read at all.
        let all = survey::repositories(&services.home, &services.instance).await?;
        let mut meant = all
            .iter()
            .filter(|(name, _)| in_scope(name) && (self.release.is_none() || concerned.contains(name)));
        Ok(meant.find_map(|(name, repository)| Some(format!("{name}: {}", repository.status.problem()?))))
    }
}

fn needs_a_person(Listing { summary, status, .. }: &Listing<ReleaseSummary, ReleaseStatus>) -> bool {
    let is_outage =
        || status.conditions.iter().any(|it| matches!(&*it.reason, "ClusterFailed" | "StateFailed"));
    match status.phase {
        Phase::Held | Phase::Suspended | Phase::RolledBack => true,
        Phase::Failed if !is_outage() => true,
        Phase::Waiting if Window::closed(&summary.windows, summary.time_zone, Utc::now()).is_some() => true,
        // A rollout under way may yet want again what an earlier commit left held.
        Phase::Installing | Phase::Upgrading => false,
        _ => status.held > 0,
    }
}

fn positions(all: &Repositories, behind: &BTreeSet<RepositoryName>) -> String {
    let shown = all.iter().filter(|(name, _)| behind.is_empty() || behind.contains(name));
    let positions: Vec<_> = shown
        .map(|(name, Listing { status, .. })| {
            let at = status.commit.as_ref().map_or("no commit", |commit| short(&commit.id));
            format!("{name} is at {at}{}", status.problem().map(|it| format!(" ({it})")).unwrap_or_default())
        })
        .collect();
    if positions.is_empty() { String::new() } else { format!("; {}", some_of(&positions)) }
}

struct Ancestry<'a> {
    services: &'a Services,
    commit: &'a str,
    /// What the checkout in the working directory said of each head.
    asked: BTreeMap<String, bool>,
}

impl Ancestry<'_> {
    /// The repositories that have the commit, and those that follow the same ref and so must get it too.
    async fn sort(
        &mut self,
        all: &Repositories,
        release: Option<&str>,
    ) -> (BTreeSet<RepositoryName>, BTreeSet<RepositoryName>) {
        let named = release.and_then(|typed| typed.split_once('/')).map(|(repository, _)| repository);
        let all: Vec<_> =
            all.iter().filter(|(name, _)| named.is_none_or(|named| named == &***name)).collect();
        let (mut arrived, mut refs) = (BTreeSet::new(), BTreeSet::new());
        for (name, Listing { summary, status, .. }) in &all {
            if self.has_arrived(status).await {
                arrived.insert((*name).clone());
                refs.insert((&summary.origin, &summary.reference));
            }
        }
        let alike = all.iter().filter(|(_, it)| refs.contains(&(&it.summary.origin, &it.summary.reference)));
        let behind = alike.map(|(name, _)| (*name).clone()).filter(|name| !arrived.contains(name)).collect();
        (arrived, behind)
    }

    async fn has_arrived(&mut self, status: &RepositoryStatus) -> bool {
        let Some(head) = status.commit.as_ref().map(|commit| &commit.id) else { return false };
        if std::iter::once(head).chain(&status.earlier_commits).any(|seen| seen.starts_with(self.commit)) {
            return true;
        }
        // Two pushes between two polls: the daemon never saw the first.
        if !self.asked.contains_key(head) {
            let checkout = Repository { url: ".".to_owned(), ..Repository::default() };
            let contains = self.services.sources.contains(&checkout, head, self.commit).await;
            self.asked.insert(head.clone(), contains.unwrap_or(false));
        }
        self.asked.get(head) == Some(&true)
    }
}

/// Watches the status objects of one kind until `judge` has a result. Their CRD may be yet to come.
async fn until<K: Ord + Clone, V: Clone, T>(
    services: &Services,
    resource: &Arc<Resource>,
    read: impl Fn(Live) -> Option<(K, V)>,
    mut judge: impl AsyncFnMut(&BTreeMap<K, V>) -> Option<T>,
) -> Result<T, Error> {
    let (updates, mut seen) = watch::channel(BTreeMap::new());
    let sink = |change: Change<Option<(K, V)>>| {
        match change {
            Change::Listed(items, _) => drop(updates.send_replace(items.into_iter().flatten().collect())),
            Change::Put(item) => updates.send_modify(|all| all.extend(item)),
            Change::Gone(item) => updates.send_modify(|all| drop(item.and_then(|(key, _)| all.remove(&key)))),
            Change::Failed(error) if error.has_code(404) => drop(updates.send_replace(BTreeMap::new())),
            Change::Failed(error) if error.is_passing() => {}
            Change::Failed(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    };
    let judged = async {
        while seen.changed().await.is_ok() {
            let all = seen.borrow_and_update().clone();
            if let Some(result) = judge(&all).await {
                return Some(result);
            }
        }
        None
    };
    let query = Query::new(resource, Some(&services.instance));
    tokio::select! {
        Some(result) = judged => Ok(result),
        error = services.home.follow(&query, None, read, sink) => Err(error.into()),
    }
}
