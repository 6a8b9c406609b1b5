//! Which Pods are a release's own. Owner references decide, since any Pod can have a workload's labels.

use std::collections::HashMap;

use crate::{
    cluster::{Client, Error, Query, kinds},
    health,
    manifest::{GroupKind, Live, ObjectId, Owner},
    plan::{Cluster, Inventory, ObjectRef},
};

/// An operator's Pod is seldom more than three owners away from its custom resource.
const MOST_OWNERS: usize = 6;

pub struct ReleasePods<'a> {
    /// The cluster, as the release's account.
    client: &'a Client,
    cluster: &'a Cluster,
    release: &'a Owner,
    inventory: &'a Inventory,
    /// The owners that have been read. Many Pods share one.
    owners: HashMap<ObjectId, Option<Live>>,
}

impl<'a> ReleasePods<'a> {
    pub fn new(
        client: &'a Client,
        cluster: &'a Cluster,
        release: &'a Owner,
        inventory: &'a Inventory,
    ) -> Self {
        Self { client, cluster, release, inventory, owners: HashMap::new() }
    }

    /// `None` if the object is missing, or is not the release's.
    pub async fn object(&self, id: &ObjectId) -> Result<Option<Live>, Error> {
        let discovery = self.client.discovery().await?;
        let Some(resource) = discovery.preferred(&id.kind).filter(|_| self.is_listed(id)) else {
            return Ok(None);
        };
        Ok(self.client.get(resource, id).await?.filter(|live| self.is_own(id, live)))
    }

    /// The Pods that one of the release's objects owns, directly or not.
    pub async fn pods_of(&mut self, id: &ObjectId, object: &Live) -> Result<Vec<Live>, Error> {
        let pods = kinds::pods();
        if id.kind == pods.kind {
            return Ok(vec![object.clone()]);
        }
        let selector = health::pod_selector(&id.kind, object);
        let may_own_pods =
            selector.is_some() || !id.kind.is_built_in() || id.kind.pair() == ("batch", "CronJob");
        let Some(namespace) = id.namespace.as_deref().filter(|_| may_own_pods) else { return Ok(Vec::new()) };
        let query = Query::new(&pods, Some(namespace)).labelled(selector.clone().unwrap_or_default());
        let mut owned = Vec::new();
        for pod in self.client.list(&query).await? {
            match self.lineage(&pod).await {
                Ok(lineage) if lineage.iter().any(|(_, live)| live.uid() == object.uid()) => owned.push(pod),
                Ok(_) => {}
                // Without a selector, the list has Pods of kinds that moorline has no reason to be allowed.
                Err(error) if selector.is_none() && error.has_code(403) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(owned)
    }

    /// `None` if the Pod is missing, or is not the release's.
    pub async fn pod(&mut self, namespace: &str, name: &str) -> Result<Option<Live>, Error> {
        // A name in another namespace is not even looked up, so that no error tells what is there.
        if !self.inventory.keys().any(|listed| listed.id.namespace.as_deref() == Some(namespace)) {
            return Ok(None);
        }
        let pods = kinds::pods();
        let Some(pod) = self.client.get(&pods, &pods.id(namespace, name)).await? else { return Ok(None) };
        let lineage = self.lineage(&pod).await?;
        Ok(lineage.iter().any(|(id, live)| self.is_own(id, live)).then_some(pod))
    }

    fn is_listed(&self, id: &ObjectId) -> bool {
        self.inventory.contains_key(&ObjectRef { cluster: self.cluster.clone(), id: id.clone() })
    }

    /// The inventory also lists objects whose adoption is held or unfinished. Those lack the labels.
    fn is_own(&self, id: &ObjectId, live: &Live) -> bool {
        self.is_listed(id) && live.owner().as_ref() == Some(self.release)
    }

    /// The Pod and its owners, up to the first that is the release's.
    async fn lineage(&mut self, pod: &Live) -> Result<Vec<(ObjectId, Live)>, Error> {
        let mut lineage = vec![(pod.id(&kinds::pods().kind), pod.clone())];
        for _ in 0..MOST_OWNERS {
            let Some((id, live)) = lineage.last().filter(|(id, live)| !self.is_own(id, live)) else { break };
            let Some(owner) = self.owner_of(id, live).await? else { break };
            lineage.push(owner);
        }
        Ok(lineage)
    }

    /// Read as moorline itself. Nothing of it is shown, and the account may have no right to ReplicaSets.
    async fn owner_of(&mut self, id: &ObjectId, live: &Live) -> Result<Option<(ObjectId, Live)>, Error> {
        let references = live.owner_references();
        let Some(reference) = references.iter().find(|it| it["controller"] == true).or(references.first())
        else {
            return Ok(None);
        };
        let text = |field: &str| reference[field].as_str().unwrap_or_default();
        let discovery = self.client.discovery().await?;
        let Some(resource) = discovery.preferred(&GroupKind::of(text("apiVersion"), text("kind"))) else {
            return Ok(None);
        };
        let owner_id = resource.id(id.namespace.as_deref().unwrap_or_default(), text("name"));
        if !self.owners.contains_key(&owner_id) {
            let read = self.client.impersonating(None).get(resource, &owner_id).await?;
            self.owners.insert(owner_id.clone(), read);
        }
        let owner = self.owners.get(&owner_id).cloned().flatten();
        Ok(owner.filter(|owner| owner.uid() == text("uid")).map(|owner| (owner_id, owner)))
    }
}
