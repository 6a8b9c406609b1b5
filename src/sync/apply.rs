//! Writing objects, stage by stage.

use std::time::Duration;

use chrono::Utc;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    Progress, concurrently,
    pass::{Pass, Stop},
    services::Access,
};
use crate::{
    cluster::{self, Client, Resource},
    manifest::{Digest, Fingerprint, Live, Owner},
    plan::{
        Action, Cause, Entry, Preparation, Stage, Standing, Step, Unverified, Wanted, Write, carry, scrub,
        scrub_values,
    },
    state::{Ailing, Failure, Health, Part},
};

/// For a cure that is under way to take effect: a CRD to be served, a quota to be counted, a role to be cached.
const SETTLING: Duration = Duration::from_secs(10);
/// For a hiccup of the server or the network.
const HICCUP: Duration = Duration::from_secs(2);

/// Why one write did not happen.
pub(super) enum Setback {
    Cluster(cluster::Error),
    Unserved(String),
    /// The object that it displaces is still there.
    Terminating(Vec<String>),
    /// It is not the object that was planned with.
    Overtaken,
    Halted,
}

impl From<cluster::Error> for Setback {
    fn from(error: cluster::Error) -> Self {
        Self::Cluster(error)
    }
}

impl Pass<'_> {
    /// If some steps of a stage fail, the rest of that stage still happens, and no later one.
    pub async fn apply(&mut self, access: &Access, mut writes: Vec<Write>) -> Result<(), Stop> {
        let stage = |write: &Write| Stage::of(&write.wanted.object.kind);
        let mut deferred = Vec::new();
        while let Some(first) = writes.iter().map(stage).min() {
            let own = writes.extract_if(.., |write| stage(write) == first).collect();
            // What a dead webhook blocks must not hold up a later stage, which may be its repair.
            deferred.extend(self.apply_stage(access, own, true).await?);
        }
        self.apply_stage(access, deferred, false).await.map(drop)
    }

    async fn apply_stage(
        &mut self,
        access: &Access,
        mut writes: Vec<Write>,
        defers: bool,
    ) -> Result<Vec<Write>, Stop> {
        let (errors, health, deadline) =
            (self.outcome.errors.len(), self.outcome.health.clone(), self.deadline());
        let (mut deferred, mut pause, mut stuck, mut first_round_end) =
            (Vec::new(), Duration::from_millis(50), Vec::new(), None);
        while !writes.is_empty() {
            let refresh = first_round_end.map(|_| Instant::now());
            let attempt = |index: usize| Box::pin(self.write(access, &writes[index], refresh));
            let results = concurrently(writes.len(), access.client.window(), attempt).await;
            let started = *first_round_end.get_or_insert_with(Instant::now);
            let mut waiting = Vec::new();
            for (write, result) in std::mem::take(&mut writes).into_iter().zip(results) {
                let setback = match result {
                    Ok(fingerprint) => {
                        self.record_write(write, fingerprint);
                        continue;
                    }
                    Err(Setback::Halted) => continue,
                    Err(setback) => setback,
                };
                let ailing = Ailing {
                    place: write.wanted.place.clone(),
                    message: scrub(&setback.describe(), &write.wanted.object),
                };
                if defers && setback.is_webhook() {
                    deferred.push(write);
                } else if Instant::now() < self.patience(&write, &setback, started, deadline) {
                    waiting.push(ailing);
                    writes.push(write);
                } else if matches!(setback, Setback::Terminating(_)) {
                    stuck.push(ailing);
                } else {
                    let failure = Failure::new(Part::Apply, ailing.message, setback.is_passing());
                    self.outcome.fail(failure.at(&ailing.place, Some(&write.wanted.object.origin)));
                }
            }
            if self.halt.is_cancelled() {
                return Err(Stop::Interrupted);
            } else if !writes.is_empty() {
                self.outcome.health = Health::Waiting(waiting);
                self.wait(None, sleep(pause)).await?;
                self.outcome.health = health.clone();
                pause = (pause * 2).min(Duration::from_secs(2));
            }
        }
        if !stuck.is_empty() {
            self.outcome.health = Health::Waiting(stuck);
            return Err(Stop::Explained);
        }
        if self.outcome.errors.len() > errors { Err(Stop::Explained) } else { Ok(deferred) }
    }

    /// Until when a write is tried again.
    pub fn patience(&self, write: &Write, setback: &Setback, started: Instant, deadline: Instant) -> Instant {
        let refusal = match setback {
            Setback::Cluster(error) => error.refusal(),
            _ => None,
        };
        let lacks_container = matches!(setback, Setback::Unserved(_))
            || refusal.is_some_and(|refusal| refusal.is_missing_namespace() || refusal.is_unserved());
        let others_at_work = || {
            self.round
                .members
                .iter()
                .any(|(name, member)| name != self.name() && !member.milestones.borrow().applied)
        };
        let wrote_definition = || {
            self.outcome
                .steps
                .iter()
                .any(|step| step.place.id.kind.is_crd() && !matches!(step.action, Action::Hold(_)))
        };
        let until_deadline = matches!(setback, Setback::Terminating(_))
            || setback.is_webhook()
            || refusal.is_some_and(|refusal| refusal.is_terminating_namespace());
        match &write.step.unverified {
            _ if until_deadline => deadline.max(started + HICCUP),
            Some(_) if lacks_container && (others_at_work() || wrote_definition()) => {
                deadline.max(started + SETTLING)
            }
            Some(_) if lacks_container || refusal.is_some_and(|refusal| refusal.code == 403) => {
                started + SETTLING
            }
            Some(Unverified::ChangingDefinition | Unverified::Admission(_) | Unverified::PrunesFirst(_)) => {
                started + SETTLING
            }
            _ if setback.is_passing()
                && !matches!(setback, Setback::Overtaken | Setback::Cluster(cluster::Error::Fenced)) =>
            {
                started + HICCUP
            }
            _ => started,
        }
    }

    fn record_write(&mut self, write: Write, fingerprint: Fingerprint) {
        let Write { step, wanted, .. } = write;
        let standing = Standing::Applied { digest: wanted.object.digest, fingerprint };
        self.worker.state.set(&wanted.place, Some(Entry::new(&wanted.object, standing)));
        self.worker.state.record.holds.remove(&wanted.place);
        self.worker.last_write = Some(Instant::now());
        if step.cause == Cause::Drift {
            self.worker.fights.repaired(&wanted.place, Utc::now());
        }
        self.outcome.steps.push(step);
    }

    async fn write(
        &self,
        access: &Access,
        write: &Write,
        refresh: Option<Instant>,
    ) -> Result<Fingerprint, Setback> {
        if self.halt.is_cancelled() {
            return Err(Setback::Halted);
        }
        let (client, id) = (&access.client, &write.wanted.place.id);
        let resource = resource_of(client, write, refresh).await?;
        let mut body = write.wanted.body(&self.owner);
        let is_in_new_namespace = matches!(write.step.unverified, Some(Unverified::Namespace(_)));
        // An unverified step was planned without a sight of its object, which may have appeared since.
        if write.displaces.is_some()
            || write.preparation.needs_live()
            || (write.step.unverified.is_some()
                && write.step.action == Action::Create
                && !is_in_new_namespace)
        {
            match client.get(&resource, id).await? {
                Some(old) if write.displaces == Some(Digest::of(old.uid())) => {
                    displace(client, &resource, old, &self.owner, write.step.action == Action::Replace)
                        .await?
                }
                Some(live) if write.displaces.is_some() && live.owner().as_ref() != Some(&self.owner) => {
                    return Err(Setback::Overtaken);
                }
                Some(live)
                    if live.owner().is_some_and(|owner| !owner.shares_repository_with(&self.owner)) =>
                {
                    return Err(Setback::Overtaken);
                }
                Some(live) => prepare(client, &resource, write, live, &mut body).await?,
                None => {}
            }
        }
        let live = send(client, &resource, write, &mut body).await?;
        if live.is_terminating() {
            return Err(Setback::Terminating(live.finalizers()));
        }
        self.worker.sight.note(id, Some(&live));
        self.tell(Progress::Done(&write.step));
        Ok(live.fingerprint())
    }

    /// Created, not applied: whoever else makes it at the same moment keeps theirs.
    pub async fn create_namespace(&mut self, access: &Access, step: Step) -> Result<(), Stop> {
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": step.place.id.name}});
        match access
            .client
            .create(&Resource::known("v1", "Namespace", "namespaces", false), &step.place.id, &body)
            .await
        {
            Err(error) if !error.has_code(409) => {
                return Err(Failure::new(Part::Apply, &error, error.is_passing())
                    .at(&step.place, None)
                    .into());
            }
            _ => self.tell(Progress::Done(&step)),
        }
        self.outcome.steps.push(step);
        Ok(())
    }
}

pub(super) async fn resource_of(
    client: &Client,
    write: &Write,
    refresh: Option<Instant>,
) -> Result<std::sync::Arc<Resource>, Setback> {
    let object = &write.wanted.object;
    let mut discovery = client.discovery().await?;
    if refresh.is_some() && discovery.resource(&object.kind, &object.api_version).is_err() {
        discovery = client.discovery_since(refresh).await?;
    }
    discovery.resource(&object.kind, &object.api_version).cloned().map_err(|why| {
        match write.step.unverified {
            Some(Unverified::NewDefinition) => Setback::Unserved("its CRD is not served yet".to_owned()),
            _ => Setback::Unserved(why.to_string()),
        }
    })
}

/// The apply itself, with what may have to be done about its refusal.
async fn send(
    client: &Client,
    resource: &Resource,
    write: &Write,
    body: &mut Value,
) -> Result<Live, Setback> {
    let Wanted { object, place } = &write.wanted;
    let mut refusal = match client.apply(resource, &place.id, body).await {
        Err(cluster::Error::Refused(refusal)) => refusal,
        other => return Ok(other?.live),
    };
    let is_secret = object.kind.is_secret() || object.decrypted;
    if let Some(live) =
        if refusal.is_dropped_version() || is_secret { client.get(resource, &place.id).await? } else { None }
    {
        // An earlier step of this very change dropped the version from the CRD.
        if refusal.is_dropped_version() {
            let preparation = Preparation { migrate_versions: true, ..write.preparation.clone() };
            prepare(client, resource, &Write { preparation, ..write.clone() }, live, body).await?;
            return Ok(client.apply(resource, &place.id, body).await?.live);
        }
        refusal.message = scrub_values(&refusal.message, &live.0);
    }
    Err(cluster::Error::Refused(refusal).into())
}

/// Clears the way, and takes carried fields as they are now. Their resourceVersion guards the apply.
pub(super) async fn prepare(
    client: &Client,
    resource: &Resource,
    write: &Write,
    mut live: Live,
    body: &mut Value,
) -> Result<(), Setback> {
    let preparation = &write.preparation;
    if let Some(patch) = preparation.patch(&live, body) {
        live = client.merge_patch(resource, &write.wanted.place.id, &patch).await?;
    }
    if !preparation.carried.is_empty() {
        carry(body, &live, &preparation.carried);
        body["metadata"]["resourceVersion"] = live.resource_version().into();
    }
    Ok(())
}

/// Succeeds once the old object is gone. Only what carries our labels is ever deleted, so it gets them first.
pub(super) async fn displace(
    client: &Client,
    resource: &Resource,
    mut old: Live,
    owner: &Owner,
    deletes: bool,
) -> Result<(), Setback> {
    if deletes && !old.is_terminating() {
        if old.owner().as_ref() != Some(owner) {
            let patch = json!({"metadata": {"resourceVersion": old.resource_version(), "labels": Value::from_iter(owner.labels())}});
            old = client.merge_patch(resource, &old.id(&resource.kind), &patch).await?;
        }
        if client.delete(resource, &old).await? {
            return Ok(());
        }
    }
    Err(Setback::Terminating(old.finalizers()))
}

impl Setback {
    fn is_webhook(&self) -> bool {
        matches!(self, Self::Cluster(error) if error.refusal().is_some_and(|refusal| refusal.is_unreachable_webhook()))
    }

    pub fn is_passing(&self) -> bool {
        match self {
            Self::Cluster(error) => {
                error.is_passing()
                    || error.refusal().is_some_and(|refusal| {
                        refusal.is_missing_namespace()
                            || refusal.is_terminating_namespace()
                            || refusal.is_unserved()
                    })
            }
            _ => true,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Cluster(error) => error.to_string(),
            Self::Unserved(why) => why.clone(),
            Self::Terminating(finalizers) if finalizers.is_empty() => {
                "the old object is still terminating".to_owned()
            }
            Self::Terminating(finalizers) => format!(
                "the old object is terminating, and waits for the finalizer {}",
                finalizers.join(", ")
            ),
            Self::Overtaken => "someone else created it after it was planned".to_owned(),
            Self::Halted => "interrupted".to_owned(),
        }
    }
}
