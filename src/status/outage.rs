//! Why a status that says Ready may be out of date: no daemon can update it.

use chrono::{DateTime, SecondsFormat, SubsecRound, Utc};
use serde::{Deserialize, Serialize};

use super::{
    ReleaseStatus,
    objects::{ConditionStatus, ConditionType},
};
use crate::{config::RepositoryName, plan::Phase};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub reason: OutageReason,
    /// `None` if the Lease, which records this time, is gone.
    pub since: Option<DateTime<Utc>>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum OutageReason {
    NoDaemon,
    ClusterUnreachable,
}

impl OutageReason {
    /// The name used in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoDaemon => "noDaemon",
            Self::ClusterUnreachable => "clusterUnreachable",
        }
    }
}

impl Outage {
    /// No daemon runs the repository, and nobody holds its Lease. `since` is when a daemon last did.
    pub fn of_daemon(name: &RepositoryName, since: Option<DateTime<Utc>>) -> Self {
        Self::no_daemon(name, since, "start one, or run `moorline sync` if that deploys it from now on")
    }

    /// No daemon runs the repository, and a command holds its Lease.
    pub fn of_daemon_during_command(name: &RepositoryName, since: Option<DateTime<Utc>>) -> Self {
        Self::no_daemon(name, since, "a command holds its Lease")
    }

    fn no_daemon(name: &RepositoryName, since: Option<DateTime<Utc>>, hint: &str) -> Self {
        let since = since.map(|time| time.trunc_subsecs(0));
        let message = match since {
            Some(since) => format!("no daemon has run {name} since {}; {hint}", rfc3339(since)),
            None => format!("no daemon runs {name}; {hint}"),
        };
        Self { reason: OutageReason::NoDaemon, since, message }
    }

    /// The cluster that holds the state does not answer.
    pub fn of_cluster(since: DateTime<Utc>) -> Self {
        let message = format!("the cluster that holds the state has not answered since {}", rfc3339(since));
        Self { reason: OutageReason::ClusterUnreachable, since: Some(since.trunc_subsecs(0)), message }
    }

    /// Turns Ready into Unknown. Other phases stay, since they already point to a problem.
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
