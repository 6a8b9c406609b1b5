//! Backing off when another field manager keeps undoing a repair.

use std::{collections::HashMap, time::Duration};

use chrono::{DateTime, Utc};

use super::ObjectRef;
use crate::config::Backoff;

/// Repairs of one object in quick succession that are taken as accidents.
const TOLERATED: u32 = 4;
/// An object that needs no repair for this long starts afresh.
const QUIET: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct RepairBackoff(HashMap<ObjectRef, Repairs>);

struct Repairs {
    count: u32,
    pauses: Backoff,
    next: DateTime<Utc>,
}

impl RepairBackoff {
    pub fn repaired(&mut self, object_ref: &ObjectRef, now: DateTime<Utc>) {
        self.0.retain(|_, repairs| now < repairs.next + QUIET);
        let first = || Repairs { count: 0, pauses: Backoff::exact(FIRST_PAUSE, LONGEST_PAUSE), next: now };
        let repairs = self.0.entry(object_ref.clone()).or_insert_with(first);
        repairs.count += 1;
        repairs.next = if repairs.count > TOLERATED { now + repairs.pauses.next() } else { now };
    }

    pub fn paused_until(&self, object_ref: &ObjectRef, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.0.get(object_ref).map(|repairs| repairs.next).filter(|next| *next > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::ObjectId;

    #[test]
    fn pauses_double_while_repairs_are_undone_and_start_afresh_after_a_quiet_minute() {
        let object_ref = ObjectRef { cluster: None, id: ObjectId::of_namespace("shop") };
        let (mut backoff, mut now, mut pauses) = (RepairBackoff::default(), DateTime::UNIX_EPOCH, Vec::new());
        for _ in 0..7 {
            backoff.repaired(&object_ref, now);
            let next = backoff.paused_until(&object_ref, now).unwrap_or(now);
            pauses.push((next - now).num_seconds());
            now = next;
        }
        assert_eq!(pauses, [0, 0, 0, 0, 10, 20, 40]);

        backoff.repaired(&object_ref, now + QUIET);
        assert_eq!(backoff.paused_until(&object_ref, now + QUIET), None);
    }
}
