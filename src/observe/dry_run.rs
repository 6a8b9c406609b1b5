//! Asking the server what applying one object would do.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use serde_json::Value;
use tokio::sync::Mutex;

use super::{Observed, volume_claims::VolumeClaims};
use crate::{
    cluster::{Applied, Client, Discovery, Error, Query, Resource, kinds},
    manifest::{Live, Object, ObjectId, Owner, Refusal},
    plan::{
        Comparison, DesiredState, DryRun, DryRunRequest, History, Ignored, Leftovers, ObjectCache,
        ObsoleteDefaults, Preparation, REPLICAS, ReplicaChange, additions, carry, chosen_storage,
        injected_bundles, is_same_job, is_taken_by_itself, may_own_claims, replica_change, scales,
        unchangeable,
    },
    release::Spec,
};

/// The object may change between its read and its dry run, and then they are made again.
const MOST_ATTEMPTS: u32 = 3;

pub struct DryRunner<'a> {
    client: &'a Client,
    discovery: &'a Discovery,
    owner: &'a Owner,
    spec: &'a Spec,
    desired_state: &'a DesiredState,
    observed: &'a Observed,
    /// Of each namespace.
    autoscalers: Mutex<HashMap<Option<Arc<str>>, Vec<Value>>>,
    /// Whether each namespace that was asked about is missing.
    missing_namespaces: Mutex<HashMap<Arc<str>, bool>>,
    volume_claims: VolumeClaims,
    /// Once the cluster has stopped answering, the remaining objects need not each find that out.
    outage: OnceLock<Error>,
}

/// An object that exists, on its way through the dry runs.
struct Update<'a> {
    request: &'a DryRunRequest,
    resource: &'a Resource,
    id: &'a ObjectId,
    live: &'a Live,
    as_written: &'a Value,
    /// With the carried fields at their live values.
    body: Value,
    ignored: Ignored,
    leftovers: Leftovers,
    result: DryRun,
}

/// The server's verdict on a request, as opposed to a failure to get one.
fn verdict<T>(result: Result<T, Error>) -> Result<Result<T, Refusal>, Error> {
    match result {
        Err(Error::Refused(refusal)) if refusal.code != 401 => Ok(Err(*refusal)),
        other => other.map(Ok),
    }
}

impl<'a> DryRunner<'a> {
    pub fn new(
        client: &'a Client,
        discovery: &'a Discovery,
        owner: &'a Owner,
        spec: &'a Spec,
        desired_state: &'a DesiredState,
        observed: &'a Observed,
    ) -> Self {
        let (autoscalers, missing_namespaces, volume_claims, outage) = Default::default();
        Self {
            client,
            discovery,
            owner,
            spec,
            desired_state,
            observed,
            autoscalers,
            missing_namespaces,
            volume_claims,
            outage,
        }
    }

    pub async fn compare(&self, request: &DryRunRequest) -> Result<Comparison, Error> {
        if let Some(error) = self.outage.get() {
            return Err(error.clone());
        }
        let answer = async {
            let mut comparison = self.ask(request).await?;
            // The server looks for the namespace only once it has found the kind and understood the object.
            let was_unchecked = comparison.unserved.is_some()
                || comparison.refusal.as_ref().is_some_and(Refusal::is_invalid_object);
            if let Some(namespace) = &request.desired.object_ref.id.namespace
                && was_unchecked
                && comparison.existing.is_none()
            {
                comparison.lacks_namespace = self.is_missing(namespace).await?;
            }
            Ok(comparison)
        };
        answer.await.map_err(|error| self.outage.get_or_init(|| error).clone())
    }

    /// An account that may not read its namespace has been given rights in it, so it exists.
    async fn is_missing(&self, namespace: &Arc<str>) -> Result<bool, Error> {
        let mut known = self.missing_namespaces.lock().await;
        if let Some(is_missing) = known.get(namespace) {
            return Ok(*is_missing);
        }
        let read = verdict(self.client.get(&kinds::namespaces(), &ObjectId::of_namespace(namespace)).await)?;
        Ok(*known.entry(namespace.clone()).or_insert(read == Ok(None)))
    }

    async fn ask(&self, request: &DryRunRequest) -> Result<Comparison, Error> {
        let desired = &request.desired;
        let (object, id, body) = (&desired.object, &desired.object_ref.id, desired.body(self.owner));
        let resource = match self.discovery.resource(&object.kind, &object.api_version) {
            Ok(resource) => resource,
            Err(unserved) => {
                let live = match self.discovery.preferred(&object.kind) {
                    Some(other_version) => self.client.get(other_version, id).await?,
                    None => None,
                };
                return Ok(Comparison::unserved(desired, &body, live, unserved.to_string()));
            }
        };
        let mut result = self.dry_run(request, resource, &body).await?;
        for _ in 1..MOST_ATTEMPTS {
            if describes_one_state(&result) {
                break;
            }
            result = self.dry_run(request, resource, &body).await?;
        }
        if result.answer.as_ref().is_err_and(Refusal::is_unserved) && result.live.is_none() {
            let why = format!("the cluster no longer serves {} in {}", object.kind.kind, object.api_version);
            return Ok(Comparison::unserved(desired, &body, None, why));
        }
        self.observed.note(id, result.live.as_ref());
        Ok(Comparison::new(desired, &body, result))
    }

    async fn dry_run(
        &self,
        request: &DryRunRequest,
        resource: &Resource,
        body: &Value,
    ) -> Result<DryRun, Error> {
        let id = &request.desired.object_ref.id;
        let (mut answer, live) = self.dry_run_and_read(resource, id, body).await?;
        let result = DryRun {
            live: None,
            warnings: answer
                .as_mut()
                .map(|applied| std::mem::take(&mut applied.warnings))
                .unwrap_or_default(),
            answer: answer.map(|applied| applied.live),
            recreatable: false,
            owns_claims: false,
            preparation: Preparation::default(),
            additions: Vec::new(),
        };
        let Some(live) = live else { return Ok(result) };
        let mut ignored = Ignored::of(&self.spec.drift.ignore, id);
        if let Some(translated) = &self.spec.translated {
            let is_changed = request.applied.is_none() && live.owner().is_some();
            ignored = ignored.with_rules_of(translated, id, body, &live, is_changed);
        }
        let leftovers = Leftovers::on(&live, result.answer.as_ref().ok(), &ignored.keeping_additions());
        let mut update = Update {
            request,
            resource,
            id,
            live: &live,
            as_written: body,
            body: body.clone(),
            ignored,
            leftovers,
            result,
        };
        self.carry_live_fields(&mut update).await?;
        self.keep_unchangeable_fields(&mut update).await?;
        match update.result.answer.clone() {
            Ok(applied) => {
                update.result.warnings.extend(update.leftovers.unexplained(&applied));
                self.remove_leftovers(&mut update, &applied).await?;
            }
            Err(refusal) => match self.without_obsolete_defaults(&update, &refusal).await? {
                Some((defaults, applied)) => {
                    let preparation = &mut update.result.preparation;
                    (preparation.defaults, preparation.fold) = (defaults.fields(), Some(update.leftovers));
                    update.result.answer = applied;
                }
                None => self.examine_refusal(&mut update, &refusal).await?,
            },
        }
        let result = update.result;
        Ok(DryRun { live: Some(live), ..result })
    }

    /// A dry run that creates proves absence, which saves a new object its GET.
    async fn dry_run_and_read(
        &self,
        resource: &Resource,
        id: &ObjectId,
        body: &Value,
    ) -> Result<(Result<Applied, Refusal>, Option<Live>), Error> {
        let (dry_run, read) = (self.client.dry_apply(resource, id, body), self.client.get(resource, id));
        let (answer, live) = if self.observed.get(id).is_some() {
            let (answer, live) = tokio::join!(dry_run, read);
            (verdict(answer)?, live)
        } else {
            match verdict(dry_run.await)? {
                Ok(applied) if applied.created => return Ok((Ok(applied), None)),
                Err(refusal) if refusal.is_missing_namespace() => return Ok((Err(refusal), None)),
                answer => (answer, read.await),
            }
        };
        Ok(match (verdict(live)?, answer) {
            (Ok(live), answer) => (answer, live),
            // Without a read it is unknown whose the object is, and that is no ground to write it.
            (Err(read), Err(write)) if write.code == read.code && !read.is_unserved() => {
                let mut read = read;
                read.message = write.message;
                (Err(read), None)
            }
            (Err(read), _) => (Err(read), None),
        })
    }

    async fn dry_apply(&self, update: &Update<'_>, body: &Value) -> Result<Result<Live, Refusal>, Error> {
        Ok(verdict(self.client.dry_apply(update.resource, update.id, body).await)?
            .map(|applied| applied.live))
    }

    /// Ignored fields, a replica count that is not git's to set, and what controllers have added.
    async fn carry_live_fields(&self, update: &mut Update<'_>) -> Result<(), Error> {
        let (id, live, applied) = (update.id, update.live, update.result.answer.as_ref().ok());
        let mut carried = update.ignored.pointers(&update.body, live);
        let keeps_replicas = match replica_change(&update.body, live, applied, &update.leftovers) {
            _ if carried.iter().any(|path| path == REPLICAS) => false,
            ReplicaChange::None => false,
            ReplicaChange::Unwritten => true,
            ReplicaChange::Written => self.is_autoscaled(id, live).await?,
        };
        carried.extend(keeps_replicas.then(|| REPLICAS.to_owned()));
        let mut added =
            applied.map(|applied| additions(&id.kind, &update.body, live, applied)).unwrap_or_default();
        added.retain(|field| !update.request.overridden.contains(field));
        carried.extend(chosen_storage(&id.kind, &update.body, live));
        carried.extend(injected_bundles(&update.body, live).into_iter().chain(added.clone()));

        carry(&mut update.body, live, &carried);
        (update.result.preparation.carried, update.result.additions) = (carried, added);
        if update.body != *update.as_written {
            update.result.answer = self.dry_apply(update, &update.body).await?;
        }
        Ok(())
    }

    async fn is_autoscaled(&self, id: &ObjectId, live: &Live) -> Result<bool, Error> {
        let resource = kinds::autoscalers();
        let mut known = self.autoscalers.lock().await;
        if !known.contains_key(&id.namespace) {
            let query = Query::new(&resource, id.namespace.as_deref());
            let listed = match self.client.list_reduced(&query, |live| live.0).await {
                Err(error) if error.has_code(403) => Vec::new(),
                listed => listed?.0,
            };
            let default = &*self.desired_state.target.namespace;
            let is_here = |object: &&Arc<Object>| {
                object.kind == resource.kind
                    && Some(object.namespace.as_deref().unwrap_or(default)) == id.namespace.as_deref()
            };
            let declared = self.desired_state.objects.iter().filter(is_here).map(|object| object.to_value());
            known.insert(id.namespace.clone(), listed.into_iter().chain(declared).collect());
        }
        Ok(known.get(&id.namespace).into_iter().flatten().any(|autoscaler| scales(autoscaler, id, live)))
    }

    async fn keep_unchangeable_fields(&self, update: &mut Update<'_>) -> Result<(), Error> {
        let Some(refusal) = update.result.answer.as_ref().err().filter(|it| it.is_immutable()) else {
            return Ok(());
        };
        let DryRunRequest { desired, applied, .. } = update.request;
        let is_adopted_job =
            update.id.kind.is_job() && update.live.owner().is_none() && desired.object.markers.hook.is_none();
        let history = match applied {
            Some(entry_state) => History::Applied(*entry_state),
            None if is_adopted_job && self.would_be_created_alike(update).await? => History::CreatedAlike,
            None => History::Unknown,
        };
        let Some(fields) = unchangeable(desired, update.live, refusal, history) else { return Ok(()) };
        let mut body = update.body.clone();
        carry(&mut body, update.live, &fields.pointers);
        if let Ok(applied) = self.dry_apply(update, &body).await? {
            (update.body, update.result.answer) = (body, Ok(applied));
            update.result.preparation.carried.extend(fields.pointers);
            update.result.warnings.extend(fields.warning);
        }
        Ok(())
    }

    /// Admission may rewrite a Job as it is created, and only a creation shows how.
    async fn would_be_created_alike(&self, update: &Update<'_>) -> Result<bool, Error> {
        let mut body = update.as_written.clone();
        (body["metadata"]["name"], body["metadata"]["generateName"]) = (Value::Null, "moorline-".into());
        let created = verdict(self.client.dry_create(update.resource, update.id, &body).await)?;
        Ok(created.is_ok_and(|created| is_same_job(update.live, &created)))
    }

    /// The defaults in the way of the change and its result without them, if that is accepted. No dry run of an
    /// apply can remove them, so the rest is applied first and the outcome is tried as a whole.
    async fn without_obsolete_defaults(
        &self,
        update: &Update<'_>,
        refusal: &Refusal,
    ) -> Result<Option<(ObsoleteDefaults, Result<Live, Refusal>)>, Error> {
        let Update { resource, id, live, body, leftovers, .. } = update;
        let Some(defaults) = ObsoleteDefaults::find(body, live, refusal, leftovers) else { return Ok(None) };
        let Ok(applied) = self.dry_apply(update, &defaults.postpone(body, live)).await? else {
            return Ok(None);
        };
        let whole = defaults.complete(leftovers.strip(&applied).unwrap_or(applied));
        let answer = verdict(self.client.dry_replace(resource, id, &whole.0).await)?;
        // After a conflict, all the dry runs are made again.
        Ok(answer.as_ref().err().is_none_or(|refusal| refusal.code == 409).then_some((defaults, answer)))
    }

    /// Fields that kubectl or the tool before has added do not show in the dry run of an apply.
    async fn remove_leftovers(&self, update: &mut Update<'_>, applied: &Live) -> Result<(), Error> {
        let (leftovers, result) = (update.leftovers.clone(), &mut update.result);
        let Some(stripped) = leftovers.strip(applied) else {
            // While the old tool shares our fields, one that leaves git would stay.
            let is_shared = update.live.owner().is_none() && leftovers.exist_on(update.live);
            result.preparation.fold = is_shared.then_some(leftovers);
            return Ok(());
        };
        // The server fills defaults back in, so only it can say what really goes.
        result.answer = match verdict(self.client.dry_update(update.resource, update.id, &stripped.0).await)?
        {
            // They cannot be removed, being immutable or required, so they are left alone.
            Err(refusal) if refusal.code == 422 => return Ok(()),
            Err(refusal) if refusal.code != 409 => Ok(stripped),
            defaulted => defaulted,
        };
        result.preparation.fold = Some(leftovers);
        Ok(())
    }

    /// Finds out whether a new object of this form would be accepted, or one without the leftovers.
    async fn examine_refusal(&self, update: &mut Update<'_>, refusal: &Refusal) -> Result<(), Error> {
        let Update { resource, id, live, as_written, leftovers, result, .. } = update;
        if refusal.is_dropped_version() {
            result.preparation.migrate_versions = true;
            return Ok(());
        }
        if refusal.code != 422 || !(refusal.is_immutable() || leftovers.exist_on(live)) {
            return Ok(());
        }
        // Validation comes before storage, so "it already exists" means that the new form is valid.
        match verdict(self.client.dry_create(resource, id, as_written).await)? {
            Err(invalid) if invalid.reason != "AlreadyExists" && !is_taken_by_itself(&invalid) => {
                result.answer = Err(invalid)
            }
            _ if refusal.is_immutable() => {
                let claims = self.volume_claims.owned_by(self.client, self.discovery, id, live).await?;
                result.recreatable = true;
                result.owns_claims = claims.map_or(may_own_claims(&id.kind), |claims| !claims.is_empty());
            }
            _ => result.preparation.fold = Some(leftovers.clone()),
        }
        Ok(())
    }
}

/// Whether the read and the dry run saw the same version of the object.
fn describes_one_state(result: &DryRun) -> bool {
    match (&result.live, &result.answer) {
        (Some(live), Ok(applied)) => live.resource_version() == applied.resource_version(),
        (None, Ok(applied)) => applied.resource_version().is_empty(),
        (_, Err(refusal)) => refusal.code != 409,
    }
}
