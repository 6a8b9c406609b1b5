//! The health of a deployed object, as `status RELEASE` and the dashboard show it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{health::Verdict, plan::ObjectRef};

/// One object of a release's inventory.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectHealth {
    pub object_ref: ObjectRef,
    pub api_version: Arc<str>,
    /// `None` if the object is missing.
    pub verdict: Option<Verdict>,
    pub hook: bool,
    /// It has left git, and has not been pruned yet.
    pub stale: bool,
}
