//! Why a release failed or waits, as data and in words.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Drift, ObjectRef, Pin, Rejection, StageWait, StaleWait, Suspension, some_of};
use crate::{
    config::{ReleaseId, Username},
    manifest::Origin,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub part: Part,
    pub message: String,
    /// The objects that failed in this same way.
    pub objects: Vec<(ObjectRef, Option<Origin>)>,
    /// Trying again soon may help.
    pub transient: bool,
}

/// The part of a pass that failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Part {
    Source,
    Render,
    Cluster,
    DryRun,
    Apply,
    Prune,
    State,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Gate {
    Suspended {
        reason: Option<String>,
        by: Option<Username>,
    },
    SuspendedInGit,
    /// Its manifest said `suspend: true` when it left git.
    LeftSuspended,
    Pinned {
        revision: u32,
        after_failure: Option<String>,
        by: Option<Username>,
    },
    /// It is pinned, and not all of that revision has been applied again yet.
    RollingBack {
        revision: u32,
    },
    /// New inputs are taking long to get as far as a plan.
    Preparing {
        activity: Activity,
        commit: Option<String>,
        since: DateTime<Utc>,
    },
    Window {
        opens: Option<DateTime<Utc>>,
    },
    Dependency {
        on: String,
        why: String,
    },
    /// Its turn in its fleet's rollout has not come.
    Stage(StageWait),
    Approval {
        release: ReleaseId,
    },
    /// A person has let the revision go, but it can start only in a pass that has git.
    Approved,
    /// The tool that the repository was written for is active. A takeover would change this many objects.
    Shadowing {
        tool: crate::config::Tool,
        differing: usize,
    },
    /// The cluster does not meet `requires`.
    Unfit(String),
    /// It cannot be uninstalled while these need it.
    InUse(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Rendering,
    AskingCluster,
}

/// Something that has not happened yet, and is no error.
#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    /// A step, in words, that is not taken while the old tool is active.
    Takeover(String),
    Stale {
        object_refs: Vec<ObjectRef>,
        why: StaleWait,
    },
    /// A chart's revision writes nothing while the adoption of this object is held.
    HeldAdoption(ObjectRef),
    /// Stale objects go once the release is healthy.
    PruneAfterHealthy(usize),
    Terminating {
        object_ref: ObjectRef,
        finalizers: Vec<String>,
    },
    /// Another manager keeps undoing the repair.
    Conflict {
        drift: Drift,
        retry: DateTime<Utc>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unhealthy {
    #[serde(flatten)]
    pub object_ref: ObjectRef,
    pub message: String,
    /// The file that declares it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

impl Failure {
    pub fn permanent(part: Part, message: impl fmt::Display) -> Self {
        Self { part, message: message.to_string(), objects: Vec::new(), transient: false }
    }

    pub fn transient(part: Part, message: impl fmt::Display) -> Self {
        Self { transient: true, ..Self::permanent(part, message) }
    }

    /// For a failure that is as transient as its cause.
    pub fn transient_if(self, is_transient: bool) -> Self {
        Self { transient: is_transient, ..self }
    }

    pub fn at(mut self, object_ref: &ObjectRef, origin: Option<&Origin>) -> Self {
        self.objects.push((object_ref.clone(), origin.cloned()));
        self
    }
}

impl From<Rejection> for Failure {
    fn from(rejection: Rejection) -> Self {
        Self::permanent(Part::DryRun, rejection.message)
            .transient_if(rejection.transient)
            .at(&rejection.object_ref, Some(&rejection.origin))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let located = |(object_ref, origin): &(ObjectRef, Option<Origin>)| match origin {
            Some(origin) => format!("{origin}: {object_ref}"),
            None => object_ref.to_string(),
        };
        let objects: Vec<_> = self.objects.iter().map(located).collect();
        match objects.as_slice() {
            [] => f.write_str(&self.message),
            [only] => write!(f, "{only}: {}", self.message),
            [first, rest @ ..] => write!(f, "{first}: {} (likewise {})", self.message, some_of(rest)),
        }
    }
}

/// ` by NAME`, or nothing.
pub fn by_whom(by: Option<&Username>) -> String {
    by.map(|by| format!(" by {by}")).unwrap_or_default()
}

impl Gate {
    pub fn suspended(suspension: &Suspension) -> Self {
        Self::Suspended { reason: suspension.reason.clone(), by: suspension.by.clone() }
    }

    pub fn pinned(pin: &Pin) -> Self {
        Self::Pinned { revision: pin.revision, after_failure: pin.after_failure.clone(), by: pin.by.clone() }
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Suspended { reason, by } => {
                let reason = reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
                write!(f, "suspended{}{reason} until `moorline resume`", by_whom(by.as_ref()))
            }
            Self::SuspendedInGit => f.write_str("suspended by `suspend: true` in git"),
            Self::LeftSuspended => f.write_str(
                "it left git with `suspend: true`, so its objects stay; `moorline uninstall` removes them, \
                 or with --keep lets go of them",
            ),
            Self::Pinned { revision, after_failure: None, by } => {
                let by = by_whom(by.as_ref());
                write!(f, "rolled back to revision {revision}{by}, and pinned there until `moorline resume`")
            }
            Self::Pinned { revision, after_failure: Some(why), .. } => {
                write!(
                    f,
                    "rolled back to revision {revision} until the rendered content changes, after: {why}"
                )
            }
            Self::RollingBack { revision } => {
                write!(f, "the rollback to revision {revision} is not finished")
            }
            Self::Preparing { activity, commit, since } => {
                let inputs = match commit {
                    Some(commit) => format!("commit {commit:.7}"),
                    None => "its new inputs".to_owned(),
                };
                let since = since.format("%Y-%m-%d %H:%M:%S UTC");
                match activity {
                    Activity::Rendering => write!(f, "rendering {inputs} since {since}"),
                    Activity::AskingCluster => write!(f, "comparing {inputs} with the cluster since {since}"),
                }
            }
            Self::Window { opens: Some(time) } => {
                let time = time.format("%Y-%m-%d %H:%M UTC");
                write!(f, "the deploy window is closed until {time}; `sync --override` passes it")
            }
            Self::Window { opens: None } => {
                f.write_str("the deploy window is closed; `sync --override` passes it")
            }
            Self::Dependency { on, why } => write!(f, "waiting for {on}: {why}"),
            Self::Stage(wait) => wait.fmt(f),
            Self::Approval { release } => {
                write!(f, "the new revision waits for `moorline approve {release}`")
            }
            Self::Approved => f.write_str("the new revision is approved, and the next sync deploys it"),
            Self::Shadowing { tool, differing } => {
                write!(f, "{tool} is active, so moorline writes nothing; a takeover would change ")?;
                match differing {
                    0 => f.write_str("only labels"),
                    1 => f.write_str("1 object"),
                    count => write!(f, "{count} objects"),
                }
            }
            Self::Unfit(why) => write!(f, "skipped: {why}"),
            Self::InUse(users) => write!(
                f,
                "not uninstalled while in use by {}; it goes once they have, or `moorline uninstall --keep` lets go of it now",
                some_of(users)
            ),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Takeover(step) => write!(f, "a takeover would {step}"),
            Self::Stale { object_refs, why } => write!(f, "{}: {why}", some_of(object_refs)),
            Self::HeldAdoption(object_ref) => write!(
                f,
                "the rest of the revision waits with {object_ref}, since a chart's values and hooks belong together; \
                 give the chart the live values, or let it all go ahead with `moorline approve`"
            ),
            Self::PruneAfterHealthy(count) => {
                write!(f, "stale objects ({count}) stay until the release is healthy")
            }
            Self::Terminating { object_ref, finalizers } if finalizers.is_empty() => {
                write!(f, "{object_ref} is still terminating")
            }
            Self::Terminating { object_ref, finalizers } => {
                write!(f, "{object_ref} is terminating, and waits for the finalizer {}", some_of(finalizers))
            }
            Self::Conflict { drift, retry } => write!(
                f,
                "{drift}, again after each repair; backing off until {}. Take the field out of git, or list it under drift.ignore",
                retry.format("%H:%M:%S UTC")
            ),
        }
    }
}

impl fmt::Display for Unhealthy {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.object_ref, self.message)
    }
}
