//! Trying again for the bases of `extends` that a round could not read, as in a submodule whose server is down.

use std::{sync::Arc, time::Duration};

use crate::{
    config::{Backoff, RepositoryName},
    release::Finder,
    source::Snapshot,
    sync::Round,
};

/// Asks for another round once more of them can be read. A round for each try would interrupt the other releases.
pub async fn retry(round: Arc<Round>, snapshot: Arc<Snapshot>, repository: RepositoryName) {
    let before = round.unread_bases;
    // As for a release's source.
    let (first, longest) = if before.is_transient { (1, 30) } else { (30, 600) };
    let mut backoff = Backoff::new(Duration::from_secs(first), Duration::from_secs(longest));
    let until_changed = async {
        loop {
            tokio::time::sleep(backoff.next()).await;
            let (snapshot, repository) = (snapshot.clone(), repository.clone());
            let find = move || Finder::default().find(&snapshot.tree, &snapshot.path, &repository);
            if let Ok(Ok(found)) = tokio::task::spawn_blocking(find).await
                && found.unread_bases != before
            {
                return round.wants_another.cancel();
            }
        }
    };
    round.superseded.run_until_cancelled(until_changed).await;
}
