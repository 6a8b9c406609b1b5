//! One pass over one release, from top to bottom.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use chrono::{DateTime, Utc};
use futures::{future::BoxFuture, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    Passed, Progress, Round, Session,
    candidate::Candidate,
    earlier::RevisionCache,
    fights::Fights,
    index::Sight,
    pacing::{Timers, Trigger},
    round::{Declared, Member, Wants},
    services::Access,
    slot::{Grip, Outlook, Shared},
    values_watch::ValuesWatch,
};
use crate::{
    cluster,
    config::{ClusterName, ReleaseName, ServiceAccount},
    manifest::{Digest, Objects, Owner},
    plan::{Claim, Finding, Neighbours, Place, some_of},
    release::Spec,
    render::Renderer,
    state::{self, Failure, Outcome, Part, Pin, ReleaseState, Removal, Rollout, RolloutState},
};

pub(super) struct Pass<'a> {
    pub session: &'a Session,
    pub round: &'a Arc<Round>,
    pub member: &'a Member,
    pub worker: &'a mut Worker,
    pub owner: Owner,
    pub spec: Arc<Spec>,
    pub account: Option<ServiceAccount>,
    pub trigger: Trigger,
    pub role: Role,
    pub outcome: Outcome,
    pub started: Instant,
    pub next_report: Instant,
    pub replans: u32,
    /// A hook or a wave has come between the plan and the writes that are left.
    pub is_late: bool,
    pub halt: CancellationToken,
    /// Subscribed before anything is read, so no change falls between a pass and its `wake`.
    pub bell: watch::Receiver<()>,
    pub wakes: Mutex<Vec<BoxFuture<'static, ()>>>,
    /// Events after which it may work towards something else. They also end a wait within the pass.
    pub restarts: Mutex<FuturesUnordered<BoxFuture<'static, ()>>>,
    /// When a wait within the pass ends for its source to be read again.
    pub source_due: Option<Instant>,
    /// One of `restarts` has come, or that time.
    pub must_restart: bool,
    /// Since when it has inputs that its status does not speak of.
    pub new_inputs_since: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Write,
    Preview,
    /// Left out by `--release`: it only says what it wants.
    Bystander,
}

/// What a release keeps between passes. All but `state` only saves work.
#[derive(Default)]
pub(super) struct Worker {
    pub state: ReleaseState,
    /// A save failed, and may have landed.
    pub state_in_doubt: bool,
    pub state_is_damaged: bool,
    /// The pin and the rollout to go back to, until the server has accepted the dry runs of a rollback.
    pub before_rollback: Option<(Option<Pin>, Rollout)>,
    /// Holds that were recorded before the object was judged.
    pub unjudged: BTreeSet<Place>,
    pub revisions: RevisionCache,
    pub values: Option<ValuesWatch>,
    /// Its state was lost, and its objects show that it was installed before.
    pub was_installed: bool,
    /// When this process took it over. Another writer may have found newer sources until then.
    pub opened: Option<Instant>,
    pub renderer: Arc<Renderer>,
    pub candidate: Option<Result<Candidate, Failure>>,
    /// Why the server last refused the candidate.
    pub refused: Vec<Failure>,
    pub stored_objects: Option<Objects>,
    pub sight: Sight,
    /// For objects that differ and are left so: held, drifted and only reported, or in a wave yet to come.
    pub findings: HashMap<Place, (Digest, Finding)>,
    pub ceded: BTreeSet<Place>,
    /// What the Pods of an unhealthy workload last said.
    pub troubles: HashMap<Place, String>,
    pub fights: Fights,
    pub last_write: Option<Instant>,
    pub timers: Timers,
}

/// What a pass works towards.
#[derive(Clone)]
pub(super) struct Goal {
    pub claim: Claim,
    /// Set while it is not a stored revision yet.
    pub fresh: Option<Candidate>,
    /// Git says something else, or cannot be asked. This is the revision in force, being kept up.
    pub superseded: bool,
    pub awaits_dependencies: bool,
}

/// Why a pass ends early.
pub(super) enum Stop {
    Failed(Failure),
    /// The outcome already says why: an error, a gate, or bad health.
    Explained,
    /// The ground has moved, so it starts again from the top.
    Replan,
    Interrupted,
}

impl Pass<'_> {
    async fn converge(&mut self) -> Result<(), Stop> {
        self.take_up_declaration().await?;
        let asked_to_go = matches!(self.worker.state.record.removal, Some(Removal::Asked { .. }));
        if asked_to_go || matches!(self.member.declared, Declared::Removed) {
            return self.tear_down().await;
        }
        let goal = self.choose_goal().await?;
        let (goal, wanted, plan) = self.plan_or_fall_back(goal).await?;
        if self.role == Role::Preview {
            return self.preview(&goal, plan).await;
        }
        self.record_intent(&goal, &plan).await?;
        self.roll_out(&goal, &wanted, plan).await?;
        self.prune(&goal, |_| true).await
    }

    pub async fn run(mut self) -> Passed {
        self.member.reach(|milestones| {
            (milestones.applied, milestones.emptied, milestones.idle) = (false, false, false)
        });
        let stop = loop {
            match self.converge().await {
                Err(Stop::Replan) => {
                    self.replans += 1;
                    self.outcome = Outcome {
                        steps: self.outcome.steps,
                        ..Outcome::new(self.outcome.release, self.outcome.commit)
                    };
                    self.outcome.steps.retain(|step| !matches!(step.action, crate::plan::Action::Hold(_)));
                }
                other => break other.err(),
            }
        };
        let interrupted = matches!(stop, Some(Stop::Interrupted));
        if let Some(Stop::Failed(failure)) = stop {
            self.outcome.fail(failure);
        }
        if !interrupted && self.role == Role::Write {
            self.call_off_rollback();
        }
        self.worker.state_is_damaged =
            self.outcome.errors.iter().any(|it| it.part == Part::State && !it.passing);
        if !self.outcome.rolling {
            self.worker.revisions = RevisionCache::default();
        }
        if let Err(Stop::Failed(failure)) = self.save().await
            && self.outcome.errors.is_empty()
        {
            self.outcome.fail(failure);
        }
        self.conclude(interrupted).await;
        let wake = self.schedule(interrupted);
        let told = self.role != Role::Bystander && !(interrupted && self.session.services.daemon);
        if told {
            self.tell(Progress::Finished(&self.outcome));
        }
        Passed { outcome: told.then_some(self.outcome), wake }
    }
}

impl<'a> Pass<'a> {
    pub fn new(
        session: &'a Session,
        round: &'a Arc<Round>,
        member: &'a Member,
        name: &ReleaseName,
        worker: &'a mut Worker,
    ) -> Self {
        let (options, id, started) = (&round.options, session.id(name), Instant::now());
        let halt = options.stop.child_token();
        *member.slot.halt.lock() = halt.clone();
        let role = if !options.only.is_empty() && !options.only.contains(name) {
            Role::Bystander
        } else if options.preview {
            Role::Preview
        } else {
            Role::Write
        };
        let commit =
            round.snapshot.as_ref().map(|snapshot| snapshot.commit.id.clone()).filter(|id| !id.is_empty());
        let values_changed = worker.values.take_if(|watch| watch.changed.is_cancelled()).is_some();
        // After a restart, the status objects already speak of the commit that the Repository names.
        let is_reported =
            || round.number == 1 && session.board.repository().status.commit.map(|it| it.id) == commit;
        let has_new_inputs = values_changed || (worker.timers.is_new(round) && !is_reported());
        worker.timers.waited |= values_changed;
        Self {
            trigger: worker.timers.trigger(round),
            restarts: Mutex::default(),
            source_due: None,
            must_restart: false,
            new_inputs_since: has_new_inputs.then(Utc::now),
            spec: worker.state.record.spec.clone(),
            account: None,
            bell: session.services.index.bell(&id),
            outcome: Outcome::new(id.clone(), commit),
            owner: Owner { instance: session.services.instance.clone(), release: id },
            next_report: started + super::pacing::FIRST_REPORT,
            replans: 0,
            is_late: false,
            wakes: Mutex::default(),
            session,
            round,
            member,
            worker,
            role,
            started,
            halt,
        }
    }

    pub fn name(&self) -> &ReleaseName {
        &self.owner.release.name
    }

    pub fn is_daemon(&self) -> bool {
        self.session.services.daemon
    }

    pub fn tell(&self, progress: Progress) {
        (self.session.services.progress)(&self.owner.release, progress);
    }

    /// The cluster as this release may use it: as its account, and writable only while the Lease is ours.
    pub fn access(&self, cluster: &Option<ClusterName>) -> Result<Access, Failure> {
        let refused = |message: String| Failure::new(Part::Cluster, message, false);
        if let Some(allowed) = &self.round.policy.allowed_clusters
            && !cluster.as_ref().is_some_and(|name| allowed.contains(name))
        {
            let name = cluster
                .as_ref()
                .map_or("the cluster that holds the state".to_owned(), |name| format!("cluster {name}"));
            return Err(refused(format!(
                "{name} is not among this repository's allowedClusters; set `cluster` to one of: {}",
                some_of(allowed)
            )));
        }
        let mut access = self.session.services.access(cluster.as_ref(), self.account.as_ref()).ok_or_else(|| {
            refused(format!(
                "cluster {} is not in the config; add it there and pass --config, or forget the release with \
                 `moorline uninstall --keep {}`",
                cluster.as_deref().unwrap_or_default(),
                self.owner.release
            ))
        })?;
        if self.role == Role::Write {
            access.client = access.client.fenced(&self.session.fence);
        }
        Ok(access)
    }

    /// Tells the other releases what this one wants.
    pub fn declare(&self, claim: Option<Claim>, grip: Grip, wants: Wants) {
        // What another folder or ref says of a release that the daemon goes on running is not its word.
        let grip = if self.round.layout.foreign && self.suspension().is_none() { Grip::Fast } else { grip };
        *self.member.slot.shared.lock() =
            Shared::new(&self.owner.release, &self.worker.state, &self.spec, claim, grip);
        self.member.reach(|milestones| milestones.wants = wants);
    }

    /// Tells them again what it owns.
    pub fn share(&self) {
        let known = self.member.slot.shared.lock().clone();
        let wants = self.member.milestones.borrow().wants;
        self.declare(known.neighbour.claim.clone(), known.grip, wants);
    }

    pub fn outlook(&self) -> Outlook {
        let is_paused = self.member.slot.shared.lock().grip == Grip::UntilResumed;
        if is_paused && self.role == Role::Preview { Outlook::Resumed } else { Outlook::Now }
    }

    pub fn neighbours(&self, clusters: &BTreeSet<Option<ClusterName>>) -> Neighbours {
        self.round.neighbours(self.name(), clusters, self.outlook(), &self.worker.state.record.not_awaited)
    }

    /// Whether Helm's rules apply. Where that was not recorded and git is not at hand, they do, as they delete less.
    pub fn has_chart(&self) -> bool {
        let recorded = self.worker.state.record.has_chart;
        match &self.worker.candidate {
            Some(Ok(candidate)) => candidate.has_chart || recorded == Some(true),
            _ => recorded.unwrap_or(true),
        }
    }

    /// A release that has never had anything to remember leaves nothing behind.
    pub async fn save(&mut self) -> Result<(), Stop> {
        let Worker { state, state_in_doubt, .. } = &mut *self.worker;
        let worth_it =
            state.exists() || !state.record.revisions.is_empty() || state.record.suspension.is_some();
        if self.role == Role::Write && worth_it && !*state_in_doubt {
            if !self.session.services.daemon {
                state.flush();
            }
            let saved = self.session.store.save(&self.owner.release.name, state).await;
            *state_in_doubt = saved.is_err();
            saved?;
        } else if self.role == Role::Write && !*state_in_doubt {
            self.session.store.sweep(state).await;
        }
        self.share();
        Ok(())
    }
}

impl Worker {
    pub fn new(state: ReleaseState) -> Self {
        // When a rollout that is under way last wrote is not stored, so it gets its time again.
        let is_rolling = state.exists() && state.record.rollout.state == RolloutState::Running;
        let (last_write, opened) = (is_rolling.then(Instant::now), Some(Instant::now()));
        Self { state_in_doubt: state.is_damaged, state, last_write, opened, ..Self::default() }
    }

    /// Pins the release. That is undone if the pass that follows gets no further than its dry runs.
    pub fn roll_back(&mut self, revision: u32, after_failure: Option<String>) {
        let record = &mut self.state.record;
        self.before_rollback.get_or_insert_with(|| (record.pin.clone(), record.rollout.clone()));
        record.roll_back(revision, after_failure);
    }

    /// Nothing of it is stored, so once it has left git it can be dropped.
    pub fn is_spent(&self) -> bool {
        self.state.is_absent() && !self.state_in_doubt
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<cluster::Error> for Failure {
    fn from(error: cluster::Error) -> Self {
        Self::new(Part::Cluster, &error, error.is_passing())
    }
}

impl From<cluster::Error> for Stop {
    fn from(error: cluster::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<state::Error> for Failure {
    fn from(error: state::Error) -> Self {
        Self::new(Part::State, &error, error.is_passing())
    }
}

impl From<state::Error> for Stop {
    fn from(error: state::Error) -> Self {
        Self::Failed(error.into())
    }
}
