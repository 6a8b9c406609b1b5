//! Watching local files. An event only triggers a read, and polling finds changes that send no event.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Once},
    time::Duration,
};

use ::notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    event::ModifyKind,
};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

pub struct FileWatch {
    watcher: Option<Mutex<RecommendedWatcher>>,
    watched: Arc<Mutex<BTreeSet<PathBuf>>>,
}

impl FileWatch {
    pub fn new(changed: Arc<Notify>) -> Self {
        let watched = Arc::<Mutex<BTreeSet<PathBuf>>>::default();
        let known = watched.clone();
        let handle = move |event: ::notify::Result<Event>| {
            let Event { kind, paths, .. } = event.unwrap_or_default();
            // Forget removed and renamed folders, so that a new folder at the same path is watched again.
            if matches!(kind, EventKind::Remove(_) | EventKind::Modify(ModifyKind::Name(_))) {
                known.lock().retain(|folder| !paths.iter().any(|gone| folder.starts_with(gone)));
            }
            changed.notify_one();
        };
        let config = Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
        let watcher = RecommendedWatcher::new(handle, config).inspect_err(warn_once).ok().map(Mutex::new);
        Self { watcher, watched }
    }

    /// Does nothing if the path is already watched.
    pub fn add(&self, path: &Path, mode: RecursiveMode) {
        let Some(watcher) = &self.watcher else { return };
        let mut watcher = watcher.lock();
        if !self.watched.lock().insert(path.to_owned()) {
            return;
        }
        if let Err(error) = watcher.watch(path, mode) {
            self.watched.lock().remove(path);
            if !matches!(error.kind, ErrorKind::PathNotFound) {
                warn_once(&error);
            }
        }
    }
}

fn warn_once(error: &::notify::Error) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| tracing::warn!(%error, "cannot watch files, so changes wait for the next poll"));
}

/// Waits for a signal, and then until there has been none for `quiet`, but for no longer than `longest`.
pub async fn debounce(signal: &Notify, quiet: Duration, longest: Duration) {
    signal.notified().await;
    let settled = async { while timeout(quiet, signal.notified()).await.is_ok() {} };
    timeout(longest, settled).await.ok();
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_one_change_and_an_endless_one_is_cut_short() {
        for (signals, took) in [(1, 50), (5, 130), (1000, 990)] {
            let (signal, started) = (Notify::new(), Instant::now());
            let send = async {
                for _ in 0..signals {
                    signal.notify_one();
                    sleep(Duration::from_millis(20)).await;
                }
            };
            let wait = async {
                debounce(&signal, Duration::from_millis(50), Duration::from_millis(990)).await;
                started.elapsed().as_millis()
            };
            assert_eq!(tokio::join!(wait, send).0, took);
        }
    }
}
