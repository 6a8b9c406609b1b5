//! When to tell people that a deployed release has stopped being healthy, and that it is healthy again.
//!
//! All that this needs is in the release's status, so a restart neither repeats a notice nor loses one.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::{
    ReleaseStatus, StateChange,
    objects::{Condition, ConditionStatus, ConditionType},
};
use crate::{
    config::NotificationEvent::{Degraded, Recovered},
    plan::Phase,
};

/// How long a change of health must last, so that a flapping release is not announced at each turn.
const STEADY: Duration = Duration::from_secs(10);

/// When the next notice is due, if the status stays as it is.
pub(super) fn due(status: &ReleaseStatus) -> Option<DateTime<Utc>> {
    unannounced(status).map(|condition| condition.last_transition_time + STEADY)
}

/// The notice that is due by `now`, which is then noted in `status`. It sets no commit status.
pub(super) fn announce(status: &mut ReleaseStatus, now: DateTime<Utc>) -> Option<StateChange> {
    let condition = unannounced(status).filter(|condition| condition.last_transition_time + STEADY <= now)?;
    let (kind, message) = if status.degradation_announced {
        (Recovered, "it is healthy again".to_owned())
    } else {
        (Degraded, condition.message.clone())
    };
    status.degradation_announced = kind == Degraded;
    Some(StateChange {
        status_commits: Vec::new(),
        ..StateChange::new(kind, message, status.commit.as_ref())
    })
}

/// The condition that contradicts what people were last told.
fn unannounced(status: &ReleaseStatus) -> Option<&Condition> {
    // A rollout has notices of its own.
    if status.rolling || matches!(status.phase, Phase::Deleting | Phase::Uninstalled) {
        return None;
    }
    let find =
        |r#type, wanted| status.conditions.iter().find(|it| it.r#type == r#type && it.status == wanted);
    if status.degradation_announced {
        // With `health.wait: false`, health is no longer judged.
        find(ConditionType::Healthy, ConditionStatus::True)
            .or_else(|| find(ConditionType::Ready, ConditionStatus::True))
    } else {
        find(ConditionType::Healthy, ConditionStatus::False)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::NotificationEvent;

    /// Each step is a time, the health from then on, and the notice that is expected at it.
    fn follow(mut status: ReleaseStatus, steps: &[(i64, ConditionStatus, Option<NotificationEvent>)]) {
        for (second, health, expected) in steps {
            let now = DateTime::from_timestamp(*second, 0).unwrap();
            if status.conditions.first().is_none_or(|condition| condition.status != *health) {
                status.conditions = vec![Condition {
                    r#type: ConditionType::Healthy,
                    status: *health,
                    reason: String::new(),
                    message: String::new(),
                    last_transition_time: now,
                }];
            }
            // As after a restart.
            status = serde_json::from_value(serde_json::to_value(&status).unwrap()).unwrap();
            assert_eq!(announce(&mut status, now).map(|change| change.kind), *expected, "at {second}");
            assert!(due(&status).is_none_or(|due| due > now), "at {second}");
        }
    }

    #[test]
    fn only_a_change_that_lasts_is_announced_and_only_once() {
        use ConditionStatus::{False, True, Unknown};
        let steps = [
            (0, True, None),
            (100, False, None),
            (105, True, None),
            (200, False, None),
            (210, False, Some(Degraded)),
            (300, False, None),
            (301, True, None),
            (305, False, None),
            (400, False, None),
            (401, Unknown, None),
            (500, True, None),
            (510, True, Some(Recovered)),
            (600, True, None),
        ];
        follow(ReleaseStatus::default(), &steps);
        follow(ReleaseStatus { rolling: true, ..Default::default() }, &[(0, False, None), (99, False, None)]);
    }
}
