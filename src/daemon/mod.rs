//! `moorline run`: triggers, replicas, HTTP, metrics and notifications.
//!
//! Each repository has a task that contends for its Lease (`tenure`). While it holds that, it reads the
//! source (`feed`) and starts a round for each change (`rounds`), in which every release has a `worker`.

mod backoff;
mod balance;
mod connectivity;
mod dashboard;
mod fetch_requests;
mod file_watch;
mod http;
mod leadership;
mod metrics;
mod notify;
mod overview;
mod poller;
mod problems;
mod queries;
mod reload;
mod reporter;
mod repository_status;
mod requests;
mod rounds;
mod selector;
mod server;
mod status_events;
mod tracked_folder;
mod webhook;
mod worker;

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    sync::{Notify, watch},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    connectivity::Connectivity, dashboard::Dashboard, notify::Notifier, reporter::Reporter,
    status_events::StatusEvents,
};
pub use self::{
    overview::Overview,
    reload::{Loader, Setup},
    selector::Selector,
};
use crate::{
    config::{self, Config, RepositoryName},
    release::Identity,
    source,
    status::prepare_cluster,
    sync::{self, Options, Services},
};

/// How long a stop waits for notifications that are still on their way.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Settings {
    pub engine: sync::Settings,
    /// For every round. Its `stop` ends the daemon, and its `preview` makes it a dry run.
    pub options: Options,
    /// For repositories that name none.
    pub poll: Duration,
    pub listen: SocketAddr,
    pub dashboard_token: Option<config::Secret>,
    pub selector: Selector,
    pub loader: Option<Loader>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}; pass another address with --listen")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Source(#[from] source::Error),
}

struct Daemon {
    services: Arc<Services>,
    options: Options,
    poll: Duration,
    selector: Selector,
    overview: Arc<Overview>,
    dashboard: Dashboard,
    reporter: Arc<Reporter>,
    status_events: StatusEvents,
    repositories: Mutex<BTreeMap<RepositoryName, Arc<Repository>>>,
    repository_tasks: TaskTracker,
    /// When the state namespace and the CRDs were last known to exist.
    prepared: tokio::sync::Mutex<Option<Instant>>,
    connectivity: Connectivity,
}

/// One configured repository, whichever replica holds it.
struct Repository {
    name: RepositoryName,
    config: watch::Sender<Arc<RepositoryConfig>>,
    /// Asks for a fetch. However many ask during one, a single one follows it.
    fetch_trigger: Arc<Notify>,
    /// Whether to ask the replica that holds it to hand it over.
    wants_lease: watch::Sender<bool>,
    stop: CancellationToken,
}

/// A repository's settings. A new `Arc` of it means that everything is rendered again.
struct RepositoryConfig {
    policy: config::Repository,
    identity: Identity,
}

/// Runs until `settings.options.stop` is cancelled.
pub async fn run(settings: Settings, setup: Setup) -> Result<(), Error> {
    let Settings { engine, options, poll, listen, dashboard_token, selector, loader } = settings;
    let listener =
        TcpListener::bind(listen).await.map_err(|cause| Error::Listen { address: listen, cause })?;
    let overview = Arc::new(Overview::default());
    let reporter = Arc::new(Reporter::new(overview.clone(), Notifier::start(Vec::new()), options.preview));
    let observer = reporter.clone();
    let engine = sync::Settings {
        daemon: true,
        progress: Arc::new(move |release, progress| observer.observe(release, progress)),
        ..engine
    };
    let daemon = Arc::new(Daemon {
        dashboard: Dashboard::new(&engine, listen, dashboard_token),
        services: Services::new(engine, &setup.config),
        options,
        poll,
        selector,
        overview,
        reporter,
        status_events: StatusEvents::default(),
        repositories: Mutex::default(),
        repository_tasks: TaskTracker::new(),
        prepared: None.into(),
        connectivity: Connectivity::new(),
    });
    daemon.configure(&setup, &Config::default())?;
    let (address, dry_run) = (listener.local_addr().unwrap_or(listen), daemon.options.preview);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %address, dry_run, "started");

    let background = async {
        tokio::join!(
            http::serve(&daemon, listener),
            reload::follow(&daemon, loader, setup),
            daemon.follow_cluster(),
            daemon.trim_memory()
        )
    };
    daemon.options.stop.run_until_cancelled(background).await;
    daemon.repository_tasks.close();
    daemon.repository_tasks.wait().await;
    daemon.reporter.notifier.flush(FLUSH_TIMEOUT).await;
    tracing::info!("stopped");
    Ok(())
}

impl Daemon {
    /// Starts, changes and stops repositories to match `setup`. On an error nothing has changed.
    fn configure(self: &Arc<Self>, setup: &Setup, before: &Config) -> Result<(), source::Error> {
        let mut wanted = BTreeMap::new();
        for policy in setup.repositories.iter().filter(|policy| self.selector.matches(&policy.labels)) {
            let identity = source::identify(policy)?;
            wanted.insert(
                identity.name.clone(),
                Arc::new(RepositoryConfig { policy: policy.clone(), identity }),
            );
        }
        if wanted.is_empty() {
            tracing::warn!("no repository has the labels that --selector asks for");
        }
        let config = &setup.config;
        self.services.reconfigure(config);
        self.dashboard.reconfigure(config);
        if !self.options.preview {
            self.reporter.notifier.reconfigure(config.notifications.clone());
        }
        let affects_all = config.clusters != before.clusters || config.credentials != before.credentials;
        let mut running = self.repositories.lock();
        for (name, repository) in running.extract_if(.., |name, _| !wanted.contains_key(name)) {
            tracing::info!(repository = %name, "it has left the config; its releases stay as they are");
            repository.stop.cancel();
            self.overview.remove(&name);
        }
        for (name, config) in wanted {
            self.overview.add(&config.identity);
            match running.get(&name) {
                Some(known) if !affects_all && known.config().policy == config.policy => {}
                Some(known) => drop(known.config.send_replace(config)),
                None => drop(running.insert(name, self.start(config))),
            }
        }
        Ok(())
    }

    fn start(self: &Arc<Self>, config: Arc<RepositoryConfig>) -> Arc<Repository> {
        let repository = Arc::new(Repository {
            name: config.identity.name.clone(),
            config: watch::Sender::new(config),
            fetch_trigger: Arc::default(),
            wants_lease: watch::Sender::default(),
            stop: self.options.stop.child_token(),
        });
        self.repository_tasks.spawn(leadership::run(self.clone(), repository.clone()));
        repository
    }

    fn repository(&self, name: &RepositoryName) -> Option<Arc<Repository>> {
        self.repositories.lock().get(name).cloned()
    }

    /// Shortly after any work, so that it does not keep the most that a deploy ever used.
    async fn trim_memory(&self) {
        let mut changes = self.overview.changes();
        while changes.changed().await.is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            crate::allocator::trim();
        }
    }

    /// The watches that all repositories share. A dry run has no status objects to follow.
    async fn follow_cluster(&self) {
        if self.options.preview {
            tokio::join!(balance::follow(self), connectivity::probe_when_idle(self));
            return;
        }
        let mut backoff = backoff::Backoff::default();
        while let Err(error) = self.prepare(None).await {
            tracing::debug!(%error, "cannot prepare the cluster");
            tokio::time::sleep(backoff.next()).await;
        }
        tokio::join!(status_events::follow(self), balance::follow(self), connectivity::probe_when_idle(self));
    }

    /// Creates the state namespace and the CRDs, unless they were seen after `recheck_after`, or ever with `None`.
    async fn prepare(&self, recheck_after: Option<Instant>) -> Result<(), crate::status::Error> {
        let mut prepared = self.prepared.lock().await;
        if prepared.is_none() || *prepared < recheck_after {
            let started = Instant::now();
            prepare_cluster(&self.services.home, &self.services.instance).await?;
            *prepared = Some(started);
        }
        Ok(())
    }
}

impl Repository {
    fn config(&self) -> Arc<RepositoryConfig> {
        self.config.borrow().clone()
    }
}
