//! What is known of our objects of one kind, and who is notified when that changes.

use std::{collections::HashMap, ops::ControlFlow, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    cluster::Change,
    config::ReleaseId,
    health::{self, Verdict},
    manifest::{GroupKind, Live, ObjectId},
    plan::ObservedObject,
};

/// For each release, a channel that ticks when one of its objects changes in a way that matters.
pub(super) type Notifiers = Mutex<HashMap<ReleaseId, watch::Sender<()>>>;

#[derive(Clone)]
pub(super) struct Row {
    object: ObservedObject,
    version: u64,
}

pub(super) struct Table {
    kind: GroupKind,
    keeps_bodies: bool,
    notifiers: Arc<Notifiers>,
    rows: Mutex<Rows>,
}

#[derive(Default)]
struct Rows {
    objects: HashMap<ObjectId, Row>,
    /// How far the list and its watch have come.
    version: u64,
}

impl Table {
    pub fn new(kind: GroupKind, keeps_bodies: bool, notifiers: Arc<Notifiers>) -> Arc<Self> {
        Arc::new(Self { kind, keeps_bodies, notifiers, rows: Mutex::default() })
    }

    /// With its first list, of which nobody is notified.
    pub fn fill(&self, listed: Vec<(ObjectId, Row)>, version: &str) {
        *self.rows.lock() = Rows { objects: listed.into_iter().collect(), version: number(version) };
    }

    pub fn get(&self, id: &ObjectId) -> Option<ObservedObject> {
        self.rows.lock().objects.get(id).map(|row| row.object.clone())
    }

    /// Takes in a single read. That it is gone counts only where no list or watch will say so.
    pub fn note(&self, id: &ObjectId, live: Option<&Live>, is_listed: bool) {
        let row = live.map(|live| self.reduce(live)).filter(|(_, row)| row.object.release.is_some());
        let mut rows = self.rows.lock();
        match row {
            Some((id, row)) if row.version == 0 || row.version > rows.version => {
                drop(rows.objects.insert(id, row))
            }
            None if !is_listed => drop(rows.objects.remove(id)),
            _ => {}
        }
    }

    pub fn reduce(&self, live: &Live) -> (ObjectId, Row) {
        let object = ObservedObject {
            fingerprint: live.fingerprint(),
            verdict: health::assess(&self.kind, live),
            body: self.keeps_bodies.then(|| live.0.to_string().into()),
            gone: false,
            release: live.owner().map(|owner| Arc::new(owner.release)),
        };
        let row = Row { object, version: number(live.resource_version()) };
        (live.id(&self.kind), row)
    }

    pub fn take(&self, change: Change<(ObjectId, Row)>) -> ControlFlow<()> {
        let mut rows = self.rows.lock();
        let (id, row, exists) = match change {
            Change::Put((id, row)) => (id, row, true),
            Change::Gone((id, row)) => (id, row, false),
            Change::Listed(listed, version) => {
                let mut before = std::mem::take(&mut rows.objects);
                *rows = Rows { objects: listed.into_iter().collect(), version: number(&version) };
                rows.objects
                    .iter()
                    .for_each(|(id, row)| self.notify_of(before.remove(id).as_ref(), Some(row)));
                before.values().for_each(|missed| self.notify_of(Some(missed), None));
                return ControlFlow::Continue(());
            }
            Change::Failed(error) => {
                tracing::debug!(kind = %self.kind, %error, "a watch failed and will be started again");
                return ControlFlow::Continue(());
            }
        };
        rows.version = row.version;
        if rows.objects.get(&id).is_none_or(|noted| noted.version <= row.version) {
            let failed_job = self.kind.is_job() && matches!(row.object.verdict, Verdict::Failed(_));
            let after = (exists || failed_job)
                .then_some(Row { object: ObservedObject { gone: !exists, ..row.object }, ..row });
            self.notify_of(rows.objects.remove(&id).as_ref(), after.as_ref());
            rows.objects.extend(after.map(|after| (id, after)));
        }
        ControlFlow::Continue(())
    }

    fn notify_of(&self, before: Option<&Row>, after: Option<&Row>) {
        if before.map(|row| &row.object) != after.map(|row| &row.object) {
            [before, after]
                .into_iter()
                .flatten()
                .for_each(|row| notify(&self.notifiers, row.object.release.as_deref()));
        }
    }
}

pub(super) fn notify(notifiers: &Notifiers, release: Option<&ReleaseId>) {
    if let Some(notifier) = release.and_then(|release| notifiers.lock().get(release).cloned()) {
        notifier.send_replace(());
    }
}

/// Versions of one kind are ordered numbers. An aggregated server's may not be, and count as zero.
fn number(resource_version: &str) -> u64 {
    resource_version.parse().unwrap_or(0)
}
