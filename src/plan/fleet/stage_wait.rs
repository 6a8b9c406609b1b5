//! Whether a unit's turn has come, and otherwise what it waits for.

use std::fmt;

use chrono::{DateTime, Utc};

use super::{FleetStage, InFleet, StageState};
use crate::{
    config::{StageName, UnitName},
    manifest::Digest,
    plan::{Record, RolloutState, some_of},
};

/// What the rules know of a unit of the fleet.
#[derive(Clone, Copy, Default)]
pub struct Peer<'a> {
    pub state: StageState,
    /// It says what an `Undecided` unit may turn out to be.
    pub record: Option<&'a Record>,
    /// What git says for it, where that is known.
    pub content: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StageWait {
    Stopped {
        stage: StageName,
        unit: UnitName,
    },
    Unreachable {
        stage: StageName,
        units: Vec<UnitName>,
        tolerate: usize,
    },
    NotReady {
        stage: StageName,
        units: Vec<UnitName>,
    },
    Soak {
        stage: StageName,
        until: DateTime<Utc>,
    },
    MaxParallel {
        stage: StageName,
        limit: usize,
    },
    /// An earlier stage has no cluster, and these units, which may have been its own, are no longer selected.
    Deselected {
        stage: StageName,
        units: Vec<UnitName>,
    },
    /// Its inputs have changed without a commit, and the other units have yet to look at theirs.
    NewInputs,
}

impl Peer<'_> {
    fn has_failed_before(&self) -> bool {
        self.record.is_some_and(|record| record.rollout.state == RolloutState::Failed || record.pin.is_some())
    }

    fn may_be_updating(&self) -> bool {
        let is_running = |record: &Record| record.rollout.state == RolloutState::Running;
        self.record.is_some_and(|record| !record.revisions.is_empty() && is_running(record))
    }

    fn is_new(&self) -> bool {
        self.record.is_none_or(|record| record.revisions.is_empty())
    }
}

/// A stage starts when every unit of the earlier stages is done, but for those that are tolerated.
///
/// `deselected` are the release's units whose removal nobody has approved yet. Without them a mistyped label on
/// the canary would send the next commit straight to the other clusters.
pub fn earlier_stages<'a>(
    own: InFleet,
    peer: impl Fn(&UnitName) -> Peer<'a>,
    deselected: &[UnitName],
) -> Option<StageWait> {
    own.earlier().iter().find_map(|stage| {
        if stage.units.is_empty() && !deselected.is_empty() {
            return Some(StageWait::Deselected {
                stage: stage.spec.name.clone(),
                units: deselected.to_vec(),
            });
        }
        unfinished(stage, &|unit| peer(unit).state)
    })
}

fn unfinished(stage: &FleetStage, state: &dyn Fn(&UnitName) -> StageState) -> Option<StageWait> {
    let name = stage.spec.name.clone();
    let units_that = |test: fn(StageState) -> bool| -> Vec<_> {
        stage.units.iter().filter(|unit| test(state(unit))).cloned().collect()
    };
    if let Some(unit) = units_that(StageState::is_failure).into_iter().next() {
        return Some(StageWait::Stopped { stage: name, unit });
    }
    let unreachable = units_that(|state| state == StageState::Unreachable);
    if unreachable.len() > stage.spec.tolerate {
        return Some(StageWait::Unreachable {
            stage: name,
            units: unreachable,
            tolerate: stage.spec.tolerate,
        });
    }
    let not_ready = units_that(|state| {
        !matches!(state, StageState::Done | StageState::Soaking { .. } | StageState::Unreachable)
    });
    if !not_ready.is_empty() {
        return Some(StageWait::NotReady { stage: name, units: not_ready });
    }
    let soak_ends = stage.units.iter().filter_map(|unit| match state(unit) {
        StageState::Soaking { until } => Some(until),
        _ => None,
    });
    soak_ends.max().map(|until| StageWait::Soak { stage: name, until })
}

/// Within a stage, a failure stops the units that have not started, and `maxParallel` lets them start in order.
pub fn own_stage<'a>(
    own: InFleet,
    name: &UnitName,
    peer: impl Fn(&UnitName) -> Peer<'a>,
) -> Option<StageWait> {
    let (stage, this) = (&own.stage().spec, peer(name));
    let others: Vec<_> =
        own.stage().units.iter().filter(|unit| *unit != name).map(|it| (it, peer(it))).collect();

    // Without a limit the stage starts as one, so a failure can only stop a unit that comes late to it.
    // And a unit that has failed itself must get its fix, whatever the others do.
    let could_stop = |other: &Peer| {
        let is_late = this.is_new() || other.content.is_none_or(|content| Some(content) == this.content);
        !this.has_failed_before() && (stage.max_parallel.is_some() || is_late)
    };
    for (unit, other) in others.iter().filter(|(_, other)| could_stop(other)) {
        let stops = match other.state {
            StageState::Failed => true,
            StageState::Degraded => stage.max_parallel.is_some(),
            StageState::Invalid => stage.max_parallel.is_some() && *unit < name,
            StageState::Undecided if other.has_failed_before() => {
                return Some(StageWait::NotReady { stage: stage.name.clone(), units: vec![(*unit).clone()] });
            }
            _ => false,
        };
        if stops {
            return Some(StageWait::Stopped { stage: stage.name.clone(), unit: (*unit).clone() });
        }
    }

    let limit = stage.max_parallel?.get();
    let comes_first = |(unit, other): &&(&UnitName, Peer)| match other.state {
        StageState::Updating => true,
        StageState::Queued => *unit < name,
        StageState::Undecided => *unit < name || other.may_be_updating(),
        _ => false,
    };
    let is_full = others.iter().filter(comes_first).count() >= limit;
    is_full.then(|| StageWait::MaxParallel { stage: stage.name.clone(), limit })
}

impl fmt::Display for StageWait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Stopped { stage, unit } => {
                write!(f, "the rollout has stopped at {unit}, in stage {stage}; push a fix or a revert")
            }
            Self::Unreachable { stage, units, tolerate } => write!(
                f,
                "waiting for stage {stage}: it cannot reach {}, and its `tolerate` is {tolerate}",
                some_of(units)
            ),
            Self::NotReady { stage, units } => {
                write!(f, "waiting for stage {stage}: {} must be Ready first", some_of(units))
            }
            Self::Soak { stage, until } => {
                write!(f, "waiting for stage {stage} to soak until {}", until.format("%Y-%m-%d %H:%M:%S UTC"))
            }
            Self::MaxParallel { stage, limit } => {
                write!(f, "waiting for its turn, as stage {stage} updates {limit} at a time")
            }
            Self::Deselected { stage, units } => write!(
                f,
                "waiting for stage {stage}, which selects no cluster: correct the labels or the selector, or \
                 `moorline approve` the removal of {}",
                some_of(units)
            ),
            Self::NewInputs => f.write_str("waiting for the other clusters to be rendered again"),
        }
    }
}
