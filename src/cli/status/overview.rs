//! Reading what is deployed: from the status objects, and from the stored state where those are gone.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::{outages::outages, tool_objects};
use crate::{
    cli::output,
    cluster::Client,
    config::{Namespace, ReleaseId, RepositoryName, UnitName},
    plan::{Action, Gate, Health, Hold, ObjectRef, Outcome, RolloutState, Step},
    report::{Overview, ReleaseView, RepositoryView},
    state::{Error, ReleaseState, Store},
    status::{
        Outage, ReleaseObject, ReleaseStatus, ReleaseSummary, Repositories, RepositoryObject, list_releases,
        list_repositories,
    },
    sync::Services,
};

pub async fn read(services: &Services) -> Result<Overview, Error> {
    let (client, state_namespace) = (&services.home, &services.instance);
    let (mut repositories, mut releases, stored) = tokio::try_join!(
        async { Ok(list_repositories(client, state_namespace).await?) },
        async { Ok(list_releases(client, state_namespace, None).await?) },
        stored_names(client, state_namespace)
    )?;
    let store = |name: &RepositoryName| Store::new(client.clone(), state_namespace.clone(), name.clone());
    let loads = join_all(stored.iter().map(|name| async { store(name).load().await })).await;
    let (mut records, mut errors) = (BTreeMap::new(), Vec::new());
    for (name, loaded) in stored.into_iter().zip(loads) {
        // Unreadable state is reported, and the other repositories are still shown.
        let Ok((repository, states)) = loaded.inspect_err(|error| errors.push(format!("{name}: {error}")))
        else {
            continue;
        };
        for error in damage(&store(&name), &states).await {
            errors.push(format!("{name}: {error}"));
        }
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
            records.insert(id, state.stored.record);
        }
    }
    for id in releases.keys() {
        repositories.entry(id.repository.clone()).or_default();
    }
    let outages = outages_or_warn(client, state_namespace, &repositories).await?;
    let stale_tool_objects = tool_objects::stale(services, &records).await;
    let release = |(id, mut object): (ReleaseId, ReleaseObject)| {
        if let Some(outage) = outages.get(&id.repository) {
            outage.mark_unknown(&mut object.status);
        }
        let (suspension, pin) =
            records.remove(&id).map(|record| (record.suspension, record.pin)).unwrap_or_default();
        ReleaseView { id, summary: object.summary, status: object.status, suspension, pin }
    };
    let repository = |(name, it): (RepositoryName, RepositoryObject)| RepositoryView {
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
        stale_tool_objects,
    })
}

/// `Store::load` only marks a release as damaged. Reading it alone gives the error, which names the Secret.
async fn damage(store: &Store, states: &BTreeMap<UnitName, ReleaseState>) -> Vec<Error> {
    let damaged = states.iter().filter(|(_, state)| state.stored.is_damaged);
    let results = join_all(damaged.map(|(release, _)| store.load_release(release))).await;
    results.into_iter().filter_map(Result::err).collect()
}

/// Without the right to list Leases there are no known outages, and a warning if a daemon is expected.
async fn outages_or_warn(
    client: &Client,
    state_namespace: &Namespace,
    repositories: &Repositories,
) -> Result<BTreeMap<RepositoryName, Outage>, Error> {
    let outages = outages(client, state_namespace, repositories).await?;
    if outages.is_none() && repositories.values().any(|repository| repository.status.daemon) {
        output::warning(&format!(
            "cannot tell whether a daemon keeps this up to date: that takes the right to list Leases in {state_namespace}"
        ));
    }
    Ok(outages.unwrap_or_default())
}

/// The repositories with stored state. There are none for a user who may not read Secrets.
async fn stored_names(
    client: &Client,
    state_namespace: &Namespace,
) -> Result<BTreeSet<RepositoryName>, Error> {
    match Store::names(client, state_namespace).await {
        Err(error) if error.is_forbidden() => Ok(BTreeSet::new()),
        names => Ok(names?.into_keys().collect()),
    }
}

/// Rebuilds a release's status from its stored state, for when the status object is missing.
fn status_from_state(id: &ReleaseId, state: &ReleaseState) -> (ReleaseSummary, ReleaseStatus) {
    let record = &state.stored.record;
    let held = |(object_ref, hold): (&ObjectRef, &Hold)| {
        Step::new(Action::Hold(hold.reason.clone()), object_ref.clone(), hold.api_version.clone())
    };
    let gate = match (&record.suspension, &record.pin) {
        (Some(suspension), _) => Some(Gate::suspended(suspension)),
        _ if record.spec.suspend => Some(Gate::SuspendedInGit),
        (_, Some(pin)) if !pin.lifted => Some(Gate::pinned(pin)),
        _ => record.awaits_approval().map(|_| Gate::Approval { release: id.clone() }),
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
    let mut status = ReleaseStatus::new(&outcome, record, state.stored.inventory.len(), &[]);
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
