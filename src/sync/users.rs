//! What still needs a release that is on its way out: its dependants, and objects that `usedBy` matches.

use std::{ops::ControlFlow, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    pass::{Pass, Role, Stop},
    round::GRACE,
};
use crate::{
    cluster::{Change, Client, Query},
    config::ClusterName,
    manifest::{GroupKind, Live},
    release::UsedBy,
    state::Gate,
};

/// How often the daemon asks again about what no watch covers.
const RECHECK: Duration = Duration::from_secs(30);
const BURST: Duration = Duration::from_millis(200);

impl Pass<'_> {
    pub async fn users(&mut self, cluster: &Option<ClusterName>) -> Result<Vec<String>, Stop> {
        let mut users = self.own_dependants().await?;
        users.extend(self.other_dependants().await?);
        for used_by in &self.spec.used_by {
            users.extend(self.objects_matching(used_by, self.access(cluster)?.client).await?);
        }
        Ok(users)
    }

    /// Those that are leaving too get to go first.
    async fn own_dependants(&mut self) -> Result<Vec<String>, Stop> {
        let (round, mut dependants) = (self.round, Vec::new());
        for (name, member) in &round.members {
            let shared = member.slot.shared.lock().clone();
            let is_leaving = !shared.neighbour.frozen && shared.neighbour.claim.is_none();
            if !shared.depends_on.contains(self.name()) || (is_leaving && self.role == Role::Preview) {
                continue;
            }
            if is_leaving {
                self.outcome.gate = Some(Gate::InUse(vec![format!("release {name}")]));
                let deadline = self.is_daemon().then(|| Instant::now() + GRACE);
                self.wait(deadline, member.reached(|milestones| milestones.idle)).await?;
                self.outcome.gate = None;
            }
            let mut changes = member.milestones.subscribe();
            if !member.slot.shared.lock().neighbour.inventory.is_empty() {
                dependants.push(format!("release {name}"));
                self.wake_on(async move { drop(changes.changed().await) });
            }
        }
        Ok(dependants)
    }

    async fn other_dependants(&self) -> Result<Vec<String>, Stop> {
        let dependants = self.session.store.dependants(self.name()).await?;
        if !dependants.is_empty() {
            self.wake_on(sleep(RECHECK));
        }
        Ok(dependants.iter().map(ToString::to_string).collect())
    }

    async fn objects_matching(&self, used_by: &UsedBy, client: Client) -> Result<Vec<String>, Stop> {
        let kind = GroupKind::of(&used_by.api_version, &used_by.kind);
        let discovery = client.discovery_since(Some(self.started)).await?;
        let resource = match (
            discovery.resource(&kind, &used_by.api_version.as_str().into()),
            discovery.preferred(&kind),
        ) {
            (Ok(resource), _) | (_, Some(resource)) => resource,
            (Err(why), None) if discovery.is_unavailable(&kind) => {
                self.wake_on(sleep(RECHECK));
                return Ok(vec![format!("what cannot be listed: {why}")]);
            }
            _ => return Ok(Vec::new()),
        };
        // An expression that cannot be evaluated is no proof that the object has let go.
        let matches = |live: &Live| {
            let filter = used_by.filter.as_ref();
            filter.is_none_or(|filter| filter.test(&live.0).unwrap_or_else(|error| !error.is_absent_field()))
        };
        let user = |live: Live| {
            (live.owner().as_ref() != Some(&self.owner) && matches(&live)).then(|| live.id(&kind).to_string())
        };
        let query = Query::new(resource, None);
        let (found, version) = client.list_reduced(&query, user).await?;
        let found: Vec<_> = found.into_iter().flatten().collect();
        if !found.is_empty() {
            self.wake_on(next_change(client, query, version));
        }
        Ok(found)
    }
}

async fn next_change(client: Client, query: Query, version: String) {
    let any = |change: Change<()>| match change {
        Change::Failed(_) => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    };
    client.follow(&query, Some(version), drop, any).await;
    sleep(BURST).await;
}
