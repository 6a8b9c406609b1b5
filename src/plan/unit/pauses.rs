//! Time that a rollout spends paused, as at a canary's manual step, does not count towards its timeout.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use crate::plan::{DesiredObject, ObjectRef};

#[derive(Default)]
pub(super) struct Pauses {
    objects: BTreeSet<ObjectRef>,
    /// When last judged, the rollout waited for nothing else.
    is_standing_still: bool,
    /// When the timeout last began anew.
    pub resumed: Option<DateTime<Utc>>,
}

impl Pauses {
    /// Takes in which of the `judged` objects are `paused`, and how many `others` are not ready. Tells whether the
    /// timeout begins anew: an object has resumed, or one has stopped being ready while the rest stood still.
    pub fn note(
        &mut self,
        judged: &[DesiredObject],
        paused: BTreeSet<ObjectRef>,
        others: usize,
        now: DateTime<Utc>,
    ) -> bool {
        let mut restarts = self.is_standing_still && others > 0;
        for desired in judged.iter().filter(|desired| !paused.contains(&desired.object_ref)) {
            restarts |= self.objects.remove(&desired.object_ref);
        }
        // An earlier wave is judged without the paused objects of a later one.
        self.is_standing_still = others == 0 && (!paused.is_empty() || (self.is_standing_still && !restarts));
        self.objects.extend(paused);
        if restarts {
            self.resumed = Some(now);
        }
        restarts
    }

    /// The hook is about to be awaited. If it was paused, it gets its whole time again.
    pub fn resume_hook(&mut self, hook: &DesiredObject, now: DateTime<Utc>) {
        if self.objects.remove(&hook.object_ref) {
            self.resumed = Some(now);
        }
    }
}
