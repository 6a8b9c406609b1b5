//! Reading and watching an object in `dependsOn`.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use crate::{
    cluster::{self, Access, Clusters, Discovery, Resource, Unserved},
    config::HealthCheck,
    manifest::{GroupKind, Live, ObjectId},
    plan::{Target, unready_object},
    release::ObjectDependency,
};

/// For an object that may be read and not watched.
const POLL: Duration = Duration::from_secs(5);

pub struct ObjectWait {
    pub clusters: Arc<Clusters>,
    pub access: Access,
    pub target: Target,
    pub dependency: Box<ObjectDependency>,
    pub check: Option<HealthCheck>,
}

impl ObjectWait {
    /// Why it is not ready, if it is not.
    pub async fn unready(&self) -> Result<Option<String>, cluster::Error> {
        let client = &self.access.client;
        let mut discovery = client.discovery().await?;
        if self.locate(&discovery).is_err() {
            discovery = client.discovery_since(Some(Instant::now())).await?;
        }
        match self.locate(&discovery) {
            Ok((resource, id)) => Ok(unready_object(
                &self.dependency,
                self.check.as_ref(),
                client.get(&resource, &id).await?.as_ref(),
            )),
            Err(unserved) => Ok(Some(unserved.to_string())),
        }
    }

    pub async fn until_ready(self) {
        let client = &self.access.client;
        loop {
            if let Ok(discovery) = client.discovery().await {
                let Ok((resource, id)) = self.locate(&discovery) else {
                    self.clusters.apis_change(&self.access, discovery.asked).await;
                    continue;
                };
                let is_ready = |live: Option<&Live>| {
                    unready_object(&self.dependency, self.check.as_ref(), live).is_none().then_some(())
                };
                if client.wait_for(&resource, &id, is_ready).await.is_ok() {
                    return;
                }
            }
            sleep(POLL).await;
            if matches!(self.unready().await, Ok(None)) {
                return;
            }
        }
    }

    fn locate(&self, discovery: &Discovery) -> Result<(Arc<Resource>, ObjectId), Unserved> {
        let ObjectDependency { api_version, kind, namespace, name, .. } = &*self.dependency;
        let resource = discovery.resource(&GroupKind::of(api_version, kind), &api_version.as_str().into())?;
        Ok((resource.clone(), resource.id(namespace.as_ref().unwrap_or(&self.target.namespace), name)))
    }
}
