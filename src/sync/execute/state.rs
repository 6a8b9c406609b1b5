//! Reading and writing the release's stored state.

use futures::future::BoxFuture;

use super::UnitExecutor;
use crate::{
    config::UnitName,
    desired::StoredObjects,
    manifest::{Digest, Objects},
    plan::{Failure, Memory, Part, Revision, Stop},
    state,
    sync::worker::Worker,
};

pub(super) async fn load(unit: UnitExecutor<'_>, worker: &mut Worker) -> Result<(), Failure> {
    let name = unit.executor.name();
    worker.state = unit
        .executor
        .session
        .store
        .load_release(name)
        .await
        .map_err(|error| with_way_out(unit, name, error))?;
    Ok(())
}

pub(super) async fn objects(
    unit: UnitExecutor<'_>,
    release: &UnitName,
    revision: &Revision,
) -> Result<Objects, Failure> {
    let objects = unit.executor.session.store.objects(release, revision).await;
    let objects = objects.map_err(|error| with_way_out(unit, release, error))?;
    let as_read = match unit.planner.spec().translated.as_deref() {
        Some(translated) if translated.has_no_hooks => crate::manifest::Object::as_ordinary,
        Some(translated) if translated.is_argo_cds() => crate::manifest::Object::as_argo_cd_reads_it,
        _ => return Ok(objects),
    };
    Ok(Objects::new(objects.iter().map(as_read).collect()))
}

fn with_way_out(unit: UnitExecutor, release: &UnitName, error: state::Error) -> Failure {
    if !matches!(error, state::Error::Damaged(_)) {
        return error.into();
    }
    let (head, namespace) = (unit.executor.session.store.name(Some(release)), &unit.executor.owner.instance);
    let message = format!(
        "{error}. Without a backup, `kubectl delete secret {head} --namespace {namespace}` has the release \
         adopt its objects afresh, with no history"
    );
    Failure::permanent(Part::State, message)
}

/// The stored revisions, from memory where they are there.
pub(super) struct Revisions<'a> {
    pub unit: UnitExecutor<'a>,
    pub memory: &'a Memory,
}

impl StoredObjects for Revisions<'_> {
    fn objects<'a>(
        &'a self,
        release: &'a UnitName,
        revision: &'a Revision,
    ) -> BoxFuture<'a, Result<Objects, Failure>> {
        let known = self.memory.known_objects().find(|objects| objects.digest == revision.content).cloned();
        Box::pin(async move {
            match known {
                Some(objects) => Ok(objects),
                None => objects(self.unit, release, revision).await,
            }
        })
    }
}

/// A write that fails may have landed all the same, so the state is then in doubt.
pub(super) async fn save(unit: UnitExecutor<'_>, worker: &mut Worker) -> Result<(), state::Error> {
    let saved = unit.executor.session.store.save(unit.executor.name(), &mut worker.state).await;
    worker.memory.state_in_doubt = saved.is_err();
    saved
}

pub(super) async fn remove(unit: UnitExecutor<'_>, worker: &mut Worker) -> Result<(), state::Error> {
    let removed = unit.executor.session.store.remove(unit.executor.name(), &mut worker.state).await;
    worker.memory.state_in_doubt = removed.is_err();
    removed
}

pub(super) async fn store_objects(
    unit: UnitExecutor<'_>,
    worker: &mut Worker,
    objects: &Objects,
) -> Result<Vec<Digest>, Stop> {
    if unit.executor.halt.is_cancelled() {
        return Err(Stop::Interrupted);
    }
    Ok(unit.executor.session.store.put_objects(unit.executor.name(), &mut worker.state, objects).await?)
}

pub(super) async fn store_layout(unit: UnitExecutor<'_>, declared: bool) -> Result<(), state::Error> {
    let session = unit.executor.session;
    let mut repository = session.repository.lock().await;
    repository.record.declares = declared;
    session.save_repository(&mut repository).await
}
