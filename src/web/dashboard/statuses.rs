//! The status of every repository and release: from memory where this replica runs them, and otherwise from
//! the status objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::{DateTime, Utc};
use http::StatusCode;
use serde::Serialize;
use serde_json::Value;

use super::{ApiError, Dashboard};
use crate::{
    config::{ClusterName, Namespace, ReleaseId, RepositoryName},
    daemon::{Daemon, RepositoryView},
    plan::{Phase, Record},
    release::Resolved,
    report,
    status::{Outage, ReleaseObject, RepositoryObject},
};

pub struct Statuses {
    pub repositories: BTreeMap<RepositoryName, RepositoryObject>,
    /// The record is present only for releases that this replica runs.
    pub releases: BTreeMap<ReleaseId, (ReleaseObject, Option<Arc<Record>>)>,
    pub problem: Option<String>,
    outages: BTreeMap<RepositoryName, Outage>,
}

/// One release in the list. It is kept small, since the page may read a thousand of them at each change.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry<'a> {
    name: &'a ReleaseId,
    phase: Phase,
    message: &'a str,
    revision: Option<u32>,
    revision_time: Option<DateTime<Utc>>,
    commit: Option<&'a str>,
    subject: Option<&'a str>,
    source: Option<&'a Resolved>,
    cluster: Option<&'a ClusterName>,
    namespace: Option<&'a Namespace>,
    depends_on: &'a [ReleaseId],
    objects: usize,
    held: usize,
    drifted: bool,
}

impl Statuses {
    pub async fn of(dashboard: &Dashboard) -> Self {
        let daemon = &dashboard.daemon;
        let caches = dashboard.status_cache.get(&daemon.services).await;
        let own = daemon.overview.read(|views| {
            let copy =
                |view: &RepositoryView| (view.identity.clone(), view.session.clone(), view.problem.clone());
            views.values().map(copy).collect::<Vec<_>>()
        });
        let (repositories, releases) = (caches.repositories.borrow(), caches.releases.borrow());
        let runs_here = |name: &RepositoryName| {
            own.iter().any(|(identity, session, _)| identity.name == *name && session.is_some())
        };
        // A dry run does not observe health, so it prefers what the real daemon has published.
        let others = releases
            .objects
            .iter()
            .filter(|(id, _)| daemon.options.flags.preview || !runs_here(&id.repository));
        let problem = releases.problem.as_ref().or(repositories.problem.as_ref());
        let mut statuses = Self {
            repositories: repositories.objects.clone(),
            releases: others.map(|(id, object)| (id.clone(), (object.clone(), None))).collect(),
            problem: problem.map(|problem| format!("what other replicas run may be out of date: {problem}")),
            outages: BTreeMap::new(),
        };
        for (identity, session, problem) in own {
            let repository = statuses.repositories.entry(identity.name.clone()).or_default();
            if let Some(session) = session {
                *repository = session.status_writer.repository();
                for (name, object) in session.status_writer.releases() {
                    let record = session.record(&name);
                    let id = ReleaseId { repository: identity.name.clone(), name };
                    statuses.releases.entry(id).or_insert((object, record));
                }
            }
            if repository.summary.origin.is_empty() {
                (repository.summary.origin, repository.summary.path) = (identity.origin, identity.path);
            }
            if problem.is_some() {
                repository.status = repository.status.next(None, problem.as_deref());
            }
        }
        statuses.apply_outages(daemon);
        statuses
    }

    fn apply_outages(&mut self, daemon: &Daemon) {
        self.problem =
            daemon.connectivity.cluster_outage().map(|outage| outage.message).or(self.problem.take());
        // Include repositories known only from a release: their object may have been deleted while no daemon
        // ran.
        let names: BTreeSet<_> =
            self.repositories.keys().chain(self.releases.keys().map(|id| &id.repository)).collect();
        let outage_of = |name: &RepositoryName| {
            let is_expected = self.repositories.get(name).is_some_and(|it| it.status.daemon);
            Some((name.clone(), daemon.connectivity.outage(name, is_expected)?))
        };
        self.outages = names.into_iter().filter_map(outage_of).collect();
        for (id, (object, _)) in &mut self.releases {
            if let Some(outage) = self.outages.get(&id.repository) {
                outage.mark_unknown(&mut object.status);
            }
        }
    }

    /// Finds the release that a route's two path segments name.
    pub fn find(&self, (repository, name): &(String, String)) -> Result<ReleaseId, ApiError> {
        let text = format!("{repository}/{name}");
        match (text.parse().ok().filter(|id| self.releases.contains_key(id)), &self.problem) {
            (Some(id), _) => Ok(id),
            (None, Some(problem)) => Err(ApiError::unavailable(problem)),
            (None, None) => Err(ApiError::new(StatusCode::NOT_FOUND, format!("there is no release {text}"))),
        }
    }

    pub fn entry<'a>(
        &'a self,
        id: &'a ReleaseId,
        object: &'a ReleaseObject,
        record: Option<&'a Record>,
    ) -> Entry<'a> {
        let (summary, status) = (&object.summary, &object.status);
        let newest = self.repositories.get(&id.repository).and_then(|it| it.status.commit.as_ref());
        let recorded = record.and_then(Record::in_force).map(|revision| &revision.commit);
        let commit = recorded.into_iter().chain(newest).find(|it| Some(&it.id) == status.commit.as_ref());
        Entry {
            name: id,
            phase: status.phase,
            message: &status.message,
            revision: status.revision,
            revision_time: status.revision_time,
            commit: status.commit.as_deref(),
            subject: commit.map(|commit| &*commit.subject),
            source: status.source.as_ref(),
            cluster: summary.cluster.as_ref(),
            namespace: summary.namespace.as_ref(),
            depends_on: &summary.depends_on,
            objects: status.objects,
            held: status.held,
            drifted: !status.drift.is_empty(),
        }
    }

    pub fn repositories_json(&self) -> Value {
        let view = |(name, it): (&RepositoryName, &RepositoryObject)| report::RepositoryView {
            name: name.clone(),
            summary: it.summary.clone(),
            status: it.status.clone(),
            outage: self.outages.get(name).cloned(),
        };
        let repositories = self.repositories.iter().map(view).collect();
        report::Overview { repositories, ..Default::default() }.json(Utc::now())["repositories"].take()
    }
}
