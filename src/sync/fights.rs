//! Backing off when another manager keeps undoing a repair.

use std::{collections::HashMap, time::Duration};

use chrono::{DateTime, Utc};

use crate::plan::ObjectRef;

/// Repairs of one object in quick succession that are taken as accidents.
const TOLERATED: u32 = 4;
const TRUCE: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Fights(HashMap<ObjectRef, Conflict>);

struct Conflict {
    repairs: u32,
    next: DateTime<Utc>,
}

impl Fights {
    pub fn repaired(&mut self, object_ref: &ObjectRef, now: DateTime<Utc>) {
        self.0.retain(|_, fight| now < fight.next + TRUCE);
        let fight = self.0.entry(object_ref.clone()).or_insert(Conflict { repairs: 0, next: now });
        fight.repairs += 1;
        let pause = |doublings: u32| LONGEST_PAUSE.min(FIRST_PAUSE * 2u32.pow(doublings.min(10)));
        fight.next = now + fight.repairs.checked_sub(TOLERATED + 1).map_or(Duration::ZERO, pause);
    }

    pub fn paused_until(&self, object_ref: &ObjectRef, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.0.get(object_ref).map(|fight| fight.next).filter(|next| *next > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::ObjectId;

    #[test]
    fn pauses_double_while_the_fight_lasts_and_a_truce_ends_it() {
        let object_ref = ObjectRef { cluster: None, id: ObjectId::of_namespace("shop") };
        let (mut fights, mut now, mut pauses) = (Fights::default(), DateTime::UNIX_EPOCH, Vec::new());
        for _ in 0..7 {
            fights.repaired(&object_ref, now);
            let next = fights.paused_until(&object_ref, now).unwrap_or(now);
            pauses.push((next - now).num_seconds());
            now = next;
        }
        assert_eq!(pauses, [0, 0, 0, 0, 10, 20, 40]);
        fights.repaired(&object_ref, now + TRUCE);
        assert_eq!(fights.paused_until(&object_ref, now + TRUCE), None);
    }
}
