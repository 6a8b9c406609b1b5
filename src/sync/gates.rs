//! What keeps a new revision out: a suspension, a pin, a closed window, or a cluster that does not fit.

use chrono::Utc;
use tokio::time::sleep_until;

use super::{
    candidate::Candidate,
    pacing::{Trigger, instant_of},
    pass::Pass,
};
use crate::{
    config::Window,
    release::{Release, Requires},
    state::{Failure, Gate},
};

impl Pass<'_> {
    pub fn suspension(&self) -> Option<Gate> {
        let by_hand = self.worker.state.record.suspension.as_ref();
        let by_hand = by_hand.map(|suspension| Gate::Suspended { reason: suspension.reason.clone() });
        by_hand.or(self.spec.suspend.then_some(Gate::SuspendedInGit))
    }

    /// An automatic pin ends when git says something other than what failed.
    pub fn pin(&self, candidate: Option<&Candidate>) -> Option<Gate> {
        let record = &self.worker.state.record;
        let moved_on =
            candidate.zip(record.revisions.last()).is_some_and(|(new, failed)| !failed.is(&new.claim));
        let pin =
            record.pin.as_ref().filter(|pin| !pin.lifted && (pin.after_failure.is_none() || !moved_on))?;
        Some(match pin.pending {
            true => Gate::RollingBack { revision: pin.revision },
            false => Gate::Pinned { revision: pin.revision, after_failure: pin.after_failure.clone() },
        })
    }

    pub fn window(&self) -> Option<Gate> {
        let closed = Window::closed(&self.spec.windows, self.spec.time_zone, Utc::now());
        let opens = closed.filter(|_| !self.round.options.overrides)?.opens;
        self.restart_on(sleep_until(instant_of(opens.unwrap_or(Utc::now() + chrono::Duration::hours(1)))));
        Some(Gate::Window { opens })
    }

    /// How the cluster falls short of `requires`.
    pub async fn unfit(&self, release: &Release) -> Result<Option<String>, Failure> {
        let requires = &self.spec.requires;
        if *requires == Requires::default() {
            return Ok(None);
        }
        let access = self.access(&self.round.cluster_of(release))?;
        let mut lacking: Vec<_> = (requires.cluster_labels.iter())
            .filter(|(key, value)| access.labels.get(*key) != Some(value))
            .map(|(key, value)| format!("the cluster label {key}={value}"))
            .collect();
        if lacking.is_empty() {
            let since = (self.trigger == Trigger::FullCheck).then_some(self.started);
            let discovery = access.client.discovery_since(since).await?;
            let (apis, version) = (discovery.apis(), &discovery.version);
            let range = requires.kubernetes.as_ref().filter(|range| !range.matches_release(version));
            lacking.extend(range.map(|range| format!("Kubernetes {range} (the cluster runs {version})")));
            lacking.extend(
                requires.apis.iter().filter(|api| !apis.contains(*api)).map(|api| format!("the API {api}")),
            );
            if !lacking.is_empty() && self.is_daemon() {
                self.wake_on(self.session.services.apis_change(&access, discovery.asked));
            }
        }
        Ok((!lacking.is_empty()).then(|| format!("it requires {}", lacking.join(" and "))))
    }
}
