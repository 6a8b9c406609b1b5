//! What a user may do with a release. The cluster that holds the state decides, and a review that fails means no.

mod scope;

use std::{collections::BTreeSet, fmt, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use serde::Serialize;

pub use self::scope::Scope;
use super::{
    error::{ApiError, within},
    expiring::Expiring,
};
use crate::{
    cluster::{AccessQuery, User},
    config::{ClusterName, Namespace, ReleaseId},
    manifest::{Digest, Hasher},
    observe::cluster_uid,
    status::release_resource,
    sync::Services,
};

pub const REVIEW_DEADLINE: Duration = Duration::from_secs(8);
/// How long a right that was taken away may still let someone read.
pub const REVIEW_LIFETIME: Duration = Duration::from_secs(10);
/// A list takes up to three refusals for each release that the user cannot see. Keeping those this long for
/// each release holds an open page to about 30 reviews a second, however many releases there are.
const REFUSAL_LIFETIME_PER_UNIT: Duration = Duration::from_millis(100);
const LONGEST_REFUSAL_LIFETIME: Duration = Duration::from_secs(120);
const CLUSTER_UID_LIFETIME: Duration = Duration::from_secs(60);
const CLUSTER_UID_DEADLINE: Duration = Duration::from_secs(3);
const CONCURRENCY: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Get,
    Approve,
    /// Also for `resume`.
    Suspend,
    Rollback,
    Refresh,
    Uninstall,
    Logs,
}

impl Verb {
    pub const ALL: [Self; 7] =
        [Self::Get, Self::Approve, Self::Suspend, Self::Rollback, Self::Refresh, Self::Uninstall, Self::Logs];
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    /// An answer of the last few seconds will do.
    Recent,
    /// For actions and logs.
    Now,
}

pub struct Rights {
    services: Arc<Services>,
    answers: Expiring<bool>,
    cluster_uids: Expiring<Option<String>>,
}

/// The reviews of one verb for one user.
pub struct Review<'a> {
    rights: &'a Rights,
    user: &'a User,
    verb: Verb,
    freshness: Freshness,
    user_and_verb: Digest,
    refusal_lifetime: Duration,
}

impl Rights {
    pub fn new(services: Arc<Services>) -> Self {
        Self { services, answers: Expiring::default(), cluster_uids: Expiring::default() }
    }

    pub fn review<'a>(&'a self, user: &'a User, verb: Verb, freshness: Freshness) -> Review<'a> {
        let user_and_verb = Hasher::default().add_json(&(user, verb)).finish();
        Review { rights: self, user, verb, freshness, user_and_verb, refusal_lifetime: REVIEW_LIFETIME }
    }

    /// The config may give the cluster that holds the state a name, as a fleet must. In doubt it is another.
    async fn holds_state(&self, cluster: Option<&ClusterName>) -> bool {
        if cluster.is_none() {
            return true;
        }
        let (own, other) = tokio::join!(self.uid_of(None), self.uid_of(cluster));
        own.is_some() && own == other
    }

    async fn uid_of(&self, cluster: Option<&ClusterName>) -> Option<String> {
        let access = self.services.clusters.access(cluster, None)?;
        let key = Hasher::default().add_json(&cluster).finish();
        if let Some(uid) = self.cluster_uids.get(key) {
            return uid;
        }
        let read = tokio::time::timeout(CLUSTER_UID_DEADLINE, cluster_uid(&access.client.unfenced())).await;
        let uid = read.ok().and_then(Result::ok).flatten();
        let lifetime = if uid.is_some() { CLUSTER_UID_LIFETIME } else { REVIEW_LIFETIME };
        self.cluster_uids.insert(key, uid.clone(), lifetime);
        uid
    }
}

impl Review<'_> {
    /// Whether the user has the verb on every release, present and future.
    pub async fn allows_all(&self) -> Result<bool, ApiError> {
        self.ask(&self.rights.services.instance, None).await
    }

    /// For a user whom [`Self::allows_all`] refuses: the units on which they have the verb.
    pub async fn allowed(mut self, units: &[Scope]) -> Result<BTreeSet<ReleaseId>, ApiError> {
        let count = u32::try_from(units.len()).unwrap_or(u32::MAX);
        self.refusal_lifetime =
            (REFUSAL_LIFETIME_PER_UNIT * count).clamp(REVIEW_LIFETIME, LONGEST_REFUSAL_LIFETIME);
        // Most rights cover a namespace. Asking about those first saves the reviews by name.
        let namespaces: BTreeSet<_> = units.iter().filter_map(|unit| unit.namespace.as_ref()).collect();
        let whole = passing(namespaces.into_iter().map(|it| (it, self.ask(it, None))).collect()).await?;
        let is_whole = |unit: &Scope| unit.namespace.as_ref().is_some_and(|it| whole.contains(it));
        passing(units.iter().map(|unit| (unit.id.clone(), self.allows_unit(unit, is_whole(unit)))).collect())
            .await
    }

    async fn allows_unit(&self, unit: &Scope, has_its_namespace: bool) -> Result<bool, ApiError> {
        let name = unit.object_name();
        let in_its_namespace = match &unit.namespace {
            Some(namespace) => has_its_namespace || self.ask(namespace, Some(&name)).await?,
            None => false,
        };
        // A namespace of the same name on another cluster may be another team's.
        if in_its_namespace && self.rights.holds_state(unit.cluster.as_ref()).await {
            return Ok(true);
        }
        self.ask(&self.rights.services.instance, Some(&name)).await
    }

    async fn ask(&self, namespace: &Namespace, name: Option<&str>) -> Result<bool, ApiError> {
        let Rights { services, answers, .. } = self.rights;
        let key =
            Hasher::default().add(self.user_and_verb).add(&**namespace).add(name.unwrap_or("")).finish();
        if let Some(answer) = answers.get(key).filter(|_| self.freshness == Freshness::Recent) {
            return Ok(answer);
        }
        let (verb, resource) = (self.verb.to_string(), release_resource());
        let query = AccessQuery { verb: &verb, resource: &resource, namespace, name };
        let review = services.home.review_access(self.user, &query);
        let is_allowed = within(REVIEW_DEADLINE, "have the cluster check your rights", review).await?;
        // Refusals expire at different times, so that no one request has to renew them all.
        let spread = (self.refusal_lifetime - REVIEW_LIFETIME).mul_f32(fastrand::f32() / 2.0);
        let lifetime = if is_allowed { REVIEW_LIFETIME } else { self.refusal_lifetime - spread };
        answers.insert(key, is_allowed, lifetime);
        Ok(is_allowed)
    }
}

/// The items whose check says yes. The first failure ends it.
async fn passing<T: Ord>(
    checks: Vec<(T, impl Future<Output = Result<bool, ApiError>>)>,
) -> Result<BTreeSet<T>, ApiError> {
    let (items, checks): (Vec<_>, Vec<_>) = checks.into_iter().unzip();
    let answers: Vec<bool> = stream::iter(checks).buffered(CONCURRENCY).try_collect().await?;
    Ok(items.into_iter().zip(answers).filter(|(_, is_yes)| *is_yes).map(|(item, _)| item).collect())
}
