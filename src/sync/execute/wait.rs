//! The planner's waits. While one lasts, the release's status says what it is for.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::OptionFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    UnitExecutor, WakeWatcher,
    dependency::{self, Awaited},
    hook, remove, status,
    wakes::instant_of,
};
use crate::{
    observe::Observed,
    plan::{Await, Cluster, DesiredObject, Facts, Fetched, Health, Phase, Role, Stop, Stored},
    sync::{Progress, worker::Worker},
};

const LATER_REPORTS: Duration = Duration::from_secs(10);
/// Events that come in a burst are judged together.
const BURST: Duration = Duration::from_millis(20);

pub(super) struct Waiter<'a> {
    pub unit: UnitExecutor<'a>,
    stored: &'a Stored,
    pub wakes: &'a mut WakeWatcher,
}

pub(super) async fn perform(
    unit: UnitExecutor<'_>,
    wait: Await,
    worker: &Worker,
    wakes: &mut WakeWatcher,
    facts: &mut Facts,
) -> Result<(), Stop> {
    let (round, waiter) = (unit.executor.round, &mut Waiter { unit, stored: &worker.state.stored, wakes });
    match wait {
        Await::Members { releases, milestone, until } => {
            waiter.wait(until, round.reached(&releases, milestone)).await?;
            facts.members = Some(round.members());
        }
        Await::Dependency { dependency, until } => {
            let arrived = waiter.wait(Some(until), Awaited::new(unit, dependency)?.until_ready()).await?;
            facts.has_arrived = Some(arrived.is_some());
        }
        Await::SyncedAlongside { release, cluster, until } => {
            let result =
                waiter.wait(Some(until), round.options.side_by_side.result_of(&release, &cluster)).await?;
            facts.synced_alongside = Some(result.unwrap_or(Some(false)));
        }
        Await::Fetch { release, cluster, until } => {
            let fetched = waiter.wait(until, dependency::fetch(unit, release, cluster)).await?;
            facts.fetched = Some(fetched.unwrap_or(Ok(Fetched::Unanswered))?);
        }
        Await::ObjectChange { cluster, objects, until } => {
            object_change(waiter, &worker.observed, &cluster, &objects, until).await?;
        }
        Await::Hook { hook, started, until } => {
            facts.hook_end = Some(hook::await_end(waiter, &hook, &started, until).await?)
        }
        Await::Deletion { object_ref, uid, finalizers, until } => {
            facts.finalizers = Some(remove::await_gone(waiter, object_ref, uid, finalizers, until).await?);
        }
        Await::Pause(pause) => {
            waiter.wait(None, sleep(pause)).await?;
        }
    }
    Ok(())
}

async fn object_change(
    waiter: &mut Waiter<'_>,
    observed: &Observed,
    cluster: &Cluster,
    objects: &[DesiredObject],
    until: DateTime<Utc>,
) -> Result<(), Stop> {
    let unwatched: Vec<_> =
        objects.iter().filter(|desired| !observed.watch(&desired.object_ref.id)).collect();
    let change = waiter.wakes.object_change();
    let settled = async {
        change.await;
        sleep(BURST).await;
    };
    waiter.wait(Some(until), settled).await?;
    Ok(observed.read(&waiter.unit.access(cluster)?.client, &unwatched).await?)
}

impl Waiter<'_> {
    /// `None` once the time has come.
    pub async fn wait<T>(
        &mut self,
        until: Option<DateTime<Utc>>,
        event: impl Future<Output = T>,
    ) -> Result<Option<T>, Stop> {
        let (executor, planner) = (self.unit.executor, self.unit.planner);
        let (mut event, deadline) = (std::pin::pin!(event), until.map(instant_of));
        // With nothing to say, the status would claim Ready for a commit that is still undecided.
        let reports = planner.role() == Role::Write && planner.outcome().phase() != Phase::Ready;
        loop {
            let next_report = self.wakes.next_report;
            tokio::select! {
                biased;
                result = &mut event => return Ok(Some(result)),
                () = executor.halt.cancelled() => return Err(Stop::Interrupted),
                () = executor.round.superseded.cancelled() => return Err(Stop::Interrupted),
                () = self.wakes.restart() => return Err(Stop::Interrupted),
                Some(()) = OptionFuture::from(deadline.map(sleep_until)) => return Ok(None),
                () = sleep_until(next_report), if reports => self.report().await,
            }
        }
    }

    async fn report(&mut self) {
        self.wakes.next_report = Instant::now() + LATER_REPORTS;
        let outcome = self.unit.planner.outcome();
        let is_explained =
            outcome.gate.is_some() || outcome.health != Health::NotChecked || !outcome.waits.is_empty();
        let why = if is_explained { outcome.message() } else { "the other releases".to_owned() };
        self.unit
            .executor
            .announce(Progress::Waiting(why.strip_prefix("waiting ").unwrap_or(&format!("on {why}"))));
        status::publish_so_far(self.unit, self.stored).await;
    }
}
