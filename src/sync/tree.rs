//! Beginning a round of a repository that was written for Flux or Argo CD, and noticing when another is due.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{Error, Round, Session};
use crate::{
    cluster::Client,
    config::{self, Backoff, Hidden, ReleaseName, Tool},
    desired::{ReleaseTree, TreeRequest, ValuesWatch},
    observe,
    plan::{ActiveTool, Flags, Mode, Request},
    release::{self, DataKind, SecretKey},
    source::Snapshot,
};

/// How long the daemon's round waits for a fetch or render that makes no progress. Those below it follow later.
const PATIENCE: Duration = Duration::from_secs(3);
/// No watch covers every Pod of a controller that has been scaled down.
const WHILE_STOPPING: Duration = Duration::from_secs(2);

/// Why the tree is being resolved.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    NewRound,
    /// On the side, while a round is in force.
    Check,
}

impl Session {
    pub(super) async fn resolve_tree(
        &self,
        tool: Tool,
        policy: &config::Repository,
        snapshot: &Snapshot,
        flags: &Flags,
        occasion: Occasion,
    ) -> Result<ReleaseTree, Error> {
        if snapshot
            .tree
            .find(&Default::default(), snapshot.path.as_str())
            .map_err(release::Error::from)?
            .is_none()
        {
            return Err(release::Error::Missing(snapshot.path.clone()).into());
        }
        let max_age = self.sources_forgotten.lock().elapsed();
        let request = TreeRequest {
            tool,
            repository: &self.name,
            policy,
            sources: &self.services.sources,
            snapshot,
            clusters: Some(&self.services.clusters),
            surroundings: None,
            deploys: !flags.preview,
            max_age,
            follows_intervals: occasion == Occasion::Check,
            patience: (self.services.mode == Mode::Daemon && occasion == Occasion::NewRound)
                .then_some(PATIENCE),
            skips: &|_, _| false,
        };
        Ok(Box::pin(self.resolver.resolve(&request)).await?)
    }

    /// As moorline itself, on the repository's cluster.
    fn tool_client(&self, policy: &config::Repository) -> Client {
        let access = self.services.clusters.access(policy.cluster.as_ref(), None);
        access.map_or_else(|| self.services.home.clone(), |access| access.client)
    }

    pub(super) async fn active_tool(&self, tool: Tool, policy: &config::Repository) -> Option<ActiveTool> {
        observe::active_tool(&self.tool_client(policy), tool).await
    }

    /// Refuses a request that would be stored now, and carried out whenever the old tool stops.
    pub async fn check_request(&self, policy: &config::Repository, request: &Request) -> Result<(), Error> {
        let writes =
            matches!(request, Request::Approve { .. } | Request::Rollback { .. } | Request::Uninstall { .. });
        let stored = self.repository.lock().await.record.from;
        let Some(tool) = policy.from.or(stored).filter(|_| writes) else { return Ok(()) };
        self.active_tool(tool, policy).await.map_or(Ok(()), |active| Err(Error::Declined(active.to_string())))
    }

    /// What each stored release has stored as its parent.
    pub(super) fn stored_parents(&self) -> BTreeMap<ReleaseName, ReleaseName> {
        let slots = self.slots.lock();
        let parent = |slot: &Arc<super::worker::Slot>| {
            slot.published.lock().record.as_ref()?.spec.translated.as_ref()?.parent.clone()
        };
        slots.iter().filter_map(|(name, slot)| Some((name.release(), parent(slot)?))).collect()
    }

    /// A release that has left git, or that git was not read for, still needs its cluster.
    pub(super) async fn declare_clusters(&self, policy: &config::Repository, tree: Option<&ReleaseTree>) {
        let mut kubeconfigs = tree.map(|tree| tree.kubeconfigs.clone()).unwrap_or_default();
        let records: Vec<_> =
            self.slots.lock().values().filter_map(|slot| slot.published.lock().record.clone()).collect();
        for place in records.iter().filter_map(|record| record.spec.translated.as_ref()?.kubeconfig.as_ref())
        {
            let name = place.cluster_name(&self.name);
            if !kubeconfigs.contains_key(&name)
                && let Some(text) = self.read_kubeconfig(policy, place).await
            {
                kubeconfigs.insert(name, text);
            }
        }
        self.services.clusters.declare(&self.name, kubeconfigs);
    }

    async fn read_kubeconfig(&self, policy: &config::Repository, place: &SecretKey) -> Option<Hidden> {
        let (client, secrets) = (self.tool_client(policy), crate::cluster::kinds::secrets());
        let client = client.impersonating(policy.service_account.as_ref());
        let secret = client.get(&secrets, &secrets.id(&place.namespace, &place.name)).await.ok()??;
        place.kubeconfig_in(&DataKind::Secret.entries(&secret.0)).map(Hidden::new)
    }

    /// For the daemon. Asks for another round once the old tool has stopped or started, or once the tree is no
    /// longer that of this round: a setting or a source has changed, or what was missing has come.
    pub async fn follow_tree(self: Arc<Self>, round: Arc<Round>) {
        let Some(tool) = round.inputs.policy.from else { return };
        let follow_tool = async {
            self.tool_change(tool, &round).await;
            // The next round may take long to begin, or fail to, and the writes must stop now.
            if round.inputs.active_tool.is_none() {
                round.superseded.cancel();
            }
            round.wants_another.cancel();
        };
        let follow_tree = async {
            self.tree_change(tool, &round).await;
            round.wants_another.cancel();
        };
        round.superseded.run_until_cancelled(futures::future::join(follow_tool, follow_tree)).await;
    }

    async fn tool_change(&self, tool: Tool, round: &Round) {
        let (policy, changed) = (&round.inputs.policy, Notify::new());
        let compare = async {
            let mut active = round.inputs.active_tool.clone();
            while active.is_some() == round.inputs.active_tool.is_some() {
                let is_stopping =
                    matches!(&active, Some(ActiveTool::Controllers { running, .. }) if running.is_empty());
                let is_unreadable = matches!(active, Some(ActiveTool::Unreadable { .. }));
                tokio::select! {
                    () = changed.notified() => {}
                    () = sleep(WHILE_STOPPING), if is_stopping => {}
                    () = sleep(WHILE_STOPPING * 5), if is_unreadable => {}
                }
                active = self.active_tool(tool, policy).await;
            }
        };
        let client = self.tool_client(policy);
        tokio::select! {
            () = compare => {}
            () = observe::watch_tool(&client, tool, || changed.notify_one()) => {}
        }
    }

    async fn tree_change(&self, tool: Tool, round: &Round) {
        let (Some(snapshot), Some(own)) = (&round.snapshot, &round.tree) else {
            return std::future::pending().await;
        };
        let (policy, mut latest, mut backoff) = (&round.inputs.policy, own.clone(), Backoff::default());
        let client = self.tool_client(policy).impersonating(policy.service_account.as_ref());
        loop {
            let watch = ValuesWatch::start(&client, latest.watched.clone());
            let lists =
                latest.watched_lists.iter().map(|listed| Box::pin(listed.clone().change(client.clone())));
            let lists = (!latest.watched_lists.is_empty()).then(|| futures::future::select_all(lists));
            let mut cluster_changes = self.services.clusters.secret_changes();
            let retry = latest.may_grow.then(|| backoff.next());
            let due = retry
                .into_iter()
                .chain(latest.interval)
                .min()
                .and_then(|pause| Instant::now().checked_add(pause));
            tokio::select! {
                Some(()) = OptionFuture::from(watch.as_ref().map(|watch| watch.changed.cancelled())) => {}
                Some(()) = OptionFuture::from(due.map(tokio::time::sleep_until)) => {}
                Some(_) = OptionFuture::from(lists) => {}
                Ok(()) = cluster_changes.changed(), if tool == Tool::ArgoCd => {}
                else => return std::future::pending().await,
            }
            match self.resolve_tree(tool, policy, snapshot, &round.inputs.flags, Occasion::Check).await {
                Ok(tree) if tree.equals(own) => latest = Arc::new(tree),
                _ => return,
            }
        }
    }
}
