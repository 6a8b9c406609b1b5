//! What happened in a history, for a failure's message and for tests of order.

use std::fmt;

use crate::{config::UnitName, plan::ObjectRef};

pub struct Event {
    pub what: What,
    pub release: Option<UnitName>,
    pub object_ref: Option<ObjectRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum What {
    // Commits.
    ManifestSet,
    ManifestRemoved,
    ClusterChanged,
    ReleaseRemoved,

    // What people and other tools do.
    EditedByHand,
    DeletedByHand,
    RecreatedByHand,
    CreatedByHand,
    MarkedToKeep,
    TakenByOtherRepository,
    Approved,
    ApprovedToKeep,

    // Faults.
    Crashed,
    GitUnreadable,
    ReleaseFileBroken,
    RenderFailed,
    ClusterUnreachable,
    ReadFailed,
    WriteFailed,
    WriteResponseLost,
    DeleteConflicted,

    // What moorline does.
    CommandRound,
    DaemonRound,
    Rendered,
    Saved,
    StateRemoved,
    Created,
    Updated,
    Adopted,
    Moved,
    BecameReady,
    Deleted,
    DeletedWithApproval,
    DeletedWithNamespace,
    Kept,
    HookSucceeded,
    HookFailed,
    HookDeleted,

    // How a round ends.
    HeldVolume,
    HeldNamespace,
    HeldInUse,
    HeldEmptyRender,
    HeldMassDelete,
    Converged,
}

impl What {
    /// All but those of hooks, which only the tests of a rollout have.
    pub(super) const IN_HISTORIES: &[Self] = {
        use What::*;
        &[
            ManifestSet,
            ManifestRemoved,
            ClusterChanged,
            ReleaseRemoved,
            EditedByHand,
            DeletedByHand,
            RecreatedByHand,
            CreatedByHand,
            MarkedToKeep,
            TakenByOtherRepository,
            Approved,
            ApprovedToKeep,
            Crashed,
            GitUnreadable,
            ReleaseFileBroken,
            RenderFailed,
            ClusterUnreachable,
            ReadFailed,
            WriteFailed,
            WriteResponseLost,
            DeleteConflicted,
            CommandRound,
            DaemonRound,
            Rendered,
            Saved,
            StateRemoved,
            Created,
            Updated,
            Adopted,
            Moved,
            BecameReady,
            Deleted,
            DeletedWithApproval,
            DeletedWithNamespace,
            Kept,
            HeldVolume,
            HeldNamespace,
            HeldInUse,
            HeldEmptyRender,
            HeldMassDelete,
            Converged,
        ]
    };

    /// Whether moorline wrote to an object in a cluster.
    pub fn writes_object(self) -> bool {
        use What::*;
        matches!(
            self,
            Created
                | Updated
                | Adopted
                | Moved
                | Deleted
                | DeletedWithApproval
                | Kept
                | HookSucceeded
                | HookFailed
                | HookDeleted
        )
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(release) = &self.release {
            write!(f, "{release}: ")?;
        }
        write!(f, "{:?}", self.what)?;
        self.object_ref.iter().try_for_each(|object_ref| write!(f, " {object_ref}"))
    }
}
