//! The Lease that allows one writer per repository. Every change of holder is a compare-and-swap.

mod view;

use std::{ops::ControlFlow, sync::Arc, time::Duration};

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

pub use self::view::LeaseView;
use super::Error;
use crate::{
    cluster::{self, Change, Client, Fence, Query, Resource, kinds},
    config::{Namespace, RepositoryName},
    manifest::{Live, ObjectId},
};

const DURATION: Duration = Duration::from_secs(15);
const RENEW_INTERVAL: Duration = Duration::from_secs(4);
/// A holder stops writing this long after its last renewal, well before anyone may take over.
const RENEW_DEADLINE: Duration = Duration::from_secs(11);
/// How long a command waits for a holder that is still renewing.
const SHORT_WAIT: Duration = Duration::from_secs(6);
/// How long a command waits for a Lease to expire or to be lent.
const LONG_WAIT: Duration = DURATION.saturating_mul(3);
/// How far clocks may differ before an old renewal time alone is taken as expiry.
const CLOCK_SKEW: Duration = Duration::from_secs(60);
/// When a daemon last held it. Other holders carry this over, as their renewals replace the daemon's.
const DAEMON_SEEN: &str = "moorline.dev/daemon-seen";
/// The identity of a command that asks the daemon to lend it the Lease.
const WANTED_BY: &str = "moorline.dev/wanted-by";

pub struct Lease {
    client: Client,
    resource: Arc<Resource>,
    id: ObjectId,
    identity: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    Daemon,
    Command,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WaitPolicy {
    /// Long enough for a short command to finish or a dead holder's Lease to run out, but no longer.
    Bounded,
    /// As `Bounded`, but asks a daemon to lend it.
    Borrow,
    Forever,
}

#[derive(Clone, Copy, PartialEq)]
enum Update {
    NewHolder,
    Renewal,
}

/// What happens to the Lease when its holder releases it.
#[derive(Clone, Copy, PartialEq)]
enum OnRelease {
    Free,
    FreeAndForgetDaemon,
    Delete,
}

/// The Lease while we have it. Dropping it stops writes at once, and lets the Lease run out.
pub struct LeaseGuard {
    pub fence: Fence,
    /// Cancelled when someone else has taken the Lease.
    pub lost: CancellationToken,
    /// Cancelled when a `sync --override` asks to borrow the Lease.
    pub borrow_requested: CancellationToken,
    lease: Arc<Lease>,
    renewing: AbortOnDropHandle<()>,
}

impl Lease {
    pub fn new(
        client: &Client,
        namespace: &Namespace,
        repository: &RepositoryName,
        holder: Holder,
    ) -> Arc<Self> {
        let resource = kinds::leases();
        let role = if holder == Holder::Daemon { "daemon" } else { "command" };
        let host = gethostname::gethostname();
        let identity =
            format!("{role}/{}/{}/{:08x}", host.to_string_lossy(), std::process::id(), fastrand::u32(..));
        let id = resource.id(namespace, &format!("moorline.{repository}"));
        Arc::new(Self { client: client.unfenced(), resource, id, identity })
    }

    /// Whether a daemon has renewed it lately, by our clock. Only a hint for where to send a request.
    pub async fn has_daemon(&self) -> Result<bool, Error> {
        let live = self.client.get(&self.resource, &self.id).await?;
        Ok(live.is_some_and(|live| holder(&live).starts_with("daemon/") && age(&live) < duration(&live)))
    }

    pub async fn view(&self) -> Result<Option<LeaseView>, Error> {
        Ok(self.client.get(&self.resource, &self.id).await?.as_ref().map(LeaseView::read))
    }

    pub async fn acquire(self: &Arc<Self>, patience: WaitPolicy) -> Result<LeaseGuard, Error> {
        let first = self.client.get(&self.resource, &self.id).await?;
        // A Lease that is free is taken without a watch.
        if first.as_ref().is_none_or(|live| holder(live).is_empty()) {
            match self.write(first.as_ref(), &self.identity, Update::NewHolder).await {
                Ok((live, sent)) => return Ok(self.hold(live, sent)),
                Err(error) if error.has_code(409) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let (updates, seen) = watch::channel(first);
        let query = Query::one(&self.resource, &self.id);
        let sink = |change: Change<Live>| {
            let live = match change {
                Change::Listed(items, _) => items.into_iter().next(),
                Change::Put(live) => Some(live),
                Change::Gone(_) => None,
                Change::Failed(error) if error.is_transient() => return ControlFlow::Continue(()),
                Change::Failed(error) => return ControlFlow::Break(error),
            };
            updates.send_if_modified(|current| std::mem::replace(current, live.clone()) != live);
            ControlFlow::Continue(())
        };
        tokio::select! {
            held = self.wait_and_take(seen, patience) => held,
            error = self.client.follow(&query, None, |live| live, sink) => Err(error.into()),
        }
    }

    async fn wait_and_take(
        self: &Arc<Self>,
        mut seen: watch::Receiver<Option<Live>>,
        patience: WaitPolicy,
    ) -> Result<LeaseGuard, Error> {
        let started = Instant::now();
        let mut last_spec = Value::Null;
        let mut last_change = started;
        let mut has_seen_renewal = false;
        loop {
            let live = seen.borrow_and_update().clone();
            let spec = live.as_ref().map(|live| live.0["spec"].clone()).unwrap_or_default();
            if spec != last_spec {
                has_seen_renewal = !last_spec.is_null();
                last_spec = spec;
                last_change = Instant::now();
            }
            // Counted from when we saw the last change, so that it does not depend on the holder's clock.
            let expires = last_change + live.as_ref().map_or(Duration::ZERO, duration);
            let Some(taken) = live.as_ref().filter(|live| self.is_held_by_another(live, expires)) else {
                match self.write(live.as_ref(), &self.identity, Update::NewHolder).await {
                    Ok((live, sent)) => return Ok(self.hold(live, sent)),
                    Err(error) if error.has_code(409) => drop(timeout(RENEW_INTERVAL, seen.changed()).await),
                    Err(error) => return Err(error.into()),
                }
                continue;
            };
            let borrows = patience == WaitPolicy::Borrow && holder(taken).starts_with("daemon/");
            let is_unlikely_to_free = (has_seen_renewal && !borrows) || duration(taken) > DURATION;
            let give_up = started + if is_unlikely_to_free { SHORT_WAIT } else { LONG_WAIT };
            if patience != WaitPolicy::Forever && Instant::now() >= give_up {
                return Err(Error::LeaseGuard {
                    lease: self.id.name.to_string(),
                    holder: holder(taken).to_owned(),
                });
            }
            if borrows && taken.annotation(WANTED_BY).is_none() {
                let patch = json!({"metadata": {"annotations": {WANTED_BY: self.identity}}});
                self.client.merge_patch(&self.resource, &self.id, &patch).await?;
            }
            let wake = if patience == WaitPolicy::Forever { expires } else { expires.min(give_up) };
            tokio::select! {
                _ = seen.changed() => {}
                () = sleep_until(wake) => {}
            }
        }
    }

    fn is_held_by_another(&self, live: &Live, expires: Instant) -> bool {
        let has_expired = Instant::now() >= expires || age(live) > duration(live) + CLOCK_SKEW;
        !holder(live).is_empty() && holder(live) != self.identity && !has_expired
    }

    /// Returns the written Lease, and when the request was sent.
    async fn write(
        &self,
        read: Option<&Live>,
        holder: &str,
        update: Update,
    ) -> Result<(Live, Instant), cluster::Error> {
        let sent = Instant::now();
        let now = Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
        let fresh = || json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self.id.name}});
        let mut body = read.map_or_else(fresh, |live| live.0.clone());
        if update == Update::NewHolder {
            body["metadata"]["annotations"] = Value::Null;
            if let Some(seen) = read.and_then(|live| LeaseView::read(live).daemon_seen) {
                body["metadata"]["annotations"][DAEMON_SEEN] = json!(seen);
            }
            body["spec"]["acquireTime"] = now.as_str().into();
        }
        body["spec"]["holderIdentity"] = holder.into();
        body["spec"]["leaseDurationSeconds"] = DURATION.as_secs().into();
        body["spec"]["renewTime"] = now.into();
        let live = match read {
            Some(_) => self.client.update(&self.resource, &self.id, &body).await?,
            None => self.client.create(&self.resource, &self.id, &body).await?,
        };
        Ok((live, sent))
    }

    fn hold(self: &Arc<Self>, live: Live, sent: Instant) -> LeaseGuard {
        let (fence, lost, borrow_requested) =
            (Fence::default(), CancellationToken::new(), CancellationToken::new());
        fence.open_until(sent + RENEW_DEADLINE);
        let renewing = tokio::spawn(self.clone().keep_renewing(
            live,
            fence.clone(),
            lost.clone(),
            borrow_requested.clone(),
        ));
        LeaseGuard {
            fence,
            lost,
            borrow_requested,
            lease: self.clone(),
            renewing: AbortOnDropHandle::new(renewing),
        }
    }

    async fn keep_renewing(
        self: Arc<Self>,
        mut live: Live,
        fence: Fence,
        lost: CancellationToken,
        borrow_requested: CancellationToken,
    ) {
        let mut pause = RENEW_INTERVAL;
        loop {
            sleep(pause).await;
            pause = RENEW_INTERVAL / 4;
            match timeout(
                RENEW_DEADLINE - RENEW_INTERVAL,
                self.write(Some(&live), &self.identity, Update::Renewal),
            )
            .await
            {
                Ok(Ok((renewed, sent))) if renewed.uid() == live.uid() => {
                    fence.open_until(sent + RENEW_DEADLINE);
                    (live, pause) = (renewed, RENEW_INTERVAL);
                }
                // Deleted and made again: someone else may have held it in between.
                Ok(Ok(_)) => break,
                Ok(Err(error)) if !error.is_transient() || error.has_code(409) => {
                    match self.client.get(&self.resource, &self.id).await {
                        Ok(Some(current)) if holder(&current) == self.identity => live = current,
                        Ok(_) => break,
                        Err(_) => {}
                    }
                }
                Ok(Err(error)) => tracing::warn!(lease = %self.id.name, %error, "cannot renew the Lease"),
                Err(_) => tracing::warn!(lease = %self.id.name, "renewing the Lease timed out"),
            }
            if live.annotation(WANTED_BY).is_some() {
                borrow_requested.cancel();
            }
        }
        fence.close();
        lost.cancel();
    }
}

impl LeaseGuard {
    /// Frees the Lease, or hands it to whoever asked to borrow it.
    pub async fn release(self) {
        self.finish(OnRelease::Free).await;
    }

    /// As `release`, for a repository that commands deploy from now on.
    pub async fn release_and_forget_daemon(self) {
        self.finish(OnRelease::FreeAndForgetDaemon).await;
    }

    /// Deletes the Lease, for a repository that has no state.
    pub async fn remove(self) {
        self.finish(OnRelease::Delete).await;
    }

    async fn finish(self, action: OnRelease) {
        self.fence.close();
        self.renewing.abort();
        // Try twice, because a renewal in flight may cause a conflict. If both fail, the Lease expires.
        let twice = async {
            self.lease.try_release(action).await.is_ok() || self.lease.try_release(action).await.is_ok()
        };
        if timeout(RENEW_INTERVAL, twice).await != Ok(true) {
            tracing::debug!(lease = %self.lease.id.name, "cannot release the Lease");
        }
    }
}

impl Lease {
    async fn try_release(&self, action: OnRelease) -> Result<(), cluster::Error> {
        match self.client.get(&self.resource, &self.id).await?.filter(|live| holder(live) == self.identity) {
            Some(live) if action == OnRelease::Delete => {
                self.client.delete(&self.resource, &live).await.map(drop)
            }
            Some(mut live) => {
                if action == OnRelease::FreeAndForgetDaemon
                    && let Some(annotations) = live.0["metadata"]["annotations"].as_object_mut()
                {
                    annotations.remove(DAEMON_SEEN);
                }
                let next_holder = live.annotation(WANTED_BY).unwrap_or_default();
                self.write(Some(&live), next_holder, Update::NewHolder).await.map(drop)
            }
            None => Ok(()),
        }
    }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        self.fence.close();
    }
}

fn holder(live: &Live) -> &str {
    live.0["spec"]["holderIdentity"].as_str().unwrap_or_default()
}

fn duration(live: &Live) -> Duration {
    live.0["spec"]["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs)
}

fn age(live: &Live) -> Duration {
    let renewed = live.0["spec"]["renewTime"].as_str().and_then(|time| time.parse::<DateTime<Utc>>().ok());
    renewed.and_then(|time| (Utc::now() - time).to_std().ok()).unwrap_or_default()
}
