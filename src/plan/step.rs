//! One thing that a pass does to one object, as people and scripts see it.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{FieldChange, HoldReason, ObjectRef, Shown, Unverified};
use crate::{
    config::UnitName,
    manifest::{HookPhase, Origin},
};

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub object_ref: ObjectRef,
    pub api_version: Arc<str>,
    pub origin: Option<Origin>,
    pub cause: Cause,
    /// The object before and after, with secret values masked. `None` where there is no object.
    pub before: Option<Shown>,
    pub after: Option<Shown>,
    /// The Pod template changes, so the workload's Pods will be replaced.
    pub restarts: bool,
    /// The server could not check this step yet.
    pub unverified: Option<Unverified>,
    /// Fields that were changed in the cluster, and by whom, which this step reverts.
    pub drifted: Vec<FieldChange>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create,
    Update,
    Adopt,
    Move {
        from: UnitName,
    },
    Replace,
    Delete,
    /// It stays in the cluster, unlabelled.
    Keep,
    Hold(HoldReason),
    Hook(HookPhase),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    /// What is wanted has changed.
    Commit,
    /// What is wanted is as it was, and the cluster has moved away from it.
    Drift,
}

impl Step {
    pub fn new(action: Action, object_ref: ObjectRef, api_version: Arc<str>) -> Self {
        Self {
            action,
            object_ref,
            api_version,
            origin: None,
            cause: Cause::Commit,
            before: None,
            after: None,
            restarts: false,
            unverified: None,
            drifted: Vec::new(),
        }
    }
}

impl Action {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Adopt => "adopt",
            Self::Move { .. } => "move",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Keep => "keep",
            Self::Hold(_) => "hold",
            Self::Hook(_) => "hook",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", self.action.name(), self.object_ref)?;
        match &self.action {
            Action::Move { from } => write!(f, " (from {from})"),
            Action::Hold(reason) => write!(f, ": {reason}"),
            Action::Hook(phase) => write!(f, " ({phase})"),
            Action::Create if self.cause == Cause::Drift => f.write_str(" (drift: it was deleted)"),
            _ if self.drifted.is_empty() => Ok(()),
            _ => write!(f, " (drift: {})", super::hold::some_of(&self.drifted)),
        }
    }
}
