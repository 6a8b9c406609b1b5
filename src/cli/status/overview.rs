//! Reading what is deployed: from the status objects, and from the stored state where those are gone.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::outages::outages;
use crate::{
    cli::output,
    cluster::Client,
    config::{Namespace, ReleaseId, RepositoryName},
    plan::{Action, Gate, Health, Hold, ObjectRef, Outcome, RolloutState, Step},
    report::{Overview, ReleaseView, RepositoryView},
    state::{Error, ReleaseState, Store},
    status::{
        ReleaseStatus, ReleaseSummary, RepositoryStatus, RepositorySummary, StatusObject, StatusWriter,
        repository_resource,
    },
};

pub type Repositories = BTreeMap<RepositoryName, StatusObject<RepositorySummary, RepositoryStatus>>;
pub type Releases = BTreeMap<ReleaseId, StatusObject<ReleaseSummary, ReleaseStatus>>;

/// A cluster without the CRD has none.
pub async fn repositories(client: &Client, state_namespace: &Namespace) -> Result<Repositories, Error> {
    let query = crate::cluster::Query::new(&repository_resource(), Some(state_namespace));
    match client
        .list_reduced(&query, |live| Some((live.name().parse().ok()?, StatusObject::read(&live))))
        .await
    {
        Err(error) if error.has_code(404) => Ok(BTreeMap::new()),
        listed => Ok(listed?.0.into_iter().flatten().collect()),
    }
}

pub async fn read(client: &Client, state_namespace: &Namespace) -> Result<Overview, Error> {
    let (mut repositories, mut releases, stored) = tokio::try_join!(
        repositories(client, state_namespace),
        async { Ok(StatusWriter::read_releases(client, state_namespace, None).await?) },
        stored_names(client, state_namespace)
    )?;
    let load = |name: RepositoryName| async {
        let state = Store::new(client.clone(), state_namespace.clone(), name.clone()).load().await;
        (name, state)
    };
    let (mut records, mut errors) = (BTreeMap::new(), Vec::new());
    for (name, loaded) in join_all(stored.into_iter().map(load)).await {
        // State that cannot be read hides no other repository.
        let Ok((repository, states)) = loaded.inspect_err(|error| errors.push(format!("{name}: {error}")))
        else {
            continue;
        };
        let summary = &mut repositories.entry(name.clone()).or_default().summary;
        if summary.origin.is_empty() {
            (summary.origin, summary.path) = (repository.record.origin, repository.record.path);
        }
        for (release, state) in states.into_iter().filter(|(_, state)| state.exists()) {
            let id = ReleaseId { repository: name.clone(), name: release };
            let object = releases.entry(id.clone()).or_default();
            if object.status.conditions.is_empty() {
                (object.summary, object.status) = status_from_state(&id, &state);
            }
            records.insert(id, state.record);
        }
    }
    for id in releases.keys() {
        repositories.entry(id.repository.clone()).or_default();
    }
    let outages = outages(client, state_namespace, &repositories).await?.unwrap_or_else(|| {
        if repositories.values().any(|repository| repository.status.daemon) {
            output::warning(&format!(
                "cannot tell whether a daemon keeps this up to date: that takes the right to list Leases in {state_namespace}"
            ));
        }
        BTreeMap::new()
    });
    let release = |(id, mut object): (ReleaseId, StatusObject<_, _>)| {
        if let Some(outage) = outages.get(&id.repository) {
            outage.mark_unknown(&mut object.status);
        }
        let (suspension, pin) =
            records.remove(&id).map(|record| (record.suspension, record.pin)).unwrap_or_default();
        ReleaseView { id, summary: object.summary, status: object.status, suspension, pin }
    };
    let repository = |(name, it): (_, StatusObject<_, _>)| RepositoryView {
        outage: outages.get(&name).cloned(),
        name,
        summary: it.summary,
        status: it.status,
    };
    Ok(Overview {
        repositories: repositories.into_iter().map(repository).collect(),
        releases: releases.into_iter().map(release).collect(),
        objects: None,
        errors,
    })
}

/// The state is in Secrets, which someone who may only look has no right to read.
async fn stored_names(
    client: &Client,
    state_namespace: &Namespace,
) -> Result<BTreeSet<RepositoryName>, Error> {
    match Store::names(client, state_namespace).await {
        Err(error) if error.is_forbidden() => Ok(BTreeSet::new()),
        names => Ok(names?.into_keys().collect()),
    }
}

/// How the last pass ended, as far as the stored state tells.
fn status_from_state(id: &ReleaseId, state: &ReleaseState) -> (ReleaseSummary, ReleaseStatus) {
    let record = &state.record;
    let held = |(object_ref, hold): (&ObjectRef, &Hold)| {
        Step::new(Action::Hold(hold.reason.clone()), object_ref.clone(), hold.api_version.clone())
    };
    let gate = match (&record.suspension, &record.pin) {
        (Some(suspension), _) => Some(Gate::Suspended { reason: suspension.reason.clone() }),
        _ if record.spec.suspend => Some(Gate::SuspendedInGit),
        (_, Some(pin)) if !pin.lifted => {
            Some(Gate::Pinned { revision: pin.revision, after_failure: pin.after_failure.clone() })
        }
        _ => None,
    };
    let failed = record.rollout.state == RolloutState::Failed;
    let outcome = Outcome {
        revision: record.in_force().map(|revision| revision.number),
        steps: record.holds.iter().map(held).collect(),
        gate,
        health: if failed { Health::Failed(Vec::new()) } else { Health::NotChecked },
        rolling: record.rollout.state != RolloutState::Done,
        removing: record.removal.is_some(),
        ..Outcome::new(id.clone(), None)
    };
    let mut status = ReleaseStatus::new(&outcome, record, state.inventory.len(), &[]);
    if status.message.is_empty() {
        status.message = format!("the rollout failed; see `moorline status {id}`");
    }
    let summary = ReleaseSummary {
        cluster: record.in_force().and_then(|revision| revision.target.cluster.clone()),
        windows: record.spec.windows.clone(),
        time_zone: record.spec.time_zone,
        ..ReleaseSummary::default()
    };
    (summary, status)
}
