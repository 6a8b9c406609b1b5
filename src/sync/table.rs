//! What is known of our objects of one kind, and who is told when that changes.

use std::{collections::HashMap, ops::ControlFlow, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    cluster::Change,
    config::ReleaseId,
    health::{self, Verdict},
    manifest::{Fingerprint, GroupKind, Live, ObjectId},
    release::Health,
};

/// A release's bell rings when one of its objects changes in a way that matters.
pub(super) type Bells = Mutex<HashMap<ReleaseId, watch::Sender<()>>>;

#[derive(Clone, PartialEq)]
pub(super) struct Seen {
    pub fingerprint: Fingerprint,
    verdict: Verdict,
    /// JSON, kept only for kinds that a CEL check reads.
    body: Option<Arc<str>>,
    /// A Job that failed and was then removed. Forgetting it would pass for success.
    pub gone: bool,
    release: Option<Arc<ReleaseId>>,
    version: u64,
}

pub(super) struct Table {
    kind: GroupKind,
    keeps_bodies: bool,
    bells: Arc<Bells>,
    rows: Mutex<Rows>,
}

#[derive(Default)]
struct Rows {
    objects: HashMap<ObjectId, Seen>,
    /// How far the list and its watch have come.
    version: u64,
}

impl Seen {
    pub fn belongs_to(&self, release: &ReleaseId) -> bool {
        self.release.as_deref() == Some(release)
    }

    /// By the release's own check for the kind, if it has one.
    pub fn verdict(self, kind: &GroupKind, health: &Health) -> Verdict {
        let body = self.body.and_then(|body| serde_json::from_str(&body).ok());
        health
            .check_for(kind)
            .zip(body)
            .map_or(self.verdict, |(check, body)| health::check(check, &Live(body)))
    }
}

impl Table {
    pub fn new(kind: GroupKind, keeps_bodies: bool, bells: Arc<Bells>) -> Arc<Self> {
        Arc::new(Self { kind, keeps_bodies, bells, rows: Mutex::default() })
    }

    /// With its first list, which is news to nobody.
    pub fn fill(&self, listed: Vec<(ObjectId, Seen)>, version: &str) {
        *self.rows.lock() = Rows { objects: listed.into_iter().collect(), version: number(version) };
    }

    pub fn get(&self, id: &ObjectId) -> Option<Seen> {
        self.rows.lock().objects.get(id).cloned()
    }

    /// Takes in a single read. That it is gone counts only where no list or watch will say so.
    pub fn note(&self, id: &ObjectId, live: Option<&Live>, is_listed: bool) {
        let row = live.map(|live| self.reduce(live)).filter(|(_, seen)| seen.release.is_some());
        let mut rows = self.rows.lock();
        match row {
            Some((id, seen)) if seen.version == 0 || seen.version > rows.version => {
                drop(rows.objects.insert(id, seen))
            }
            None if !is_listed => drop(rows.objects.remove(id)),
            _ => {}
        }
    }

    pub fn reduce(&self, live: &Live) -> (ObjectId, Seen) {
        let seen = Seen {
            fingerprint: live.fingerprint(),
            verdict: health::assess(&self.kind, live),
            body: self.keeps_bodies.then(|| live.0.to_string().into()),
            gone: false,
            release: live.owner().map(|owner| Arc::new(owner.release)),
            version: number(live.resource_version()),
        };
        (live.id(&self.kind), seen)
    }

    pub fn take(&self, change: Change<(ObjectId, Seen)>) -> ControlFlow<()> {
        let mut rows = self.rows.lock();
        let (id, seen, exists) = match change {
            Change::Put((id, seen)) => (id, seen, true),
            Change::Gone((id, seen)) => (id, seen, false),
            Change::Listed(listed, version) => {
                let mut before = std::mem::take(&mut rows.objects);
                *rows = Rows { objects: listed.into_iter().collect(), version: number(&version) };
                rows.objects.iter().for_each(|(id, seen)| self.tell(before.remove(id).as_ref(), Some(seen)));
                before.values().for_each(|missed| self.tell(Some(missed), None));
                return ControlFlow::Continue(());
            }
            Change::Failed(error) => {
                tracing::debug!(kind = %self.kind, %error, "a watch failed and will be started again");
                return ControlFlow::Continue(());
            }
        };
        rows.version = seen.version;
        if rows.objects.get(&id).is_none_or(|noted| noted.version <= seen.version) {
            let failed_job = self.kind.is_job() && matches!(seen.verdict, Verdict::Failed(_));
            let after = (exists || failed_job).then_some(Seen { gone: !exists, ..seen });
            self.tell(rows.objects.remove(&id).as_ref(), after.as_ref());
            rows.objects.extend(after.map(|after| (id, after)));
        }
        ControlFlow::Continue(())
    }

    fn tell(&self, before: Option<&Seen>, after: Option<&Seen>) {
        let gist = |seen: &Seen| Seen { version: 0, ..seen.clone() };
        if before.map(gist) != after.map(gist) {
            [before, after].into_iter().flatten().for_each(|seen| ring(&self.bells, seen.release.as_deref()));
        }
    }
}

pub(super) fn ring(bells: &Bells, release: Option<&ReleaseId>) {
    if let Some(bell) = release.and_then(|release| bells.lock().get(release).cloned()) {
        bell.send_replace(());
    }
}

/// Versions of one kind are ordered numbers. An aggregated server's may not be, and count as zero.
fn number(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(0)
}
