//! The clusters of the config and of `clustersFrom`, each with one client for the whole process.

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

use super::{
    Address, Change, Client, Query, Resource, connect::SecretKubeconfig, kinds,
    secret_clusters::SecretClusters,
};
use crate::config::{
    self, ClusterFacts, ClusterName, ClustersFrom, Config, Hidden, KnownClusters, RepositoryName,
    ServiceAccount,
};

pub struct Clusters {
    pub(super) home: Client,
    home_address: Address,
    concurrency: usize,
    probes_clusters: bool,
    pub(super) clusters_from: watch::Sender<Vec<ClustersFrom>>,
    pub(super) reading_secrets: tokio::sync::Mutex<()>,
    registry: Mutex<Registry>,
    secrets_changed: watch::Sender<()>,
    api_watches: Mutex<HashMap<Option<Address>, ApiWatch>>,
    probes: Mutex<HashMap<Address, AbortOnDropHandle<()>>>,
    outage_changed: watch::Sender<()>,
}

#[derive(Default)]
struct Registry {
    configured: Vec<config::Cluster>,
    from_secrets: SecretClusters,
    /// Those that a repository's own objects name by a Secret. No selector sees them, nor does another repository.
    declared: BTreeMap<ClusterName, (RepositoryName, SecretKubeconfig)>,
    /// All together. Where they share a name, the config counts.
    entries: BTreeMap<ClusterName, Entry>,
}

#[derive(Clone)]
struct Entry {
    address: Address,
    facts: ClusterFacts,
    client: Client,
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
    pub fn new(home: Client, home_address: Address, concurrency: usize) -> Self {
        Self {
            home,
            home_address,
            concurrency,
            probes_clusters: false,
            clusters_from: watch::Sender::default(),
            reading_secrets: Default::default(),
            registry: Mutex::default(),
            secrets_changed: watch::Sender::default(),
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
        let mut registry = self.registry.lock();
        registry.configured.clone_from(&config.clusters);
        self.connect(&mut registry);
        let replace = |known: &mut Vec<_>| std::mem::replace(known, config.clusters_from.clone()) != *known;
        self.clusters_from.send_if_modified(replace);
    }

    /// Replaces the clusters that this repository has declared. A kubeconfig that runs a program is left out.
    pub fn declare(&self, repository: &RepositoryName, kubeconfigs: BTreeMap<ClusterName, Hidden>) {
        let mut registry = self.registry.lock();
        registry.declared.retain(|_, (owner, _)| owner != repository);
        for (name, text) in
            kubeconfigs.into_iter().filter(|(_, text)| super::check_kubeconfig(text.reveal()).is_ok())
        {
            registry
                .declared
                .insert(name, (repository.clone(), SecretKubeconfig::new(text.reveal().to_owned())));
        }
        self.connect(&mut registry);
    }

    pub fn address(&self, cluster: &ClusterName) -> Option<Address> {
        self.registry.lock().entries.get(cluster).map(|entry| entry.address.clone())
    }

    pub fn is_declared_by_another(&self, cluster: &ClusterName, repository: &RepositoryName) -> bool {
        self.registry.lock().declared.get(cluster).is_some_and(|(owner, _)| owner != repository)
    }

    pub(super) fn set_secret_clusters(&self, found: SecretClusters) {
        let mut registry = self.registry.lock();
        if registry.from_secrets != found {
            registry.from_secrets = found;
            self.connect(&mut registry);
            self.secrets_changed.send_replace(());
        }
    }

    /// A cluster whose address stays keeps its client, and with it its connections and its discovery.
    fn connect(&self, registry: &mut Registry) {
        let from_secrets = registry.from_secrets.clusters.iter().map(|cluster| {
            let address = match &cluster.kubeconfig {
                Some(text) => Address { from_secret: Some(text.clone()), ..Address::default() },
                None => self.home_address.clone(),
            };
            (&cluster.name, address, cluster.facts.clone())
        });
        let configured =
            registry.configured.iter().map(|cluster| (&cluster.name, cluster.into(), cluster.facts()));
        let entry = |(name, address, facts): (&ClusterName, Address, ClusterFacts)| {
            let address = Address { name: Some(name.clone()), ..address };
            let client = match registry.entries.get(name).filter(|known| known.address == address) {
                Some(known) => known.client.clone(),
                None => Client::new(address.clone(), self.concurrency),
            };
            (name.clone(), Entry { address, facts, client })
        };
        let declared = registry.declared.iter().map(|(name, (_, text))| {
            (name, Address { from_secret: Some(text.clone()), ..Address::default() }, ClusterFacts::default())
        });
        registry.entries = declared.chain(from_secrets).chain(configured).map(entry).collect();
        let is_in_use = |address: &Address| registry.entries.values().any(|entry| entry.address == *address);
        self.api_watches.lock().retain(|address, _| address.as_ref().is_none_or(is_in_use));
        self.probes.lock().retain(|address, _| is_in_use(address));
    }

    /// With a warning for each cluster Secret that is not used.
    pub fn known(&self) -> (KnownClusters, Vec<String>) {
        let registry = self.registry.lock();
        let known = registry.entries.iter().filter(|(name, _)| !registry.declared.contains_key(*name));
        let known = known.map(|(name, entry)| (name.clone(), entry.facts.clone()));
        let is_configured = |name: &&ClusterName| registry.configured.iter().any(|it| it.name == **name);
        let hidden = registry.from_secrets.clusters.iter().map(|cluster| &cluster.name).filter(is_configured);
        let hidden = hidden.map(|name| format!("cluster {name} is in the config, so its Secret is not used"));
        (known.collect(), registry.from_secrets.warnings.iter().cloned().chain(hidden).collect())
    }

    /// Ticks when a cluster of `clustersFrom` comes, goes or changes.
    pub fn secret_changes(&self) -> watch::Receiver<()> {
        self.secrets_changed.subscribe()
    }

    /// Ticks when another cluster stops answering, and when it answers again.
    pub fn outage_changes(&self) -> watch::Receiver<()> {
        self.outage_changed.subscribe()
    }

    /// The other clusters that do not answer, and since when.
    pub fn outages(&self) -> Vec<(ClusterName, DateTime<Utc>)> {
        let registry = self.registry.lock();
        registry
            .entries
            .iter()
            .filter_map(|(name, entry)| Some((name.clone(), entry.client.unreachable_since()?)))
            .collect()
    }

    fn start_probe(&self, address: &Address, client: &Client) {
        self.probes.lock().entry(address.clone()).or_insert_with(|| {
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
                let registry = self.registry.lock();
                let Entry { address, facts, client } = registry.entries.get(name).cloned()?;
                if self.probes_clusters {
                    self.start_probe(&address, &client);
                }
                (client, Some(address), facts.labels)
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
