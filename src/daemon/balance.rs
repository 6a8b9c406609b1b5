//! Balancing repositories among replicas. The Leases show who holds what, and a replica with too few asks for
//! more. A repository moves only if that makes the shares more even.

use std::{collections::BTreeMap, ops::ControlFlow, time::Duration};

use parking_lot::Mutex;

use super::{Daemon, connectivity::Contact};
use crate::{
    cluster::{Change, Query, kinds},
    config::RepositoryName,
    manifest::Live,
    state::LeaseView,
};

/// Long enough for the Leases of a replica that starts or stops to settle.
const REBALANCE_INTERVAL: Duration = Duration::from_secs(1);

/// For each repository that a daemon holds, that daemon's process.
type Holders = BTreeMap<RepositoryName, String>;

/// Watches the Leases. Renewals keep this watch busy, so it also shows whether the cluster answers. Never
/// returns.
pub async fn follow(daemon: &Daemon) {
    let leases = kinds::leases();
    let query = Query::new(&leases, Some(&daemon.services.instance));
    let holders = Mutex::new(Holders::new());
    let sink = |change: Change<Option<(RepositoryName, Option<String>, LeaseView)>>| {
        let (mut holders, mut views) = (holders.lock(), daemon.connectivity.leases.lock());
        let (put, gone) = match change {
            Change::Listed(listed, _) => {
                (*holders, *views) = (Holders::new(), Some(BTreeMap::new()));
                (listed, None)
            }
            Change::Put(lease) => (vec![lease], None),
            Change::Gone(lease) => (Vec::new(), lease),
            Change::Failed(error) => {
                tracing::debug!(%error, "cannot watch the Leases");
                // A dry run needs no right to Leases.
                let is_expected = daemon.options.flags.preview && error.has_code(403);
                daemon.connectivity.record(if is_expected { Contact::Answered } else { Contact::Failed });
                return ControlFlow::<()>::Continue(());
            }
        };
        let views = views.get_or_insert_default();
        for (name, holder, view) in put.into_iter().flatten() {
            holders.remove(&name);
            holders.extend(holder.map(|holder| (name.clone(), holder)));
            views.insert(name, view);
        }
        if let Some((name, ..)) = gone {
            holders.remove(&name);
            views.remove(&name);
        }
        daemon.connectivity.record(Contact::Answered);
        ControlFlow::Continue(())
    };

    tokio::select! {
        () = daemon.services.home.follow(&query, None, holder_of, sink) => {}
        () = rebalance(daemon, &holders) => {}
    }
}

/// Marks the repositories whose Leases this replica should ask for. Never returns.
async fn rebalance(daemon: &Daemon, holders: &Mutex<Holders>) {
    let own = format!("{}/{}", gethostname::gethostname().to_string_lossy(), std::process::id());
    let mut asked = Holders::new();
    loop {
        tokio::time::sleep(REBALANCE_INTERVAL).await;
        let (holders, repositories) = (holders.lock().clone(), daemon.repositories.lock().clone());
        asked.retain(|name, holder| holders.get(name) == Some(holder) && repositories.contains_key(name));
        if asked.is_empty() {
            asked = choose(&holders, &own, |name| repositories.contains_key(name));
        }
        for (name, repository) in repositories {
            let is_wanted = asked.contains_key(&name);
            repository.wants_lease.send_if_modified(|was| std::mem::replace(was, is_wanted) != is_wanted);
        }
    }
}

/// A daemon's identity is `daemon/HOST/PID/RANDOM`, and only the last part differs between its Leases.
fn holder_of(lease: Live) -> Option<(RepositoryName, Option<String>, LeaseView)> {
    let name = LeaseView::repository(&lease)?;
    let identity = lease.0["spec"]["holderIdentity"].as_str().unwrap_or_default();
    let process = identity.strip_prefix("daemon/").and_then(|rest| rest.rsplit_once('/'));
    Some((name, process.map(|(process, _)| process.to_owned()), LeaseView::read(&lease)))
}

/// Chooses the Leases to ask for, from the busiest replica that holds a repository this one can run.
fn choose(holders: &Holders, own: &String, can_run: impl Fn(&RepositoryName) -> bool) -> Holders {
    let mut shares = BTreeMap::<&String, Vec<&RepositoryName>>::new();
    holders.iter().for_each(|(name, holder)| shares.entry(holder).or_default().push(name));
    let ours = shares.remove(own).map_or(0, |share| share.len());
    let replicas = shares.len() + 1;
    let candidates = shares.into_iter().filter(|(_, share)| share.iter().any(|name| can_run(name)));
    let Some((holder, mut share)) = candidates.max_by_key(|(_, share)| share.len()) else {
        return Holders::new();
    };
    let count = match share.len().saturating_sub(ours) {
        0 | 1 => 0,
        gap => (gap / replicas).max(1),
    };
    // Replicas that ask at the same time should mostly ask for different ones.
    fastrand::shuffle(&mut share);
    let wanted = share.into_iter().filter(|name| can_run(name)).take(count);
    wanted.map(|name| (name.clone(), holder.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Lets the replicas ask in turn until none wants more, and gives how many each then holds.
    fn settle(
        repositories: usize,
        replicas: &[&str],
        can_run: impl Fn(&str, &RepositoryName) -> bool,
    ) -> Vec<usize> {
        let name = |number| format!("r{number}").parse().unwrap();
        let mut holders: Holders = (0..repositories).map(|at| (name(at), replicas[0].to_owned())).collect();
        for _ in 0..100 {
            let before = holders.clone();
            for replica in replicas.iter().map(|replica| replica.to_string()) {
                let asked = choose(&holders, &replica, |name| can_run(&replica, name));
                holders.extend(asked.into_keys().map(|name| (name, replica.clone())));
            }
            if holders == before {
                return replicas.iter().map(|it| holders.values().filter(|by| by == it).count()).collect();
            }
        }
        panic!("the shares never settled");
    }

    #[test]
    fn shares_become_even_and_then_stay() {
        assert_eq!(settle(1, &["a", "b"], |_, _| true), [1, 0]);
        assert_eq!(settle(3, &["a", "b"], |_, _| true), [2, 1]);
        assert_eq!(settle(3, &["a", "b", "c"], |_, _| true), [1, 1, 1]);
        assert_eq!(settle(100, &["a", "b", "c", "d"], |_, _| true), [25; 4]);
    }

    #[test]
    fn a_replica_asks_only_for_what_it_can_run() {
        assert_eq!(settle(6, &["a", "b"], |replica, name| replica == "a" || &**name == "r4"), [5, 1]);
    }
}
