//! What all repositories of one process share: clusters, watches and downloads.

use std::{path::PathBuf, sync::Arc};

use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::{
    cluster::{Address, Client, Clusters},
    config::{Config, HealthCheck, Namespace, ReleaseId, RepositoryName},
    observe::Informers,
    plan::{Failure, Mode, Outcome, Step},
    source::Sources,
    status::{Outage, StateChange},
};

pub type Observer = Arc<dyn Fn(&ReleaseId, Progress<'_>) + Send + Sync>;

/// Has a repository's daemon fetch, and waits for it. Gives the outage if a daemon is expected and none runs.
pub type AskToFetch =
    for<'a> fn(&'a Services, &'a RepositoryName) -> BoxFuture<'a, Result<Option<Outage>, Failure>>;

pub struct Settings {
    pub address: Address,
    /// The state namespace.
    pub instance: Namespace,
    pub cache_dir: PathBuf,
    /// Requests in flight to each cluster.
    pub concurrency: usize,
    pub mode: Mode,
    pub progress: Observer,
    pub ask_to_fetch: AskToFetch,
}

pub enum Progress<'a> {
    Planned {
        steps: usize,
    },
    Done(&'a Step),
    /// Completes the sentence "waiting ...".
    Waiting(&'a str),
    StateChange(&'a StateChange, &'a Outcome),
    Finished(&'a Outcome),
}

pub struct Services {
    /// The cluster that holds the state.
    pub home: Client,
    pub instance: Namespace,
    pub sources: Sources,
    pub clusters: Arc<Clusters>,
    pub(super) mode: Mode,
    pub(super) progress: Observer,
    pub(super) ask_to_fetch: AskToFetch,
    pub(super) informers: Informers,
    health_checks: Mutex<Arc<[HealthCheck]>>,
}

/// A request mostly waits on the server, so many can be under way for each CPU.
pub fn default_concurrency() -> usize {
    (std::thread::available_parallelism().map_or(1, usize::from) * 10).clamp(16, 32)
}

impl Services {
    pub fn new(settings: Settings, config: &Config) -> Arc<Self> {
        let Settings { address, instance, cache_dir, concurrency, mode, progress, ask_to_fetch } = settings;
        let concurrency = concurrency.max(1);
        let home = Client::new(address.clone(), concurrency);
        let clusters = Clusters::new(home.clone(), address, concurrency);
        let services = Self {
            home,
            sources: Sources::new(cache_dir, config),
            clusters: Arc::new(if mode == Mode::Daemon { clusters.with_probes() } else { clusters }),
            informers: Informers::new(instance.clone(), mode),
            health_checks: Mutex::default(),
            instance,
            mode,
            progress,
            ask_to_fetch,
        };
        services.reconfigure(config);
        Arc::new(services)
    }

    /// Takes up new credentials, clusters and health checks. Passes see them from their next round.
    pub fn reconfigure(&self, config: &Config) {
        self.sources.reconfigure(config);
        self.clusters.reconfigure(config);
        *self.health_checks.lock() = config.health_checks.as_slice().into();
    }

    pub(super) fn health_checks(&self) -> Arc<[HealthCheck]> {
        self.health_checks.lock().clone()
    }
}
