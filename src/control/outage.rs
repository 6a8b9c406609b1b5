//! Telling from a repository's Lease whether its daemon is missing.

use chrono::{DateTime, Utc};

use crate::{
    config::RepositoryName,
    state::{Holder, LeaseView},
    status::Outage,
};

/// Returns `None` if a daemon runs the repository, or if neither the caller nor the Lease expects one.
pub fn daemon_outage(
    name: &RepositoryName,
    is_expected: bool,
    lease: Option<&LeaseView>,
    now: DateTime<Utc>,
) -> Option<Outage> {
    let last_seen = lease.and_then(|lease| lease.daemon_seen);
    if !is_expected && last_seen.is_none() {
        return None;
    }
    match lease.and_then(|lease| lease.holder_at(now)) {
        Some(Holder::Daemon) => None,
        Some(Holder::Command) => Some(Outage::of_daemon_during_command(name, last_seen)),
        None => Some(Outage::of_daemon(name, last_seen)),
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use serde_json::json;

    use super::*;
    use crate::manifest::Live;

    #[test]
    fn a_daemon_is_missed_only_where_one_is_expected_and_does_not_renew() {
        let (name, renewed) = ("prod".parse().unwrap(), "2030-01-01T00:00:00Z");
        let message = |is_expected, holder: Option<&str>, seconds| {
            let lease = |holder| Live(json!({"spec": {"holderIdentity": holder, "renewTime": renewed}}));
            let now = renewed.parse::<DateTime<Utc>>().unwrap() + TimeDelta::seconds(seconds);
            let lease = holder.map(|holder| LeaseView::read(&lease(holder)));
            daemon_outage(&name, is_expected, lease.as_ref(), now).map(|outage| outage.message)
        };
        assert_eq!(message(true, Some("daemon/a/1/0"), 16), None);
        assert!(message(false, Some("daemon/a/1/0"), 21).unwrap().contains(renewed));
        assert!(message(true, Some("command/a/1/0"), 1).unwrap().contains("a command holds"));
        assert!(message(true, Some(""), 1).is_some() && message(true, None, 1).is_some());
        for holder in [None, Some(""), Some("command/a/1/0")] {
            assert_eq!(message(false, holder, 600), None);
        }
    }
}
