//! `moorline run`: triggers, replicas, HTTP, metrics and notifications.
//!
//! Each repository has a task that contends for its Lease (`tenure`). While it holds that, it reads the
//! source (`feed`) and starts a round for each change (`rounds`), in which every release has a `lane`.

mod alarm;
mod backoff;
mod contact;
mod dashboard;
mod feed;
mod fetches;
mod files;
mod folder;
mod headline;
mod http;
mod inquiries;
mod lane;
mod metrics;
mod notify;
mod overview;
mod reload;
mod reporter;
mod requests;
mod rounds;
mod selector;
mod server;
mod sharing;
mod sightings;
mod tenure;
mod webhook;

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    net::TcpListener,
    sync::{Notify, watch},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    contact::Contact, dashboard::Dashboard, notify::Notifier, reporter::Reporter, sightings::Sightings,
};
pub use self::{
    overview::Overview,
    reload::{Loader, Setup},
    selector::Selector,
};
use crate::{
    config::{self, Config, RepositoryName},
    source::{self, Identity},
    state::{self, prepare_cluster},
    sync::{self, Options, Services},
};

/// How long a stop waits for notifications that are still on their way.
const LAST_NOTICES: Duration = Duration::from_secs(3);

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
    sightings: Sightings,
    repositories: Mutex<BTreeMap<RepositoryName, Arc<Repository>>>,
    tenures: TaskTracker,
    /// When the state namespace and the CRDs were last known to exist.
    prepared: tokio::sync::Mutex<Option<Instant>>,
    contact: Contact,
}

/// One configured repository, whichever replica holds it.
struct Repository {
    name: RepositoryName,
    assignment: watch::Sender<Arc<Assignment>>,
    /// Asks for a fetch. However many ask during one, a single one follows it.
    prompt: Arc<Notify>,
    /// Whether to ask the replica that holds it to hand it over.
    is_coveted: watch::Sender<bool>,
    stop: CancellationToken,
}

/// A repository's settings. A new `Arc` of it means that everything is rendered again.
struct Assignment {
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
        sightings: Sightings::default(),
        repositories: Mutex::default(),
        tenures: TaskTracker::new(),
        prepared: None.into(),
        contact: Contact::new(),
    });
    daemon.configure(&setup, &Config::default())?;
    let (address, dry_run) = (listener.local_addr().unwrap_or(listen), daemon.options.preview);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), %address, dry_run, "started");

    let chores = async {
        tokio::join!(
            http::serve(&daemon, listener),
            reload::follow(&daemon, loader, setup),
            daemon.follow_cluster(),
            daemon.return_memory()
        )
    };
    daemon.options.stop.run_until_cancelled(chores).await;
    daemon.tenures.close();
    daemon.tenures.wait().await;
    daemon.reporter.notifier.flush(LAST_NOTICES).await;
    tracing::info!("stopped");
    Ok(())
}

impl Daemon {
    /// Starts, changes and stops repositories to match `setup`. On an error nothing has changed.
    fn configure(self: &Arc<Self>, setup: &Setup, before: &Config) -> Result<(), source::Error> {
        let mut wanted = BTreeMap::new();
        for policy in setup.repositories.iter().filter(|policy| self.selector.matches(&policy.labels)) {
            let identity = source::identify(policy)?;
            wanted.insert(identity.name.clone(), Arc::new(Assignment { policy: policy.clone(), identity }));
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
        let concerns_all = config.clusters != before.clusters || config.credentials != before.credentials;
        let mut running = self.repositories.lock();
        for (name, repository) in running.extract_if(.., |name, _| !wanted.contains_key(name)) {
            tracing::info!(repository = %name, "it has left the config; its releases stay as they are");
            repository.stop.cancel();
            self.overview.remove(&name);
        }
        for (name, assignment) in wanted {
            self.overview.add(&assignment.identity);
            match running.get(&name) {
                Some(known) if !concerns_all && known.assignment().policy == assignment.policy => {}
                Some(known) => drop(known.assignment.send_replace(assignment)),
                None => drop(running.insert(name, self.start(assignment))),
            }
        }
        Ok(())
    }

    fn start(self: &Arc<Self>, assignment: Arc<Assignment>) -> Arc<Repository> {
        let repository = Arc::new(Repository {
            name: assignment.identity.name.clone(),
            assignment: watch::Sender::new(assignment),
            prompt: Arc::default(),
            is_coveted: watch::Sender::default(),
            stop: self.options.stop.child_token(),
        });
        self.tenures.spawn(tenure::run(self.clone(), repository.clone()));
        repository
    }

    fn repository(&self, name: &RepositoryName) -> Option<Arc<Repository>> {
        self.repositories.lock().get(name).cloned()
    }

    /// Shortly after any work, so that it does not keep the most that a deploy ever used.
    async fn return_memory(&self) {
        let mut changes = self.overview.changes();
        while changes.changed().await.is_ok() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            crate::allocator::trim();
        }
    }

    /// The watches that all repositories share. A dry run has no status objects to follow.
    async fn follow_cluster(&self) {
        if self.options.preview {
            tokio::join!(sharing::follow(self), contact::probe_when_quiet(self));
            return;
        }
        let mut backoff = backoff::Backoff::default();
        while let Err(error) = self.prepare(None).await {
            tracing::debug!(%error, "cannot prepare the cluster");
            tokio::time::sleep(backoff.next()).await;
        }
        tokio::join!(sightings::follow(self), sharing::follow(self), contact::probe_when_quiet(self));
    }

    /// Creates the state namespace and the CRDs, unless they were seen after `doubted`, or ever with `None`.
    async fn prepare(&self, doubted: Option<Instant>) -> Result<(), state::Error> {
        let mut prepared = self.prepared.lock().await;
        if prepared.is_none() || *prepared < doubted {
            let started = Instant::now();
            prepare_cluster(&self.services.home, &self.services.instance).await?;
            *prepared = Some(started);
        }
        Ok(())
    }
}

impl Repository {
    fn assignment(&self) -> Arc<Assignment> {
        self.assignment.borrow().clone()
    }
}
