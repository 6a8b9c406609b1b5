//! Publishing status objects and Events. Nothing depends on them, so a failure here fails no deploy.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, SecondsFormat, Utc};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use super::{
    Error, Problem, ReleaseObject, ReleaseStatus, ReleaseSummary, RepositoryObject, RepositoryStatus,
    RepositorySummary, StateChange, StatusObject, changes, degradation,
    kinds::{release_object_name, uid_and_generation},
    list_releases, prepare_cluster,
    read::read_repository,
    release_resource, repository_resource,
};
use crate::{
    cluster::{self, Client, Resource, kinds},
    config::{Namespace, NotificationEvent, Reference, RepositoryName, UnitName},
    manifest::labels,
    plan::{Gate, Outcome, Record},
    release::{Commit, Identity},
};

/// One repository's status objects.
pub struct StatusWriter {
    client: Client,
    namespace: Namespace,
    name: RepositoryName,
    /// If false, statuses are only kept in memory, as in a dry run.
    writes: bool,
    releases: Mutex<BTreeMap<UnitName, ReleaseObject>>,
    repository: Mutex<RepositoryObject>,
}

impl StatusWriter {
    /// A writer with an empty cache. [`Self::load`] fills it.
    pub fn new(client: Client, namespace: Namespace, name: RepositoryName, writes: bool) -> Self {
        Self { client, namespace, name, writes, releases: Mutex::default(), repository: Mutex::default() }
    }

    /// Reads the published objects into the cache, so that only changes are written.
    pub async fn load(&self) -> Result<(), Error> {
        let (releases, repository) = tokio::try_join!(
            list_releases(&self.client, &self.namespace, Some(&self.name)),
            read_repository(&self.client, &self.namespace, &self.name)
        )?;
        *self.releases.lock() = releases.into_iter().map(|(id, object)| (id.name, object)).collect();
        *self.repository.lock() = repository;
        Ok(())
    }

    pub fn releases(&self) -> BTreeMap<UnitName, ReleaseObject> {
        self.releases.lock().clone()
    }

    pub fn release_names(&self) -> Vec<UnitName> {
        self.releases.lock().keys().cloned().collect()
    }

    pub fn repository(&self) -> RepositoryObject {
        self.repository.lock().clone()
    }

    /// Someone deleted this release's object, or with `None` the repository's: write it whole next time.
    pub fn note_deleted(&self, release: Option<&UnitName>) {
        match release {
            Some(release) => {
                if let Some(object) = self.releases.lock().get_mut(release) {
                    object.stored = None;
                }
            }
            None => self.repository.lock().stored = None,
        }
    }

    /// Publishes a release's status. Returns the changes since its last status, and the result of the write.
    pub async fn publish(
        &self,
        outcome: &Outcome,
        record: &Record,
        objects: usize,
        mut summary: ReleaseSummary,
    ) -> (Vec<StateChange>, Result<(), Error>) {
        let name = &outcome.release.name;
        let earlier = self.releases.lock().get(name).cloned().unwrap_or_default();
        // A pass that cannot read the Release does not know the stages.
        if summary.stage.is_none() && !outcome.removing {
            summary.stage.clone_from(&earlier.summary.stage);
        }
        let mut status = ReleaseStatus::new(outcome, record, objects, &earlier.status.conditions);
        let state_changes = changes::since(&earlier.status, &mut status, outcome, record);
        let mut object = StatusObject { summary, status, stored: None };
        let object_name = release_object_name(&self.name, name);
        let written = self.write(&release_resource(), &object_name, &earlier, &mut object).await;
        if let Some((uid, _)) = &object.stored {
            for change in state_changes.iter().filter(|change| !change.awaits_stage) {
                self.record_event(&object_name, uid, change).await;
            }
        }
        self.releases.lock().insert(name.clone(), object);
        (state_changes, written)
    }

    /// Records an Event for something that no change of status shows.
    pub async fn announce(&self, release: &UnitName, change: &StateChange) {
        let stored = self.releases.lock().get(release).and_then(|object| object.stored.clone());
        if let Some((uid, _)) = stored {
            self.record_event(&release_object_name(&self.name, release), &uid, change).await;
        }
    }

    /// When the release's status is to be published again, as a change of its health will have lasted by then.
    pub fn notice_due(&self, release: &UnitName) -> Option<DateTime<Utc>> {
        degradation::due(&self.releases.lock().get(release)?.status)
    }

    /// Changes only the phase and the message, and records no Event.
    pub async fn publish_wait(&self, release: &UnitName, gate: &Gate) -> Result<(), Error> {
        let earlier = self.releases.lock().get(release).cloned().unwrap_or_default();
        let mut object =
            StatusObject { status: earlier.status.waiting_for(gate), stored: None, ..earlier.clone() };
        let object_name = release_object_name(&self.name, release);
        let written = self.write(&release_resource(), &object_name, &earlier, &mut object).await;
        self.releases.lock().insert(release.clone(), object);
        written
    }

    /// `fetched` is the last good fetch, and `problem` what is wrong with it or has failed since.
    pub async fn publish_repository(
        &self,
        identity: &Identity,
        reference: Option<&Reference>,
        fetched: Option<(&Commit, DateTime<Utc>)>,
        problem: Option<Problem<'_>>,
        daemon: bool,
    ) -> Result<(), Error> {
        let earlier = self.repository();
        let summary = RepositorySummary {
            origin: identity.origin.clone(),
            path: identity.path.clone(),
            reference: reference.map(Reference::to_string),
        };
        let status = match (fetched, problem) {
            // Nothing new is known, but commands need the object to write their requests on.
            (None, None) => earlier.status.clone(),
            _ => earlier.status.next(fetched, problem),
        };
        let mut object =
            StatusObject { summary, status: RepositoryStatus { daemon, ..status }, stored: None };
        let written = self.write(&repository_resource(), &self.name, &earlier, &mut object).await;
        *self.repository.lock() = object;
        written
    }

    /// The change to notify when a release is uninstalled. `None` if its status was never published.
    pub fn uninstall_change(&self, outcome: &Outcome) -> Option<StateChange> {
        self.releases
            .lock()
            .get(&outcome.release.name)
            .map(|earlier| changes::uninstall_change(&earlier.status, outcome))
    }

    /// Removes a release's object, or with `None` the repository's.
    pub async fn withdraw(&self, release: Option<&UnitName>) -> Result<(), Error> {
        let (resource, name) = match release {
            Some(release) if !self.releases.lock().contains_key(release) => return Ok(()),
            Some(release) => (release_resource(), release_object_name(&self.name, release)),
            None => (repository_resource(), self.name.to_string()),
        };
        if self.writes
            && let Err(error) =
                self.client.delete_unconditionally(&resource, &resource.id(&self.namespace, &name)).await
            && !error.has_code(404)
        {
            return Err(error.into());
        }
        self.releases.lock().retain(|name, _| Some(name) != release);
        Ok(())
    }

    async fn write<Summary: PartialEq + Serialize, Status: PartialEq + Serialize>(
        &self,
        resource: &Resource,
        name: &str,
        earlier: &StatusObject<Summary, Status>,
        object: &mut StatusObject<Summary, Status>,
    ) -> Result<(), Error> {
        let mut known = earlier.stored.clone().filter(|_| self.writes && earlier.summary == object.summary);
        if !self.writes || (known.is_some() && earlier.status == object.status) {
            object.stored = known;
            return Ok(());
        }
        // The object may be gone, or its CRD too; a new CRD takes a moment to be served.
        for attempt in 0.. {
            match self.write_once(resource, name, known.take(), object).await {
                Err(error) if error.has_code(404) && attempt < 8 => {
                    if attempt == 2 {
                        prepare_cluster(&self.client, &self.namespace).await?;
                    }
                    tokio::time::sleep(Duration::from_millis(50) * attempt).await;
                }
                other => {
                    object.stored = Some(other?);
                    break;
                }
            }
        }
        Ok(())
    }

    async fn write_once<Summary: Serialize, Status: Serialize>(
        &self,
        resource: &Resource,
        name: &str,
        known: Option<(String, u64)>,
        object: &StatusObject<Summary, Status>,
    ) -> Result<(String, u64), cluster::Error> {
        let id = resource.id(&self.namespace, name);
        let mut body = json!({"apiVersion": resource.api_version, "kind": resource.kind.kind, "metadata": {"name": name}});
        let (_, generation) = match known {
            Some(known) => known,
            None => {
                let mut whole = body.clone();
                whole["metadata"]["labels"] = json!({labels::REPOSITORY: self.name});
                whole["spec"] = json!(object.summary);
                uid_and_generation(&self.client.apply(resource, &id, &whole).await?.live)
            }
        };
        body["status"] = json!(object.status);
        body["status"]["observedGeneration"] = generation.into();
        Ok(uid_and_generation(&self.client.apply_status(resource, &id, &body).await?))
    }

    async fn record_event(&self, object_name: &str, uid: &str, change: &StateChange) {
        let events = kinds::events();
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
        let body = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": format!("{object_name}.{:016x}", fastrand::u64(..))},
            "involvedObject": {
                "apiVersion": "moorline.dev/v1", "kind": "Release", "namespace": self.namespace, "name": object_name, "uid": uid,
            },
            "type": if matches!(change.kind, NotificationEvent::Deployed | NotificationEvent::Recovered | NotificationEvent::Requested) { "Normal" } else { "Warning" },
            "reason": format!("{:?}", change.kind),
            "message": change.message[..change.message.floor_char_boundary(1024)],
            "source": {"component": "moorline"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        if let Err(error) = self.client.create(&events, &events.id(&self.namespace, object_name), &body).await
        {
            tracing::debug!(%error, "cannot record an Event");
        }
    }
}
