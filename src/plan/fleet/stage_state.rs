//! How far a unit has come with what git says now.

use chrono::{DateTime, Utc};

/// It is worked out anew in each round, from the unit's record and from its cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum StageState {
    #[default]
    Undecided,
    /// It has a new revision, which starts when its turn comes.
    Queued,
    /// Something else keeps it from being Ready, such as a suspension, a window or an approval.
    Blocked,
    Updating,
    Soaking {
        until: DateTime<Utc>,
    },
    /// It has been Ready for its stage's soak, or it is skipped.
    Done,
    Unreachable,
    /// Its new revision does not render, or the server rejects it.
    Invalid,
    /// It was Ready, and is not any more.
    Degraded,
    /// The rollout has failed, or was rolled back.
    Failed,
}

impl StageState {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Invalid | Self::Degraded | Self::Failed)
    }
}
