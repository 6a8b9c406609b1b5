//! How far each fleet's rollout has come, by stage.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{Page, ReleaseView, page::cell};
use crate::{config::StageName, plan::Phase};

struct StageView<'a> {
    release: String,
    name: &'a StageName,
    units: Vec<&'a ReleaseView>,
}

fn stages(releases: &[ReleaseView]) -> Vec<StageView<'_>> {
    let mut stages = BTreeMap::<_, Vec<_>>::new();
    for unit in releases {
        if let Some(stage) = &unit.summary.stage {
            let release = format!("{}/{}", unit.id.repository, unit.id.name.release());
            stages.entry((release, stage.index, &stage.name)).or_default().push(unit);
        }
    }
    stages.into_iter().map(|((release, _, name), units)| StageView { release, name, units }).collect()
}

impl StageView<'_> {
    fn ready(&self) -> usize {
        self.units.iter().filter(|unit| matches!(unit.status.phase, Phase::Ready | Phase::Skipped)).count()
    }

    /// Such as `1 Failed, 4 Waiting`.
    fn unready(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for unit in
            self.units.iter().filter(|unit| !matches!(unit.status.phase, Phase::Ready | Phase::Skipped))
        {
            *counts.entry(unit.status.phase.to_string()).or_default() += 1;
        }
        counts.into_iter().map(|(phase, count)| format!("{count} {phase}")).collect::<Vec<_>>().join(", ")
    }

    fn soaks_until(&self) -> Option<DateTime<Utc>> {
        self.units.iter().filter_map(|unit| unit.status.soaks_until).max()
    }

    fn waits_for(&self) -> Option<String> {
        let first_in = |phase| self.units.iter().find(|unit| unit.status.phase == phase);
        let approval =
            first_in(Phase::Held).map(|_| format!("waiting for `moorline approve {}`", self.release));
        approval.or_else(|| first_in(Phase::Waiting).map(|unit| unit.status.message.clone()))
    }
}

/// Whether the row of its stage has its message, which thirty clusters would otherwise repeat.
pub(super) fn says_why(unit: &ReleaseView, all: &[ReleaseView]) -> bool {
    let is_with = |other: &&ReleaseView| {
        other.id.repository == unit.id.repository
            && other.id.name.shares_release_with(&unit.id.name)
            && other.summary.stage == unit.summary.stage
    };
    let Some(stage) = unit.summary.stage.as_ref() else { return false };
    let view =
        StageView { release: String::new(), name: &stage.name, units: all.iter().filter(is_with).collect() };
    let holds_revision = unit.status.phase == Phase::Held && unit.status.held == 0;
    holds_revision || view.waits_for().is_some_and(|message| message == unit.status.message)
}

pub(super) fn table(page: &mut Page, releases: &[ReleaseView]) {
    let row = |stage: StageView| {
        let soak =
            stage.soaks_until().map(|until| until.format("soaking until %Y-%m-%d %H:%M:%S UTC").to_string());
        [
            cell(&stage.release),
            cell(stage.name),
            cell(format!("{}/{}", stage.ready(), stage.units.len())),
            cell(stage.unready()),
            cell(stage.waits_for().or(soak).unwrap_or_default()),
        ]
    };
    page.table(["RELEASE", "STAGE", "READY", "OTHERS", "NOTE"], stages(releases).into_iter().map(row));
}

pub(super) fn json(releases: &[ReleaseView]) -> Value {
    let stage = |stage: StageView| {
        json!({
            "release": stage.release,
            "name": stage.name,
            "units": stage.units.iter().map(|unit| &unit.id).collect::<Vec<_>>(),
            "ready": stage.ready(),
            "soaksUntil": stage.soaks_until(),
            "waitsFor": stage.waits_for(),
        })
    };
    stages(releases).into_iter().map(stage).collect()
}
