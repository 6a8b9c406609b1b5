//! Reloading the config file when it changes.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use ::notify::RecursiveMode;
use tokio::{sync::Notify, time::timeout};

use super::{
    Daemon,
    file_watch::{FileWatch, debounce},
};
use crate::config::{Config, Repository};

/// The poll interval, for file systems that send no events.
const POLL: Duration = Duration::from_secs(10);
const QUIET: Duration = Duration::from_millis(100);
const LONGEST_DEBOUNCE: Duration = Duration::from_secs(1);

/// The result of the config file and the flags together.
pub struct Setup {
    pub config: Config,
    /// Their names are unique.
    pub repositories: Vec<Repository>,
}

pub struct Loader {
    pub file: PathBuf,
    pub choose: Box<Choose>,
}

/// Selects the repositories to run from a config, or says what is wrong with them.
type Choose = dyn Fn(&Config) -> Result<Vec<Repository>, String> + Send + Sync;

/// Returns at once if there is no file to reload, and otherwise never.
pub async fn follow(daemon: &Arc<Daemon>, loader: Option<Loader>, setup: Setup) {
    // A pipe, as in `--config <(...)`, can be read only once.
    let Some(loader) = loader.filter(|loader| loader.file.is_file()) else { return };
    let changed = Arc::new(Notify::new());
    let watch = FileWatch::new(changed.clone());
    let (mut in_force, mut logged_problem) = (setup.config, None);
    loop {
        // Editors replace the file, and a mounted ConfigMap swaps a symlink beside it, so folders are watched.
        let paths = [std::path::absolute(&loader.file), loader.file.canonicalize()];
        for folder in paths.iter().flatten().map(PathBuf::as_path).filter_map(Path::parent) {
            watch.add(folder, RecursiveMode::NonRecursive);
        }
        let problem = reload(daemon, &loader, &mut in_force).err();
        daemon.reporter.metrics.config_is_stale.set(problem.is_some().into());
        if let Some(problem) = problem.as_ref().filter(|_| problem != logged_problem) {
            tracing::error!("the config in force stays, as the new one is refused: {problem}");
        }
        logged_problem = problem;
        timeout(POLL, debounce(&changed, QUIET, LONGEST_DEBOUNCE)).await.ok();
    }
}

fn reload(daemon: &Arc<Daemon>, loader: &Loader, in_force: &mut Config) -> Result<(), String> {
    let config = Config::load(&loader.file).map_err(|error| error.to_string())?;
    if config != *in_force {
        let setup = Setup { repositories: (loader.choose)(&config)?, config };
        daemon.configure(&setup, in_force).map_err(|error| error.to_string())?;
        *in_force = setup.config;
        tracing::info!(file = %loader.file.display(), "reloaded the config");
    }
    Ok(())
}
