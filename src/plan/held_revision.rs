//! A whole revision that waits for a person. This is a stored format.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Revision;

/// Where `approval: manual` is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ApprovalScope {
    /// It is asked for at once, of all the release's units.
    Release,
    /// It is asked for once the earlier stages are done.
    Stage,
}

pub type ApprovalScopes = BTreeSet<ApprovalScope>;

/// Its objects are stored, so that what is deployed is what was shown, a chart's random values included.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldRevision {
    pub revision: Revision,
    pub has_chart: bool,
    /// Which approval is asked for, or was given last.
    pub scope: ApprovalScope,
    pub is_approved: bool,
}
