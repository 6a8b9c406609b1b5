//! Naming what the tool before moorline deployed and git lacks. Nothing would ever prune it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{concurrently, pass::Pass, services::Access};
use crate::{
    cluster::{self, Address, Query},
    config::ServiceAccount,
    manifest::{KEPT_BY, Live, ObjectId, labels},
    plan::{Claim, Finding, Neighbours, PreviousRelease, Wanted},
};

const MOST_NAMED: usize = 50;

type Deployed = BTreeMap<PreviousRelease, Vec<ObjectId>>;

/// What other tools have deployed, listed once in a round for each cluster and account.
#[derive(Default)]
pub(super) struct OtherTools(Mutex<HashMap<Scope, Arc<OnceCell<Deployed>>>>);

/// An account may be unable to list beyond one namespace.
type Scope = (Option<Address>, Option<(ServiceAccount, String)>);

impl Pass<'_> {
    /// One warning for each release of another tool that these objects are adopted from.
    pub async fn unadopted(
        &self,
        access: &Access,
        claim: &Claim,
        neighbours: &Neighbours,
        findings: &[(Wanted, Finding)],
    ) -> Vec<String> {
        let adopted = findings.iter().filter_map(|(_, finding)| finding.existing.as_ref());
        let previous: BTreeSet<_> = adopted
            .filter(|live| live.owner.is_none())
            .filter_map(|live| live.previous_release.as_ref())
            .collect();
        if previous.is_empty() {
            return Vec::new();
        }
        let namespace = &*claim.target.namespace;
        let scope =
            (access.address.clone(), access.account.clone().map(|account| (account, namespace.to_owned())));
        let listed = self.round.other_tools.0.lock().entry(scope).or_default().clone();
        let deployed = match listed.get_or_try_init(|| list(access, namespace)).await {
            Ok(deployed) => deployed,
            Err(error) => {
                return vec![format!("cannot tell what else the tool before has deployed: {error}")];
            }
        };
        let is_unwanted = |id: &&ObjectId| {
            let place = claim.target.place((*id).clone());
            !claim.wants(&place) && neighbours.wanting(&place).next().is_none()
        };
        let warning = |release: &PreviousRelease| {
            let left: Vec<_> =
                deployed.get(release)?.iter().filter(is_unwanted).map(ToString::to_string).collect();
            let named = left[..left.len().min(MOST_NAMED)].join(", ");
            let more = left.len().checked_sub(MOST_NAMED).filter(|more| *more > 0);
            let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
            (!left.is_empty()).then(|| {
                format!(
                    "{release} also has {named}{more}, which git lacks and moorline will never prune; \
                     add each to git, or delete it by hand"
                )
            })
        };
        previous.into_iter().filter_map(warning).collect()
    }
}

/// By the marks on the objects, which also serve where the tool's own records are gone or elsewhere.
async fn list(access: &Access, namespace: &str) -> Result<Deployed, cluster::Error> {
    let (client, discovery) = (&access.client, access.client.discovery().await?);
    let made_by_controllers =
        ["Event", "Endpoints", "EndpointSlice", "ReplicaSet", "ControllerRevision", "Pod"];
    let kinds = discovery.kinds().filter(|it| it.watchable && !made_by_controllers.contains(&&*it.kind.kind));
    let kinds: Vec<_> = kinds.collect();
    let list = |index: usize| {
        let resource = kinds[index];
        let reduce = move |live: Live| {
            let is_orphan = live.owner_references().is_empty() && live.annotation(KEPT_BY).is_none();
            Some((PreviousRelease::of(&live).filter(|_| is_orphan)?, live.id(&resource.kind)))
        };
        let query = move |within| {
            Query::new(resource, within).labelled(format!("!{}", labels::RELEASE)).metadata_only()
        };
        async move {
            match client.list_reduced(&query(None), reduce).await {
                Err(error) if error.has_code(403) && resource.namespaced => {
                    client.list_reduced(&query(Some(namespace)), reduce).await
                }
                listed => listed,
            }
        }
    };
    let mut deployed = Deployed::new();
    for listed in concurrently(kinds.len(), client.window(), list).await {
        match listed {
            Ok((found, _)) => found
                .into_iter()
                .flatten()
                .for_each(|(release, id)| deployed.entry(release).or_default().push(id)),
            Err(error) if error.refusal().is_some() => {}
            Err(error) => return Err(error),
        }
    }
    Ok(deployed)
}
