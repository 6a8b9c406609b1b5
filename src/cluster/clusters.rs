//! The clusters of the config, each with one client for the whole process.

use std::{
    collections::{BTreeMap, HashMap},
    ops::ControlFlow,
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, Utc};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Address, Change, Client, Query, Resource, kinds};
use crate::config::{self, ClusterName, Config, ServiceAccount};

pub struct Clusters {
    home: Client,
    concurrency: usize,
    probes_clusters: bool,
    configured: Mutex<BTreeMap<ClusterName, (config::Cluster, Client)>>,
    api_watches: Mutex<HashMap<Option<Address>, ApiWatch>>,
    probes: Mutex<HashMap<Address, AbortOnDropHandle<()>>>,
    outage_changed: watch::Sender<()>,
}

/// When discovery was last asked for after a change, and the task that keeps asking.
type ApiWatch = (watch::Receiver<Instant>, AbortOnDropHandle<()>);

/// One cluster, as one identity.
#[derive(Clone)]
pub struct Access {
    pub client: Client,
    /// `None` for the cluster that holds the state.
    pub address: Option<Address>,
    pub account: Option<ServiceAccount>,
    pub labels: BTreeMap<String, String>,
}

impl Clusters {
    /// `home` holds the state.
    pub fn new(home: Client, concurrency: usize) -> Self {
        Self {
            home,
            concurrency,
            probes_clusters: false,
            configured: Mutex::default(),
            api_watches: Mutex::default(),
            probes: Mutex::default(),
            outage_changed: watch::Sender::default(),
        }
    }

    /// For a daemon: each other cluster is probed from its first use on.
    pub fn with_probes(self) -> Self {
        Self { probes_clusters: true, ..self }
    }

    pub fn reconfigure(&self, config: &Config) {
        let mut clusters = self.configured.lock();
        let connect = |cluster: &config::Cluster| {
            let known = clusters.get(&cluster.name).filter(|(known, _)| address(known) == address(cluster));
            let client = known.map_or_else(
                || Client::new(address(cluster), self.concurrency),
                |(_, client)| client.clone(),
            );
            (cluster.name.clone(), (cluster.clone(), client))
        };
        *clusters = config.clusters.iter().map(connect).collect();
        let configured = |own: &Address| config.clusters.iter().any(|cluster| address(cluster) == *own);
        self.api_watches.lock().retain(|address, _| address.as_ref().is_none_or(configured));
        self.probes.lock().retain(|address, _| configured(address));
    }

    /// Ticks when another cluster stops answering, and when it answers again.
    pub fn outage_changes(&self) -> watch::Receiver<()> {
        self.outage_changed.subscribe()
    }

    /// The other clusters that do not answer, and since when.
    pub fn outages(&self) -> Vec<(ClusterName, DateTime<Utc>)> {
        let clusters = self.configured.lock();
        clusters
            .iter()
            .filter_map(|(name, (_, client))| Some((name.clone(), client.unreachable_since()?)))
            .collect()
    }

    fn start_probe(&self, cluster: &config::Cluster, client: &Client) {
        self.probes.lock().entry(address(cluster)).or_insert_with(|| {
            let (client, changed) = (client.clone(), self.outage_changed.clone());
            AbortOnDropHandle::new(tokio::spawn(
                async move { client.probe(|| changed.send_replace(())).await },
            ))
        });
    }

    /// `None` if the config has no such cluster.
    pub fn access(&self, cluster: Option<&ClusterName>, account: Option<&ServiceAccount>) -> Option<Access> {
        let (client, address, labels) = match cluster {
            None => (self.home.clone(), None, BTreeMap::new()),
            Some(name) => {
                let clusters = self.configured.lock();
                let (cluster, client) = clusters.get(name).cloned()?;
                if self.probes_clusters {
                    self.start_probe(&cluster, &client);
                }
                (client, Some(address(&cluster)), cluster.labels)
            }
        };
        Some(Access { client: client.impersonating(account), address, account: account.cloned(), labels })
    }

    /// Resolves once the cluster's discovery is newer than `known`. One watch serves all who ask.
    pub fn apis_change(&self, access: &Access, known: Instant) -> BoxFuture<'static, ()> {
        let mut watches = self.api_watches.lock();
        let (latest, _) = watches.entry(access.address.clone()).or_insert_with(|| {
            let (sender, receiver) = watch::channel(known);
            (
                receiver,
                AbortOnDropHandle::new(tokio::spawn(watch_apis(access.client.impersonating(None), sender))),
            )
        });
        let mut latest = latest.clone();
        Box::pin(async move { drop(latest.wait_for(|asked| *asked > known).await) })
    }
}

fn address(cluster: &config::Cluster) -> Address {
    Address {
        name: Some(cluster.name.clone()),
        kubeconfig: Some(cluster.kubeconfig.clone()),
        context: cluster.context.clone(),
    }
}

/// Without the right to watch these, each failed try counts as a change, which makes it a slow poll.
async fn watch_apis(client: Client, latest: watch::Sender<Instant>) {
    let changed = Notify::new();
    let follow = async |resource: Arc<Resource>| {
        let query = Query::new(&resource, None).metadata_only();
        let notify = |_: Change<()>| {
            changed.notify_one();
            ControlFlow::<()>::Continue(())
        };
        client.follow(&query, None, drop, notify).await;
    };
    let refresh = async {
        loop {
            changed.notified().await;
            // Discovery trails the CRD by a moment.
            for pause in [200, 1500] {
                sleep(Duration::from_millis(pause)).await;
                if let Ok(discovery) = client.discovery_since(Some(Instant::now())).await {
                    latest.send_replace(discovery.asked);
                }
            }
        }
    };
    tokio::select! {
        () = follow(kinds::crds()) => {}
        () = follow(kinds::api_services()) => {}
        () = refresh => {}
    }
}
