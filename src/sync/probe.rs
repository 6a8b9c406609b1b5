//! Asking the server what applying one object would do.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;
use tokio::sync::Mutex;

use super::{index::Sight, services::Access, stale::Claims};
use crate::{
    cluster::{Applied, Client, Discovery, Error, Query, Resource, kinds},
    manifest::{GroupKind, Live, ObjectId, Owner, Refusal},
    plan::{
        Claim, Finding, Leftovers, Preparation, Probe, Standing, Wanted, additions, carry, injected_bundles,
        may_own_claims, unchangeable,
    },
    release::Spec,
};

const REPLICAS: &str = "/spec/replicas";

/// How a manifest stands in an inventory, if it has been applied just as it is.
type AppliedAs<'a> = dyn Fn(&Wanted) -> Option<Standing> + Sync + 'a;

pub(super) struct Prober<'a> {
    client: &'a Client,
    discovery: &'a Discovery,
    owner: &'a Owner,
    spec: &'a Spec,
    claim: &'a Claim,
    sight: &'a Sight,
    applied_as: &'a AppliedAs<'a>,
    /// The targets of each namespace's autoscalers.
    autoscaled: Mutex<HashMap<Option<Arc<str>>, Vec<Value>>>,
    volume_claims: Claims,
    /// Once the cluster has stopped answering, the remaining objects need not each find that out.
    outage: std::sync::OnceLock<Error>,
}

/// The server's verdict on a request, as opposed to a failure to get one.
fn verdict<T>(result: Result<T, Error>) -> Result<Result<T, Refusal>, Error> {
    match result {
        Err(Error::Refused(refusal)) if refusal.code != 401 => Ok(Err(*refusal)),
        other => other.map(Ok),
    }
}

impl<'a> Prober<'a> {
    pub fn new(
        access: &'a Access,
        discovery: &'a Discovery,
        owner: &'a Owner,
        spec: &'a Spec,
        claim: &'a Claim,
        sight: &'a Sight,
        applied_as: &'a AppliedAs<'a>,
    ) -> Self {
        let client = &access.client;
        Self {
            client,
            discovery,
            owner,
            spec,
            claim,
            sight,
            applied_as,
            autoscaled: Mutex::default(),
            volume_claims: Claims::default(),
            outage: Default::default(),
        }
    }

    /// `changed` are fields in which git's value prevails over what a controller has added.
    pub async fn probe(&self, wanted: &Wanted, changed: &[String]) -> Result<Finding, Error> {
        if let Some(error) = self.outage.get() {
            return Err(error.clone());
        }
        self.ask(wanted, changed).await.inspect_err(|error| drop(self.outage.set(error.clone())))
    }

    async fn ask(&self, wanted: &Wanted, changed: &[String]) -> Result<Finding, Error> {
        let (object, id, body) = (&wanted.object, &wanted.place.id, wanted.body(self.owner));
        let resource = match self.discovery.resource(&object.kind, &object.api_version) {
            Ok(resource) => resource,
            Err(unserved) => {
                let live = match self.discovery.preferred(&object.kind) {
                    Some(other_version) => self.client.get(other_version, id).await?,
                    None => None,
                };
                return Ok(Finding::unserved(wanted, &body, live, unserved.to_string()));
            }
        };
        // The object may change between the two requests, and then they do not describe one state.
        let mut tries = 0;
        let probe = loop {
            tries += 1;
            let probe = self.compare(wanted, resource, body.clone(), changed).await?;
            let torn = match (&probe.live, &probe.answer) {
                (Some(live), Ok(after)) => live.resource_version() != after.resource_version(),
                (_, Err(refusal)) => refusal.code == 409,
                (None, Ok(after)) => !after.resource_version().is_empty(),
            };
            if !torn || tries == 3 {
                break probe;
            }
        };
        if probe.answer.as_ref().is_err_and(Refusal::is_unserved) && probe.live.is_none() {
            let why = format!("the cluster no longer serves {} in {}", object.kind.kind, object.api_version);
            return Ok(Finding::unserved(wanted, &body, None, why));
        }
        self.sight.note(id, probe.live.as_ref());
        Ok(Finding::new(wanted, &body, probe))
    }

    async fn compare(
        &self,
        wanted: &Wanted,
        resource: &Resource,
        mut body: Value,
        changed: &[String],
    ) -> Result<Probe, Error> {
        let (client, id) = (self.client, &wanted.place.id);
        let (mut answer, live) = self.dry_run_and_read(resource, id, &body).await?;
        let warnings =
            answer.as_mut().map(|applied| std::mem::take(&mut applied.warnings)).unwrap_or_default();
        let mut probe = Probe {
            live: None,
            answer: answer.map(|applied| applied.live),
            recreatable: false,
            owns_claims: false,
            preparation: Preparation::default(),
            additions: Vec::new(),
            warnings,
        };
        let Some(live) = live else { return Ok(probe) };
        let (as_written, leftovers) = (body.clone(), Leftovers::on(&live));
        let preparation = &mut probe.preparation;
        preparation.carried = self.carried(wanted, &live, &body, probe.answer.as_ref().ok()).await?;
        if let Ok(applied) = &probe.answer {
            probe.additions = additions(&id.kind, &body, &live, applied);
            probe.additions.retain(|field| !changed.contains(field));
        }
        preparation.carried.extend(injected_bundles(&body, &live).into_iter().chain(probe.additions.clone()));
        carry(&mut body, &live, &preparation.carried);
        if body != as_written {
            probe.answer = verdict(client.dry_apply(resource, id, &body).await)?.map(|applied| applied.live);
        }
        let refusal = probe.answer.as_ref().err().filter(|refusal| refusal.is_immutable());
        if let Some(fields) =
            refusal.and_then(|it| unchangeable(wanted, &live, it, (self.applied_as)(wanted)))
        {
            let mut as_it_is = body.clone();
            carry(&mut as_it_is, &live, &fields.pointers);
            if let Ok(applied) = verdict(client.dry_apply(resource, id, &as_it_is).await)? {
                (body, probe.answer) = (as_it_is, Ok(applied.live));
                preparation.carried.extend(fields.pointers);
                probe.warnings.extend(fields.warning);
            }
        }
        if let Some(field) = probe.answer.as_ref().err().and_then(|refusal| forbidden_default(refusal, &body))
        {
            // Previewed with the strategy it has, which then makes way for the one that is wanted.
            let mut as_it_is = body.clone();
            as_it_is["spec"][field] = live.0["spec"][field].clone();
            probe.answer =
                verdict(client.dry_apply(resource, id, &as_it_is).await)?.map(|applied| applied.live);
            probe.answer.iter_mut().for_each(|after| after.0["spec"][field] = body["spec"][field].clone());
            preparation.strategy = Some(field);
        }

        match &probe.answer {
            Ok(after) => {
                if let Some(stripped) = leftovers.strip(after) {
                    // The server fills defaults back in, so only it can say what really goes.
                    let defaulted = verdict(client.dry_update(resource, id, &stripped.0).await)?;
                    match defaulted {
                        // They cannot be removed, being immutable or required, so they are left alone.
                        Err(refusal) if refusal.code == 422 => {}
                        Err(refusal) if refusal.code != 409 => {
                            (probe.answer, preparation.fold) = (Ok(stripped), Some(leftovers))
                        }
                        defaulted => (probe.answer, preparation.fold) = (defaulted, Some(leftovers)),
                    }
                } else if leftovers == Leftovers::Inherited && leftovers.exist_on(&live) {
                    // While the old tool shares our fields, one that leaves git would stay.
                    preparation.fold = Some(leftovers);
                }
            }
            Err(refusal) if refusal.is_dropped_version() => preparation.migrate_versions = true,
            Err(refusal) if refusal.code == 422 && (refusal.is_immutable() || leftovers.exist_on(&live)) => {
                // Validation comes before storage, so "it already exists" means that the new form is valid.
                match verdict(client.dry_create(resource, id, &as_written).await)? {
                    Err(invalid) if invalid.reason != "AlreadyExists" && !is_taken_by_itself(&invalid) => {
                        probe.answer = Err(invalid)
                    }
                    _ if refusal.is_immutable() => {
                        probe.recreatable = true;
                        probe.owns_claims = self
                            .volume_claims
                            .owned_by(client, self.discovery, id, &live)
                            .await?
                            .map_or(may_own_claims(&id.kind), |claims| !claims.is_empty());
                    }
                    _ => preparation.fold = Some(leftovers),
                }
            }
            Err(_) => {}
        }
        probe.live = Some(live);
        Ok(probe)
    }

    /// A dry run that creates proves absence, which saves a new object its GET.
    async fn dry_run_and_read(
        &self,
        resource: &Resource,
        id: &ObjectId,
        body: &Value,
    ) -> Result<(Result<Applied, Refusal>, Option<Live>), Error> {
        let (dry_run, read) = (self.client.dry_apply(resource, id, body), self.client.get(resource, id));
        let (answer, live) = if self.sight.get(id).is_some() {
            let (answer, live) = tokio::join!(dry_run, read);
            (verdict(answer)?, live)
        } else {
            match verdict(dry_run.await)? {
                Ok(applied) if applied.created => return Ok((Ok(applied), None)),
                Err(refusal) if refusal.is_missing_namespace() => return Ok((Err(refusal), None)),
                answer => (answer, read.await),
            }
        };
        Ok(match verdict(live)? {
            Ok(live) => (answer, live),
            // Without a read it is unknown whose the object is, and that is no ground to write it.
            Err(mut refusal) => {
                if !refusal.is_unserved() {
                    refusal.message = answer
                        .err()
                        .filter(|own| own.code == refusal.code)
                        .map_or(refusal.message, |own| own.message);
                }
                (Err(refusal), None)
            }
        })
    }

    /// The fields that keep their live value: ignored ones, and a replica count that is not git's to set.
    async fn carried(
        &self,
        wanted: &Wanted,
        live: &Live,
        body: &Value,
        after: Option<&Live>,
    ) -> Result<Vec<String>, Error> {
        let id = &wanted.place.id;
        let rules = self.spec.drift.ignore.iter().filter(|rule| rule.matches(id));
        let mut carried: Vec<String> = rules.flat_map(|rule| rule.paths.clone()).collect();
        let (count, written) =
            (live.0.pointer(REPLICAS), body.pointer(REPLICAS).filter(|count| !count.is_null()));
        let stripped = after.and_then(|after| Leftovers::on(live).strip(after));
        let after = stripped.as_ref().or(after);
        let would_change = count.is_some()
            && after
                .map_or(written.is_some() && written != count, |after| after.0.pointer(REPLICAS) != count);
        if would_change
            && !carried.iter().any(|path| path == REPLICAS)
            && (written.is_none() || self.is_autoscaled(id, count).await?)
        {
            carried.push(REPLICAS.to_owned());
        }
        Ok(carried)
    }

    /// An autoscaler leaves a workload at zero alone, so git may start that one.
    async fn is_autoscaled(&self, id: &ObjectId, count: Option<&Value>) -> Result<bool, Error> {
        let autoscalers = kinds::autoscalers();
        let mut known = self.autoscaled.lock().await;
        if !known.contains_key(&id.namespace) {
            let query = Query::new(&autoscalers, id.namespace.as_deref());
            let listed = match self.client.list_reduced(&query, |live| live.0).await {
                Err(error) if error.has_code(403) => Vec::new(),
                listed => listed?.0,
            };
            let namespace = &*self.claim.target.namespace;
            let here = |object: &&Arc<crate::manifest::Object>| {
                object.kind == autoscalers.kind
                    && Some(object.namespace.as_deref().unwrap_or(namespace)) == id.namespace.as_deref()
            };
            let declared = self.claim.objects.iter().filter(here).map(|object| object.to_value());
            known.insert(id.namespace.clone(), listed.into_iter().chain(declared).collect());
        }
        let targets = |autoscaler: &Value| {
            let target = &autoscaler["spec"]["scaleTargetRef"];
            let kind = GroupKind::of(
                target["apiVersion"].as_str().unwrap_or_default(),
                target["kind"].as_str().unwrap_or_default(),
            );
            // KEDA, which owns its autoscalers, does scale from zero.
            let active =
                count.is_none_or(|count| *count != 0) || !autoscaler["metadata"]["ownerReferences"].is_null();
            active
                && target["name"] == *id.name
                && kind.kind == id.kind.kind
                && (kind.group.is_empty() || kind.group == id.kind.group)
        };
        Ok(known.get(&id.namespace).into_iter().flatten().any(targets))
    }
}

/// The strategy field whose defaulted `rollingUpdate` is among what the server refuses.
fn forbidden_default(refusal: &Refusal, body: &Value) -> Option<&'static str> {
    ["strategy", "updateStrategy"].into_iter().find(|field| {
        let path = format!("spec.{field}.rollingUpdate");
        body["spec"][field]["rollingUpdate"].is_null()
            && body["spec"][field]["type"].is_string()
            && refusal.fields().any(|named| named == path)
    })
}

/// A Service's fixed port or address, or its share of a quota, is free once the old object has gone.
fn is_taken_by_itself(refusal: &Refusal) -> bool {
    refusal.message.contains("already allocated") || refusal.message.contains("exceeded quota")
}
