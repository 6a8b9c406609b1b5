//! Why a status that says Ready cannot be believed: nobody is there to change it.

use chrono::{DateTime, SecondsFormat, SubsecRound, Utc};
use serde::Serialize;

use super::{
    ReleaseStatus,
    objects::{ConditionStatus, ConditionType},
};
use crate::{
    config::RepositoryName,
    plan::Phase,
    state::{Holder, LeaseView},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outage {
    pub reason: OutageReason,
    /// `None` if the Lease that would tell is gone.
    pub since: Option<DateTime<Utc>>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum OutageReason {
    NoDaemon,
    ClusterUnreachable,
}

impl OutageReason {
    /// As in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoDaemon => "noDaemon",
            Self::ClusterUnreachable => "clusterUnreachable",
        }
    }
}

impl Outage {
    /// `None` if a daemon runs the repository, or if neither the caller nor the Lease expects one.
    pub fn of_daemon(
        name: &RepositoryName,
        is_expected: bool,
        lease: Option<&LeaseView>,
        now: DateTime<Utc>,
    ) -> Option<Self> {
        let holder = lease.and_then(|lease| lease.holder_at(now));
        let since = lease.and_then(|lease| lease.daemon_seen).map(|time| time.trunc_subsecs(0));
        if holder == Some(Holder::Daemon) || (!is_expected && since.is_none()) {
            return None;
        }
        let what = match since {
            Some(since) => format!("no daemon has run {name} since {}", rfc3339(since)),
            None => format!("no daemon runs {name}"),
        };
        let message = match holder {
            Some(_) => format!("{what}; a command holds its Lease"),
            None => format!("{what}; start one, or run `moorline sync` if that deploys it from now on"),
        };
        Some(Self { reason: OutageReason::NoDaemon, since, message })
    }

    /// Of the cluster that holds the state.
    pub fn of_cluster(since: DateTime<Utc>) -> Self {
        let message = format!("the cluster that holds the state has not answered since {}", rfc3339(since));
        Self { reason: OutageReason::ClusterUnreachable, since: Some(since.trunc_subsecs(0)), message }
    }

    /// Turns Ready into Unknown. Any other phase claims nothing good, and still says what to look at.
    pub fn mark_unknown(&self, status: &mut ReleaseStatus) {
        if status.phase != Phase::Ready {
            return;
        }
        (status.phase, status.message) = (Phase::Unknown, self.message.clone());
        for condition in &mut status.conditions {
            if matches!(condition.r#type, ConditionType::Ready | ConditionType::Healthy) {
                (condition.status, condition.reason) =
                    (ConditionStatus::Unknown, format!("{:?}", self.reason));
                condition.message.clone_from(&self.message);
                condition.last_transition_time = self.since.unwrap_or(condition.last_transition_time);
            }
        }
    }
}

fn rfc3339(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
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
        let judge = |is_expected, holder: Option<&str>, seconds| {
            let lease = |holder| Live(json!({"spec": {"holderIdentity": holder, "renewTime": renewed}}));
            let now = renewed.parse::<DateTime<Utc>>().unwrap() + TimeDelta::seconds(seconds);
            let lease = holder.map(|holder| LeaseView::read(&lease(holder)));
            Outage::of_daemon(&name, is_expected, lease.as_ref(), now).map(|outage| outage.message)
        };
        assert_eq!(judge(true, Some("daemon/a/1/0"), 16), None);
        assert!(judge(false, Some("daemon/a/1/0"), 21).unwrap().contains(renewed));
        assert!(judge(true, Some("command/a/1/0"), 1).unwrap().contains("a command holds"));
        assert!(judge(true, Some(""), 1).is_some() && judge(true, None, 1).is_some());
        for holder in [None, Some(""), Some("command/a/1/0")] {
            assert_eq!(judge(false, holder, 600), None);
        }
    }
}
