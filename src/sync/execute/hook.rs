//! Starting a hook, waiting for its end, and deleting it.

use std::{
    mem::{Discriminant, discriminant},
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, Utc};
use tokio::time::sleep;

use super::{
    UnitExecutor,
    apply::{clear_way, rediscovery, resource_of},
    wait::Waiter,
};
use crate::{
    cluster::{Client, Resource},
    config::HealthCheck,
    manifest::{Live, ObjectId},
    observe,
    plan::{
        Attempt, DesiredObject, EarlierObject, Failure, Found, HOOK_RUN, HookEnd, HookProgress, HookRemoval,
        ObjectRef, Part, StartedHook, Stop, Write, WriteError, earlier_hook_object, hook_progress,
        hook_removal,
    },
};

/// For a hook that the daemon may not watch.
const RECHECK: Duration = Duration::from_secs(60);
/// A delete holds only for the object as it was read, and a Job's status may change in between.
const MOST_ATTEMPTS: u32 = 5;

pub(super) async fn start(
    unit: UnitExecutor<'_>,
    hook: &Write,
    run: &str,
    attempt: Attempt,
) -> Result<Result<StartedHook, WriteError>, Stop> {
    if unit.executor.is_interrupted() {
        return Err(Stop::Interrupted);
    }
    Ok(try_start(unit, &unit.access(&hook.desired.object_ref.cluster)?.client, hook, run, attempt).await)
}

async fn try_start(
    unit: UnitExecutor<'_>,
    client: &Client,
    hook: &Write,
    run: &str,
    attempt: Attempt,
) -> Result<StartedHook, WriteError> {
    let (owner, id) = (&unit.executor.owner, &hook.desired.object_ref.id);
    let resource = resource_of(client, hook, rediscovery(attempt)).await?;
    let mut body = hook.desired.body(owner);
    body["metadata"]["annotations"][HOOK_RUN] = run.into();
    if let Some(live) = client.get(&resource, id).await? {
        let check = unit.planner.checks().find(&id.kind);
        let found = match hook.on_finding_hook(&live, owner, run) {
            Found::AlreadyStarted => return Ok(StartedHook { live: Arc::new(live), is_new: false }),
            Found::Update => match earlier_hook_object(&hook.desired.object, check, &live) {
                EarlierObject::Replaced => Found::Delete,
                EarlierObject::ReplacedUnlessItOwnsClaims
                    if !observe::may_own_claims(client, id, &live).await? =>
                {
                    Found::Delete
                }
                _ => Found::Update,
            },
            found => found,
        };
        clear_way(client, &resource, hook, found, live, owner, &mut body).await?;
    }
    Ok(StartedHook { live: Arc::new(client.apply(&resource, id, &body).await?.live), is_new: true })
}

pub(super) async fn await_end(
    waiter: &mut Waiter<'_>,
    hook: &DesiredObject,
    started: &Live,
    until: DateTime<Utc>,
) -> Result<HookEnd, Stop> {
    let (client, id) = (waiter.unit.access(&hook.object_ref.cluster)?.client, &hook.object_ref.id);
    let discovery = client.discovery().await?;
    let resource = discovery
        .resource(&id.kind, &hook.object.api_version)
        .map_err(|why| Failure::transient(Part::Apply, why))?;
    let check = waiter.unit.planner.checks().find(&id.kind);
    let progress = |live: Option<&Live>| hook_progress(&id.kind, check, started.uid(), live);
    let (mut latest, mut last_seen) = (progress(Some(started)), started.clone());
    if matches!(latest, HookProgress::Running(_)) {
        let has_stopped = |live: Option<&Live>| {
            (latest, last_seen) = (progress(live), live.unwrap_or(started).clone());
            (!matches!(latest, HookProgress::Running(_))).then_some(())
        };
        waiter
            .wait(Some(until), client.wait_from(resource, id, Some(started), has_stopped))
            .await?
            .transpose()?;
    }
    let watched = Watched {
        client: client.clone(),
        resource: resource.clone(),
        id: id.clone(),
        uid: started.uid().to_owned(),
        check: check.cloned(),
        stage: discriminant(&latest),
    };
    Ok(match latest {
        HookProgress::Succeeded => HookEnd::Succeeded,
        HookProgress::Failed(why) => {
            HookEnd::Failed { why, log: observe::failed_hook_log(&client, resource, &last_seen).await }
        }
        HookProgress::Paused(why) => {
            waiter.wakes.after_pass(Box::pin(watched.moves_on()));
            HookEnd::Paused(why)
        }
        HookProgress::Running(why) => {
            waiter.wakes.after_pass(Box::pin(watched.moves_on()));
            HookEnd::Running { problem: observe::pod_problem(&client, resource, &last_seen).await.or(why) }
        }
    })
}

/// A hook that a pass has left running or paused.
struct Watched {
    client: Client,
    resource: Arc<Resource>,
    id: ObjectId,
    uid: String,
    check: Option<HealthCheck>,
    stage: Discriminant<HookProgress>,
}

impl Watched {
    async fn moves_on(self) {
        let has_moved = |live: Option<&Live>| {
            let progress = hook_progress(&self.id.kind, self.check.as_ref(), &self.uid, live);
            (discriminant(&progress) != self.stage).then_some(())
        };
        if self.client.wait_for(&self.resource, &self.id, has_moved).await.is_err() {
            sleep(RECHECK).await;
        }
    }
}

/// Tells whether it is gone, or no longer this release's.
pub(super) async fn delete(unit: UnitExecutor<'_>, object_ref: &ObjectRef) -> Result<bool, Stop> {
    let (client, id) = (unit.access(&object_ref.cluster)?.client, &object_ref.id);
    let discovery = client.discovery().await?;
    let Some(resource) = discovery.preferred(&id.kind) else { return Ok(false) };
    for _ in 0..MOST_ATTEMPTS {
        let live = client.get(resource, id).await?;
        let deleted = match (hook_removal(live.as_ref(), &unit.executor.owner), &live) {
            (HookRemoval::Delete, Some(live)) => client.delete(resource, live).await,
            (removal, _) => Ok(removal != HookRemoval::Keep),
        };
        if !deleted.as_ref().is_err_and(|error| error.has_code(409)) {
            return Ok(deleted?);
        }
    }
    Ok(false)
}
