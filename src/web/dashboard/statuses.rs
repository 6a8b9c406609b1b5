//! The status of every repository and release: from memory where this replica runs them, and otherwise from
//! the status objects.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, Utc};

use serde::Serialize;
use serde_json::Value;

use super::{Dashboard, hidden::Hidden};
use crate::{
    config::{ClusterName, Namespace, ReleaseId, RepositoryName},
    daemon::{Daemon, RepositoryView},
    plan::{Phase, Record, Stored},
    release::Resolved,
    report,
    state::Store,
    status::{DeclaredBy, Outage, Problem, ReleaseObject, RepositoryObject, StageSummary},
    web::error::{ApiError, within},
};

pub const READ_DEADLINE: Duration = Duration::from_secs(30);

pub struct Statuses {
    pub repositories: BTreeMap<RepositoryName, RepositoryObject>,
    /// The record is present only for releases that this replica runs.
    pub releases: BTreeMap<ReleaseId, (ReleaseObject, Option<Arc<Record>>)>,
    pub problem: Option<String>,
    /// What has been left out for the caller.
    pub hidden: Hidden,
    /// The caller may see every release, also one that does not exist yet.
    pub sees_all: bool,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    blocked_commit: Option<CommitLine<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stage: Option<&'a StageSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    soaks_until: Option<DateTime<Utc>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    declared_by: Option<&'a DeclaredBy>,
    /// In full, as in `dependsOn`.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
}

#[derive(Serialize)]
struct CommitLine<'a> {
    id: &'a str,
    subject: Option<&'a str>,
}

impl Dashboard {
    /// As the cluster has it now.
    pub async fn stored(&self, id: &ReleaseId) -> Result<Stored, ApiError> {
        let services = &self.daemon.services;
        let store = Store::new(services.home.clone(), services.instance.clone(), id.repository.clone());
        Ok(within(READ_DEADLINE, "read the stored state", store.load_release(&id.name)).await?.stored)
    }
}

impl Statuses {
    /// Whoever asks. A route that shows them uses [`Self::visible_to`].
    pub async fn all(dashboard: &Dashboard) -> Self {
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
            hidden: Hidden::default(),
            sees_all: true,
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
            // The status object has the problem a moment later, and then with its commit.
            if let Some(message) =
                problem.filter(|it| repository.status.problem().is_none_or(|known| !it.starts_with(known)))
            {
                repository.status =
                    repository.status.next(None, Some(Problem { message: &message, commit: None }));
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

    pub async fn record(&self, dashboard: &Dashboard, id: &ReleaseId) -> Result<Arc<Record>, ApiError> {
        match self.releases.get(id).and_then(|(_, record)| record.clone()) {
            Some(record) => Ok(record),
            None => Ok(Arc::new(dashboard.stored(id).await?.record)),
        }
    }

    pub fn release_view(&self, id: &ReleaseId, record: Option<&Record>) -> report::ReleaseView {
        let (object, _) = &self.releases[id];
        report::ReleaseView {
            id: id.clone(),
            summary: object.summary.clone(),
            status: object.status.clone(),
            suspension: record.and_then(|record| record.suspension.clone()),
            pin: record.and_then(|record| record.pin.clone()),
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
            blocked_commit: status.blocked_commit.as_ref().map(|id| CommitLine {
                id,
                subject: newest.filter(|newest| newest.id == *id).map(|newest| &*newest.subject),
            }),
            stage: summary.stage.as_ref(),
            soaks_until: status.soaks_until,
            declared_by: status.declared_by.as_ref(),
            parent: status.parent.as_ref().map(|parent| format!("{}/{parent}", id.repository)),
        }
    }

    pub fn repository_views(&self) -> Vec<report::RepositoryView> {
        let view = |(name, it): (&RepositoryName, &RepositoryObject)| report::RepositoryView {
            name: name.clone(),
            summary: it.summary.clone(),
            status: it.status.clone(),
            outage: self.outages.get(name).cloned(),
        };
        self.repositories.iter().map(view).collect()
    }

    pub fn repositories_json(&self) -> Value {
        let repositories = self.repository_views();
        report::Overview { repositories, ..Default::default() }.json(Utc::now())["repositories"].take()
    }
}
