//! What the planner may look up about a cluster without a request.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    config::ReleaseId,
    health::{self, Checks, Verdict},
    manifest::{Fingerprint, GroupKind, Live, ObjectId},
};

/// The last that a list, a watch or a write has shown of a release's objects.
pub trait ObjectCache {
    fn get(&self, id: &ObjectId) -> Option<ObservedObject>;

    /// Whether its changes can be watched, so that its absence here means that it is gone.
    fn is_watchable(&self, id: &ObjectId) -> bool;
}

#[derive(Clone, PartialEq)]
pub struct ObservedObject {
    pub fingerprint: Fingerprint,
    /// By the built-in rules.
    pub verdict: Verdict,
    /// JSON, kept only for kinds that a CEL check reads.
    pub body: Option<Arc<str>>,
    /// A Job that failed and was then removed. Forgetting it would pass for success.
    pub gone: bool,
    /// The release that its labels name.
    pub release: Option<Arc<ReleaseId>>,
}

impl ObservedObject {
    /// By a user's check for the kind, if there is one.
    pub fn health(self, kind: &GroupKind, checks: Checks) -> Verdict {
        let body = self.body.and_then(|body| serde_json::from_str(&body).ok());
        match checks.find(kind).zip(body) {
            Some((check, body)) => health::assess_with(Some(check), kind, &Live(body)),
            None => self.verdict,
        }
    }
}

/// A cluster's API discovery.
pub trait ServedKinds: Send + Sync {
    fn serves(&self, kind: &GroupKind, api_version: &Arc<str>) -> bool;

    /// `None` if no version of the kind is served.
    fn describe(&self, kind: &GroupKind) -> Option<ServedKind>;

    fn kubernetes_version(&self) -> &str;

    /// Each `GROUP/VERSION` and `GROUP/VERSION/KIND`.
    fn apis(&self) -> BTreeSet<String>;
}

#[derive(Clone, Copy)]
pub struct ServedKind {
    pub namespaced: bool,
    pub has_status: bool,
}
