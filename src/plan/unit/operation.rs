//! What the planner asks of an executor, and the facts that come back.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, Utc};

use super::Stop;
use crate::{
    config::{ClusterName, ReleaseId, UnitName},
    manifest::{Digest, Fingerprint, Live, ObjectId, Objects, Refusal},
    plan::{
        Candidate, Comparison, Contents, Dependant, DesiredObject, DesiredState, EntryState, Failure,
        Members, Milestone, ObjectRef, PreviousRelease, ReleaseSelector, RenderRequest, Revision,
        ServedKinds, Step, Target, Timing, Write, WriteError,
    },
    release::{Commit, ObjectDependency, UsedBy},
};

/// `None` is the cluster that holds the state.
pub type Cluster = Option<ClusterName>;

pub enum Operation {
    Read(Read),
    Await(Await),
    Change(Change),
}

/// Each names the field of `Facts` that it fills. None changes anything, so any can be dropped midway.
pub enum Read {
    /// Replaces the stored state by what the cluster has. `state_is_loaded`.
    State,
    /// `revision`.
    Revision(Box<Revision>),
    /// `revision`, of another unit of this repository.
    RevisionOf(UnitName, Box<Revision>),
    /// `candidate`.
    Render(Box<RenderRequest>),
    /// `candidate`, of the release as it was declared at an earlier commit.
    RenderAt(Box<(Commit, RenderRequest)>),
    /// `kinds`, as last discovered.
    Kinds(Cluster),
    /// `fresh_kinds`, discovered since the pass began.
    FreshKinds(Cluster),
    /// Makes the object cache cover just these.
    List(Cluster, Arc<[DesiredObject]>),
    /// Makes it cover these too.
    ListMore(Cluster, Vec<DesiredObject>),
    /// `comparisons`, in the same order.
    DryRuns(DesiredState, Vec<DryRunRequest>),
    /// `inventories`, of releases of other repositories. Those that cannot be read are left out.
    Inventories(Vec<ReleaseId>),
    /// `previous`, given what the release wants.
    Previous(DesiredState),
    /// `other_tools`.
    OtherTools(Target),
    /// `cluster_uid`.
    ClusterUid(ClusterName),
    /// `uids`. What is absent or cannot be read is left out.
    Uids(Vec<ObjectRef>),
    /// `stale`, in the same order.
    Stale(Cluster, Vec<StaleRequest>),
    /// `pod_problems`.
    PodProblems(Cluster, Vec<DesiredObject>),
    /// `claims_awaiting_pods`: those of these volume claims, each with its class, that bind only for a Pod.
    ClaimsAwaitingPods(Cluster, Vec<(ObjectRef, String)>),
    /// `dependants`.
    Dependants,
    /// `users`. If there are any, the daemon watches them.
    Users(Cluster, Vec<UsedBy>),
    /// `unready`.
    Dependency(ExternalDependency),
}

/// A wait ends at its time with the facts as they are. A newer commit interrupts it.
pub enum Await {
    /// `members`. With `ReleaseSelector::Named` and no name, it gives them at once.
    Members {
        releases: ReleaseSelector,
        milestone: Milestone,
        until: Option<DateTime<Utc>>,
    },
    /// `has_arrived`.
    Dependency {
        dependency: ExternalDependency,
        until: DateTime<Utc>,
    },
    /// `synced_alongside`, for a release of a repository that the same command syncs.
    SyncedAlongside {
        release: ReleaseId,
        cluster: Cluster,
        until: DateTime<Utc>,
    },
    /// `fetched`: the daemon of this release's repository is asked to fetch.
    Fetch {
        release: ReleaseId,
        cluster: Cluster,
        until: Option<DateTime<Utc>>,
    },
    /// Until any of the unit's objects changes. Those of `objects` that cannot be watched are then read.
    ObjectChange {
        cluster: Cluster,
        objects: Vec<DesiredObject>,
        until: DateTime<Utc>,
    },
    /// `hook_end`. If it is still running, the daemon watches it.
    Hook {
        hook: DesiredObject,
        started: Arc<Live>,
        until: DateTime<Utc>,
    },
    /// `finalizers`. If it is still there, the daemon watches it.
    Deletion {
        object_ref: ObjectRef,
        uid: String,
        finalizers: Vec<String>,
        until: DateTime<Utc>,
    },
    Pause(Duration),
}

pub enum Change {
    /// Writes the head Secret, if anything has changed.
    Save,
    /// Removes buckets that a crash has left.
    Sweep,
    /// `buckets`.
    StoreObjects(Objects),
    RemoveState,
    /// Stores in the repository's record whether it declares releases.
    StoreLayout {
        declared: bool,
    },
    /// `namespace_exists`. Created, not applied, so that whoever makes it at the same moment keeps theirs.
    CreateNamespace(Box<Step>),
    /// `written`, in the same order.
    Apply {
        writes: Arc<[Write]>,
        timing: Timing,
        attempt: Attempt,
    },
    /// `started_hook`.
    StartHook {
        hook: Box<Write>,
        run: String,
        attempt: Attempt,
    },
    /// `is_gone`.
    DeleteHook(ObjectRef),
    /// `removed`, in the same order.
    Remove(Cluster, Vec<RemoveRequest>),
    /// Has the daemon begin another round on the same commit.
    RequestRound,
    /// With the outcome so far.
    PublishProgress,
    /// `status_error`.
    PublishStatus,
    /// `status_error`.
    WithdrawStatus,
    /// For the terminal, the log and the metrics.
    AnnouncePlan {
        steps: usize,
    },
    AnnounceDone(Box<Step>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Attempt {
    First,
    /// A kind that is not served is discovered again.
    Retry,
}

#[derive(Clone)]
pub struct DryRunRequest {
    pub desired: DesiredObject,
    /// How this very manifest stands in an inventory, if it has been applied before.
    pub applied: Option<EntryState>,
    /// Fields in which git's value prevails over what a controller has added.
    pub overridden: Vec<String>,
}

pub struct StaleRequest {
    pub object_ref: ObjectRef,
    /// What is read besides the object, if that has the release's labels.
    pub also_read: AlsoRead,
    /// The release wants an object of this name on that cluster, which may be the same one under another name.
    pub also_on: Option<Cluster>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AlsoRead {
    Nothing,
    VolumeClaims,
    /// Of a Namespace or a CRD.
    Contents,
}

#[derive(Default)]
pub struct ObservedStale {
    pub live: Option<Live>,
    /// The volume claims that it owns. `None` if they cannot be listed.
    pub claims: Option<Vec<String>>,
    pub contents: Contents,
    /// `also_on` has the object with this UID.
    pub aliased: bool,
}

pub enum StaleError {
    Forbidden(Box<Refusal>),
    Other(Failure),
}

pub struct RemoveRequest {
    pub object_ref: ObjectRef,
    /// The write holds only for the object as it was judged.
    pub uid: String,
    pub resource_version: String,
    pub how: RemoveHow,
    /// Announced once it is done.
    pub step: Option<Step>,
}

#[derive(Clone, PartialEq)]
pub enum RemoveHow {
    Delete,
    /// It is being deleted already.
    Nothing,
    /// It loses the labels, and gains `moorline.dev/kept-by`.
    Keep,
    Unlabel,
    Relabel(UnitName),
}

pub enum Removed {
    /// Or no longer the release's.
    Gone,
    Terminating,
    /// It has changed since it was judged.
    Changed,
    Interrupted,
    Failed(Failure),
}

/// A dependency that is no release of this repository.
#[derive(Clone)]
pub enum ExternalDependency {
    /// With the dependant's cluster, which picks among a fleet's units.
    Release(ReleaseId, Cluster),
    Object(Target, Box<ObjectDependency>),
}

pub enum Fetched {
    /// It has, or it cannot, or none is expected. With why the release is not Ready by now, if it is not.
    Done(Option<String>),
    /// A daemon is expected and none runs, so nobody knows what git says there.
    NoDaemon(String),
    Unanswered,
}

pub struct StartedHook {
    pub live: Arc<Live>,
    /// It was made just now, and not before a crash.
    pub is_new: bool,
}

pub enum HookEnd {
    Succeeded,
    /// With the end of its Pod's log, as a sentence.
    Failed {
        why: String,
        log: String,
    },
    /// With what its Pods or its status say.
    Running {
        problem: Option<String>,
    },
    Paused(String),
}

/// What other tools have deployed on a cluster.
pub type OtherTools = BTreeMap<PreviousRelease, Vec<ObjectId>>;

/// The results of the operations that the present task has asked for.
#[derive(Default)]
pub struct Facts {
    pub state_is_loaded: Option<()>,
    /// Under the digest that the revision's record names.
    pub revision: Option<(Digest, Objects)>,
    pub candidate: Option<Result<Candidate, Failure>>,
    pub kinds: Option<Arc<dyn ServedKinds>>,
    pub fresh_kinds: Option<Arc<dyn ServedKinds>>,
    pub comparisons: Option<Vec<Comparison>>,
    pub inventories: Option<BTreeMap<ReleaseId, BTreeSet<ObjectId>>>,
    pub previous: Option<super::Previous>,
    pub other_tools: Option<Result<Arc<OtherTools>, String>>,
    /// The UID of `kube-system`, if it may be read.
    pub cluster_uid: Option<Option<String>>,
    pub uids: Option<BTreeMap<ObjectRef, Digest>>,
    pub stale: Option<Vec<Result<ObservedStale, StaleError>>>,
    pub pod_problems: Option<Vec<(ObjectRef, String)>>,
    pub claims_awaiting_pods: Option<Vec<(ObjectRef, String)>>,
    pub dependants: Option<Vec<Dependant>>,
    pub users: Option<Vec<String>>,
    /// Why the dependency is not ready, if it is not.
    pub unready: Option<Option<String>>,
    pub members: Option<Members>,
    pub has_arrived: Option<bool>,
    /// Whether it became Ready. `None` if the command has no pass over it.
    pub synced_alongside: Option<Option<bool>>,
    pub fetched: Option<Fetched>,
    pub hook_end: Option<HookEnd>,
    /// Those that it still waits for. `None` once it is gone.
    pub finalizers: Option<Option<Vec<String>>>,
    pub namespace_exists: Option<()>,
    pub buckets: Option<Vec<Digest>>,
    pub written: Option<Vec<Result<Fingerprint, WriteError>>>,
    pub started_hook: Option<Result<StartedHook, WriteError>>,
    pub is_gone: Option<bool>,
    pub removed: Option<Vec<Removed>>,
    pub status_error: Option<Option<Failure>>,
    /// Why the tasks before this one were dropped.
    pub(super) stop: Option<Stop>,
}

impl From<Read> for Operation {
    fn from(read: Read) -> Self {
        Self::Read(read)
    }
}

impl From<Await> for Operation {
    fn from(wait: Await) -> Self {
        Self::Await(wait)
    }
}

impl From<Change> for Operation {
    fn from(change: Change) -> Self {
        Self::Change(change)
    }
}
