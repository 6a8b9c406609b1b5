//! Every repository and release: from memory where this replica writes them, and else as published.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use chrono::{DateTime, Utc};
use http::{HeaderMap, StatusCode, header};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Daemon, Refusal,
    published::{ReleaseListing, RepositoryListing},
};
use crate::{
    config::{ClusterName, Namespace, ReleaseId, RepositoryName},
    daemon::overview::RepositoryView,
    manifest::Digest,
    report,
    source::Resolved,
    state::{Outage, Phase, Record},
};

pub struct Survey {
    pub repositories: BTreeMap<RepositoryName, RepositoryListing>,
    /// The record is at hand only for what this replica runs.
    pub releases: BTreeMap<ReleaseId, (ReleaseListing, Option<Arc<Record>>)>,
    pub problem: Option<String>,
    outages: BTreeMap<RepositoryName, Outage>,
}

/// One release in the listing. It stays small, since a page reads a thousand of them at each change.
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

#[derive(Serialize)]
struct Body<'a> {
    repositories: Value,
    releases: Vec<Entry<'a>>,
    #[serde(rename = "dryRun")]
    dry_run: bool,
    errors: Vec<Value>,
}

pub(super) async fn serve(
    State(daemon): State<Arc<Daemon>>,
    headers: HeaderMap,
) -> Result<Response, Refusal> {
    let survey = Survey::of(&daemon).await;
    let entries =
        survey.releases.iter().map(|(id, (listing, record))| survey.entry(id, listing, record.as_deref()));
    let body = Body {
        repositories: survey.repositories_json(),
        releases: entries.collect(),
        dry_run: daemon.options.preview,
        errors: survey.problem.iter().map(|message| json!({"message": message})).collect(),
    };
    let body = serde_json::to_string(&body).map_err(Refusal::unavailable)?;
    let tag = format!("\"{}\"", Digest::of(&body));
    // A proxy that compresses marks the tag as weak.
    let is_known =
        headers.get(header::IF_NONE_MATCH).is_some_and(|known| known.as_bytes().ends_with(tag.as_bytes()));
    let tag = [(header::ETAG, tag)];
    Ok(match is_known {
        true => (StatusCode::NOT_MODIFIED, tag).into_response(),
        false => (tag, [(header::CONTENT_TYPE, "application/json")], body).into_response(),
    })
}

impl Survey {
    pub async fn of(daemon: &Daemon) -> Self {
        let tables = daemon.dashboard.published.tables(&daemon.services).await;
        let own = daemon.overview.read(|views| {
            let copy =
                |view: &RepositoryView| (view.identity.clone(), view.session.clone(), view.problem.clone());
            views.values().map(copy).collect::<Vec<_>>()
        });
        let (repositories, releases) = (tables.repositories.borrow(), tables.releases.borrow());
        let is_held = |name: &RepositoryName| {
            own.iter().any(|(identity, session, _)| identity.name == *name && session.is_some())
        };
        // A dry run knows nothing of health, so what the real daemon has published comes first.
        let others =
            releases.rows.iter().filter(|(id, _)| daemon.options.preview || !is_held(&id.repository));
        let problem = releases.problem.as_ref().or(repositories.problem.as_ref());
        let mut survey = Self {
            repositories: repositories.rows.clone(),
            releases: others.map(|(id, listing)| (id.clone(), (listing.clone(), None))).collect(),
            problem: problem.map(|problem| format!("what other replicas run may be out of date: {problem}")),
            outages: BTreeMap::new(),
        };
        for (identity, session, problem) in own {
            let repository = survey.repositories.entry(identity.name.clone()).or_default();
            if let Some(session) = session {
                *repository = session.board.repository();
                for (name, listing) in session.board.releases() {
                    let record = session.record(&name);
                    let id = ReleaseId { repository: identity.name.clone(), name };
                    survey.releases.entry(id).or_insert((listing, record));
                }
            }
            if repository.summary.origin.is_empty() {
                (repository.summary.origin, repository.summary.path) = (identity.origin, identity.path);
            }
            if problem.is_some() {
                repository.status = repository.status.next(None, problem.as_deref());
            }
        }
        survey.note_outages(daemon);
        survey
    }

    fn note_outages(&mut self, daemon: &Daemon) {
        self.problem = daemon.contact.cluster_outage().map(|outage| outage.message).or(self.problem.take());
        // A release's `Repository` object may have been deleted, and no daemon be there to restore it.
        let names: BTreeSet<_> =
            self.repositories.keys().chain(self.releases.keys().map(|id| &id.repository)).collect();
        let judge = |name: &RepositoryName| {
            let is_expected = self.repositories.get(name).is_some_and(|it| it.status.daemon);
            Some((name.clone(), daemon.contact.outage(name, is_expected)?))
        };
        self.outages = names.into_iter().filter_map(judge).collect();
        for (id, (listing, _)) in &mut self.releases {
            if let Some(outage) = self.outages.get(&id.repository) {
                outage.withdraw_ready(&mut listing.status);
            }
        }
    }

    /// A release, from the two parts of a route.
    pub fn find(&self, (repository, name): &(String, String)) -> Result<ReleaseId, Refusal> {
        let text = format!("{repository}/{name}");
        match (text.parse().ok().filter(|id| self.releases.contains_key(id)), &self.problem) {
            (Some(id), _) => Ok(id),
            (None, Some(problem)) => Err(Refusal::unavailable(problem)),
            (None, None) => Err(Refusal::new(StatusCode::NOT_FOUND, format!("there is no release {text}"))),
        }
    }

    pub fn entry<'a>(
        &'a self,
        id: &'a ReleaseId,
        listing: &'a ReleaseListing,
        record: Option<&'a Record>,
    ) -> Entry<'a> {
        let (summary, status) = (&listing.summary, &listing.status);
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

    fn repositories_json(&self) -> Value {
        let view = |(name, it): (&RepositoryName, &RepositoryListing)| report::RepositoryView {
            name: name.clone(),
            summary: it.summary.clone(),
            status: it.status.clone(),
            outage: self.outages.get(name).cloned(),
        };
        let repositories = self.repositories.iter().map(view).collect();
        report::Overview { repositories, ..Default::default() }.json(Utc::now())["repositories"].take()
    }
}
