//! What is pending in one release. It is `moorline diff`, run on request.

use std::{path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Json,
    extract::{Path, State},
};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::timeout;

use super::{ApiError, Daemon, list::Statuses};
use crate::{
    cluster::Address,
    config::Config,
    report::{Kind, Report},
    sync::{self, Options, Services},
};

const DEADLINE: Duration = Duration::from_secs(120);
/// Requests in flight; the deploys matter more.
const CONCURRENCY: usize = 8;

pub struct Previews {
    address: Address,
    cache_dir: PathBuf,
    config: Mutex<Config>,
    /// One at a time, however many people look.
    turn: tokio::sync::Mutex<()>,
}

impl Previews {
    pub fn new(engine: &sync::Settings) -> Self {
        let (address, cache_dir) = (engine.address.clone(), engine.cache_dir.clone());
        Self { address, cache_dir, config: Mutex::default(), turn: Default::default() }
    }

    pub fn reconfigure(&self, config: &Config) {
        config.clone_into(&mut self.config.lock());
    }

    /// Waits for the preview under way. The next one waits until the guard is dropped.
    pub(in crate::daemon) async fn turn(
        &self,
        daemon: &Daemon,
    ) -> (Arc<Services>, tokio::sync::MutexGuard<'_, ()>) {
        let turn = self.turn.lock().await;
        (self.services(daemon), turn)
    }

    /// Apart from the daemon's, so that a preview reaches no metric or notification, and starts no watch.
    fn services(&self, daemon: &Daemon) -> Arc<Services> {
        let settings = sync::Settings {
            address: self.address.clone(),
            instance: daemon.services.instance.clone(),
            cache_dir: self.cache_dir.clone(),
            concurrency: CONCURRENCY,
            daemon: false,
            progress: Arc::new(|_, _| ()),
        };
        Services::new(settings, &self.config.lock())
    }
}

pub(super) async fn serve(
    State(daemon): State<Arc<Daemon>>,
    Path(route): Path<(String, String)>,
) -> Result<Json<Value>, ApiError> {
    let id = Statuses::of(&daemon).await.find(&route)?;
    let Some(repository) = daemon.repository(&id.repository) else {
        let message =
            format!("this daemon does not read {}; use `moorline diff` on its source", id.repository);
        return Err(ApiError::new(StatusCode::NOT_FOUND, message));
    };
    let stop = daemon.options.stop.child_token();
    let _stop_when_abandoned = stop.clone().drop_guard();
    let options = Options { preview: true, only: vec![id.name.clone()], stop, ..daemon.options.clone() };
    let previews = &daemon.dashboard.previews;
    let preview = async {
        let ((services, _turn), config) = (previews.turn(&daemon).await, repository.config());
        Box::pin(sync::once(&services, &config.policy, &sync::Naming::Configured, options)).await
    };
    let outcomes = timeout(DEADLINE, preview)
        .await
        .map_err(|_| ApiError::unavailable("the preview took too long; use `moorline diff`"))?
        .map_err(ApiError::unavailable)?;
    Ok(Json(Report { kind: Kind::Preview, outcomes: &outcomes, errors: &[] }.json()))
}
