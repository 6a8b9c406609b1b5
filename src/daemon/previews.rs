//! The services for previews, which the dashboard and commands without the right to Secrets ask for.

use std::{path::PathBuf, sync::Arc};

use parking_lot::Mutex;

use crate::{
    cluster::Address,
    config::{Config, Namespace},
    control,
    plan::Mode,
    sync::{self, Services},
};

/// Requests in flight. It is low, so that previews do not slow deploys.
const CONCURRENCY: usize = 8;

pub struct Previews {
    address: Address,
    state_namespace: Namespace,
    cache_dir: PathBuf,
    config: Mutex<Config>,
    /// Only one preview runs at a time.
    running: tokio::sync::Mutex<()>,
}

impl Previews {
    pub fn new(engine: &sync::Settings) -> Self {
        Self {
            address: engine.address.clone(),
            state_namespace: engine.instance.clone(),
            cache_dir: engine.cache_dir.clone(),
            config: Mutex::default(),
            running: Default::default(),
        }
    }

    pub fn reconfigure(&self, config: &Config) {
        config.clone_into(&mut self.config.lock());
    }

    /// Waits for the preview under way. The next one waits until the guard is dropped.
    pub async fn acquire(&self) -> (Arc<Services>, tokio::sync::MutexGuard<'_, ()>) {
        let running = self.running.lock().await;
        (self.services(), running)
    }

    /// Previews get their own services, so that they affect no metric or notification, and start no watch.
    fn services(&self) -> Arc<Services> {
        let settings = sync::Settings {
            address: self.address.clone(),
            instance: self.state_namespace.clone(),
            cache_dir: self.cache_dir.clone(),
            concurrency: CONCURRENCY,
            mode: Mode::Command,
            ask_to_fetch: control::ask_to_fetch,
            progress: Arc::new(|_, _| ()),
        };
        Services::new(settings, &self.config.lock())
    }
}
