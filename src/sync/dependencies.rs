//! `dependsOn`: releases of this repository, releases of others, and any object.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    Services, candidate,
    pass::{Pass, Role, Stop},
    services::Access,
};
use crate::{
    cluster,
    config::{ReleaseId, RepositoryName},
    health::{self, Verdict},
    manifest::{GroupKind, Live, ObjectId},
    release::{Dependency, Expression, ObjectDependency, Release, Spec},
    state::Gate,
};

/// The daemon waits this long before it says so and turns to drift. Most dependencies are already Ready.
const GLANCE: Duration = Duration::from_millis(900);

pub(super) fn releases<'a>(
    repository: &'a RepositoryName,
    spec: &'a Spec,
) -> impl Iterator<Item = ReleaseId> + 'a {
    spec.depends_on.iter().filter_map(|dependency| match dependency {
        Dependency::Release(named) => Some(ReleaseId {
            repository: named.repository.as_ref().unwrap_or(repository).clone(),
            name: named.name.clone(),
        }),
        Dependency::Object(_) => None,
    })
}

pub(super) fn gate(on: String, why: &str) -> Gate {
    Gate::Dependency { on, why: format!("{why}; `sync --override` does not wait") }
}

#[derive(Clone)]
struct Awaited {
    services: Arc<Services>,
    access: Access,
    api_version: Arc<str>,
    /// With the default namespace, until the kind's scope is known.
    id: ObjectId,
    test: Test,
}

#[derive(Clone)]
enum Test {
    Healthy,
    Holds(Expression),
}

impl Pass<'_> {
    /// The first dependency that is not ready. With `waits`, a command waits for each up to the timeout.
    pub async fn unmet_dependency(&mut self, release: &Release, waits: bool) -> Result<Option<Gate>, Stop> {
        let (spec, round) = (self.spec.clone(), self.round);
        let patient = waits && self.role == Role::Write && !self.is_daemon();
        for id in releases(&self.session.name, &spec) {
            let Some(member) = round.members.get(&id.name).filter(|_| id.repository == self.session.name)
            else {
                continue;
            };
            let on = format!("release {}", id.name);
            let gate = match self.role {
                Role::Write => {
                    gate(on, &format!("it is not Ready at its current revision (see `moorline status {id}`)"))
                }
                _ => Gate::Dependency { on, why: "it must be Ready first".to_owned() },
            };
            // A command's passes each end by their own deadline.
            let deadline = self.is_daemon().then(|| Instant::now() + GLANCE);
            self.outcome.gate = Some(gate.clone());
            self.wait(deadline, member.reached(|milestones| milestones.ready || milestones.idle)).await?;
            self.outcome.gate = None;
            if !member.milestones.borrow().ready {
                self.restart_on(member.reached(|milestones| milestones.ready));
                return Ok(Some(gate));
            }
        }
        for id in releases(&self.session.name, &spec).filter(|id| id.repository != self.session.name) {
            if let Some(gate) = self.unmet_elsewhere(&id, waits).await? {
                return Ok(Some(gate));
            }
        }
        for dependency in &spec.depends_on {
            let Dependency::Object(object) = dependency else { continue };
            let (on, awaited) = (format!("{}/{}", object.kind, object.name), self.awaited(release, object)?);
            let Some(why) = awaited.lacking().await? else { continue };
            self.outcome.gate = Some(gate(on, &why));
            let deadline = Instant::now() + self.timeout();
            let arrived = patient && self.wait(Some(deadline), awaited.clone().arrival()).await?.is_some();
            let gate = self.outcome.gate.take();
            if !arrived {
                self.restart_on(awaited.arrival());
                return Ok(gate);
            }
        }
        Ok(None)
    }

    fn awaited(&self, release: &Release, object: &ObjectDependency) -> Result<Awaited, Stop> {
        let target = candidate::target(&self.round.policy, release);
        let namespace = object.namespace.as_ref().unwrap_or(&target.namespace);
        Ok(Awaited {
            services: self.session.services.clone(),
            access: self.access(&target.cluster)?,
            api_version: object.api_version.as_str().into(),
            id: ObjectId::new(
                GroupKind::of(&object.api_version, &object.kind),
                Some(namespace),
                &object.name,
            ),
            test: object.ready.clone().map_or(Test::Healthy, Test::Holds),
        })
    }
}

impl Awaited {
    fn judge(&self, live: Option<&Live>) -> Option<String> {
        let Some(live) = live else { return Some("it does not exist".to_owned()) };
        match &self.test {
            Test::Holds(expression) => match expression.test(&live.0) {
                Ok(true) => None,
                Ok(false) => Some(format!("`{expression}` is false")),
                Err(error) => Some(format!("`{expression}`: {error}")),
            },
            Test::Healthy => match health::assess(&self.id.kind, live) {
                Verdict::Ready | Verdict::Unreported => None,
                Verdict::Progressing(why) | Verdict::Failed(why) => Some(why),
            },
        }
    }

    fn scoped(&self, resource: &cluster::Resource) -> ObjectId {
        resource.id(self.id.namespace.as_deref().unwrap_or_default(), &self.id.name)
    }

    async fn lacking(&self) -> Result<Option<String>, cluster::Error> {
        let client = &self.access.client;
        let mut discovery = client.discovery().await?;
        if discovery.resource(&self.id.kind, &self.api_version).is_err() {
            discovery = client.discovery_since(Some(Instant::now())).await?;
        }
        match discovery.resource(&self.id.kind, &self.api_version) {
            Ok(resource) => Ok(self.judge(client.get(resource, &self.scoped(resource)).await?.as_ref())),
            Err(unserved) => Ok(Some(unserved.to_string())),
        }
    }

    async fn arrival(self) {
        let client = &self.access.client;
        loop {
            if let Ok(discovery) = client.discovery().await {
                let Ok(resource) = discovery.resource(&self.id.kind, &self.api_version) else {
                    self.services.apis_change(&self.access, discovery.asked).await;
                    continue;
                };
                if client
                    .wait_for(resource, &self.scoped(resource), |live| {
                        self.judge(live).is_none().then_some(())
                    })
                    .await
                    .is_ok()
                {
                    return;
                }
            }
            // It may be readable and yet not watchable.
            sleep(Duration::from_secs(5)).await;
            if matches!(self.lacking().await, Ok(None)) {
                return;
            }
        }
    }
}
