//! Finding the clusters that `clustersFrom` selects, and following changes to them.

use std::{collections::BTreeMap, ops::ControlFlow};

use futures::future::{join_all, try_join_all};
use tokio::{sync::Notify, time::sleep};

use super::{Change, Clusters, Error, Query, cluster_secret::ClusterSecret, kinds};
use crate::{
    config::{Backoff, ClusterName, ClustersFrom, KnownClusters},
    manifest::Live,
};

#[derive(Clone, Default, PartialEq)]
pub(super) struct SecretClusters {
    pub clusters: Vec<ClusterSecret>,
    /// About the Secrets that are left out.
    pub warnings: Vec<String>,
}

impl SecretClusters {
    fn of(secrets: &[Live]) -> Self {
        let mut by_name = BTreeMap::<ClusterName, BTreeMap<String, ClusterSecret>>::new();
        let mut found = Self::default();
        for secret in secrets {
            let id = secret.id(&kinds::secrets().kind).to_string();
            match ClusterSecret::read(secret) {
                Some(Ok(cluster)) => {
                    drop(by_name.entry(cluster.name.clone()).or_default().insert(id, cluster))
                }
                Some(Err(why)) => found.warnings.push(format!("clustersFrom leaves out {id}: {why}")),
                None => {}
            }
        }
        for (name, secrets) in by_name {
            // To take either would let the writer of one Secret divert the other cluster's deploys.
            if secrets.len() > 1 {
                let ids = secrets.into_keys().collect::<Vec<_>>().join(" and ");
                found
                    .warnings
                    .push(format!("clustersFrom leaves out cluster {name}, which both {ids} define"));
            } else {
                found.clusters.extend(secrets.into_values());
            }
        }
        found
    }
}

/// For Secrets that come from elsewhere than a cluster. With a warning for each that is left out.
pub fn clusters_of_secrets(secrets: &[Live]) -> (KnownClusters, Vec<String>) {
    let SecretClusters { clusters, warnings } = SecretClusters::of(secrets);
    (clusters.into_iter().map(|cluster| (cluster.name, cluster.facts)).collect(), warnings)
}

fn query(from: &ClustersFrom) -> Query {
    Query::new(&kinds::secrets(), Some(&from.namespace)).labelled(from.selector.to_string())
}

impl Clusters {
    /// Lists the Secrets. After an error the clusters stay as they were, so it is never read as "there are none".
    pub async fn read_secrets(&self) -> Result<(), Error> {
        // An older list must not overwrite a newer one.
        let _turn = self.reading_secrets.lock().await;
        let queries: Vec<_> = self.clusters_from.borrow().iter().map(query).collect();
        let secrets = try_join_all(queries.iter().map(|query| self.home.list(query))).await?.concat();
        self.set_secret_clusters(SecretClusters::of(&secrets));
        Ok(())
    }

    /// Never ends. It reads the Secrets again whenever one of them, or `clustersFrom`, changes.
    pub async fn follow_secrets(&self) {
        let mut settings = self.clusters_from.subscribe();
        loop {
            let queries: Vec<_> =
                settings.borrow_and_update().iter().map(|from| query(from).metadata_only()).collect();
            let changed = Notify::new();
            changed.notify_one();
            let notify = |_: Change<()>| {
                changed.notify_one();
                ControlFlow::<()>::Continue(())
            };
            let watches = join_all(queries.iter().map(|query| self.home.follow(query, None, drop, notify)));
            tokio::select! {
                _ = async { tokio::join!(watches, self.read_on_change(&changed)) } => {}
                _ = settings.changed() => {}
            }
        }
    }

    async fn read_on_change(&self, changed: &Notify) {
        loop {
            changed.notified().await;
            let mut backoff = Backoff::default();
            while let Err(error) = self.read_secrets().await {
                tracing::warn!(%error, "cannot list the Secrets of clustersFrom, so its clusters stay as they are");
                sleep(backoff.next()).await;
            }
        }
    }
}
