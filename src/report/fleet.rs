//! What several units of one release have in common is given once, with their clusters.

use std::collections::HashMap;

use super::{Kind, ShownNames, remarks, unified};
use crate::{
    config::{ClusterName, ReleaseId},
    manifest::labels,
    plan::{Action, Outcome, Step, some_of},
};

/// One step, or the same step of several units.
pub struct Change<'a> {
    /// As it is shown: the unit, or its release if several units have the step.
    release: String,
    pub step: &'a Step,
    /// Empty unless several units have it.
    clusters: Vec<ClusterName>,
}

pub fn changes<'a>(outcomes: &'a [Outcome], kind: Kind, names: &ShownNames) -> Vec<Change<'a>> {
    let steps = outcomes.iter().flat_map(|it| it.steps.iter().map(move |step| (&it.release, step)));
    let likeness = |step: &&Step| {
        let lines = if kind == Kind::Deploy { Vec::new() } else { changed_lines(step) };
        (step.action.name(), step.object_ref.id.clone(), remarks::on_step(step, kind), lines)
    };
    let change = |(unit, step, clusters): (_, _, Vec<_>)| {
        let release = if clusters.is_empty() { names.of(unit) } else { release_of(unit) };
        Change { release, step, clusters }
    };
    group(steps, |_, step| likeness(step)).into_iter().map(change).collect()
}

/// The lines around a change, and all of a deleted object, have what each server has filled in.
fn changed_lines(step: &Step) -> Vec<String> {
    if step.action == Action::Delete {
        return Vec::new();
    }
    let is_change = |line: &&str| line.starts_with(['+', '-']) && !line.contains(labels::CLUSTER);
    unified(step).lines().filter(is_change).map(str::to_owned).collect()
}

/// Remarks, each with the name of its unit, or with that of its release and the clusters that it is about.
pub fn remarks<'a, K: Copy + Eq + std::hash::Hash>(
    all: impl Iterator<Item = (&'a ReleaseId, (K, String))>,
) -> Vec<(K, String, String)> {
    let general = |unit: &ReleaseId, text: &str| {
        let cluster = unit.name.parts().1.unwrap_or_default();
        text.replace(&unit.to_string(), &release_of(unit)).replace(&format!(" on {cluster}"), "")
    };
    let remark = |(unit, (kind, text), clusters): (&ReleaseId, (K, String), Vec<_>)| match clusters.is_empty()
    {
        true => (kind, unit.to_string(), text),
        false => (kind, format!("{} on {}", release_of(unit), some_of(&clusters)), general(unit, &text)),
    };
    group(all, |unit, (kind, text)| (*kind, general(unit, text))).into_iter().map(remark).collect()
}

/// Each item with the clusters of those like it, if there are several, in the order of first appearance.
fn group<'a, T, L: Eq + std::hash::Hash>(
    items: impl Iterator<Item = (&'a ReleaseId, T)>,
    likeness: impl Fn(&ReleaseId, &T) -> L,
) -> Vec<(&'a ReleaseId, T, Vec<ClusterName>)> {
    let (mut groups, mut positions) = (Vec::<(_, _, Vec<_>)>::new(), HashMap::new());
    for (unit, item) in items {
        let Some(cluster) = unit.name.cluster() else {
            groups.push((unit, item, Vec::new()));
            continue;
        };
        let position = *positions.entry((release_of(unit), likeness(unit, &item))).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, _, clusters)) => clusters.push(cluster),
            None => groups.push((unit, item, vec![cluster])),
        }
    }
    for (_, _, clusters) in &mut groups {
        clusters.dedup();
        if clusters.len() == 1 {
            clusters.clear();
        }
    }
    groups
}

fn release_of(unit: &ReleaseId) -> String {
    format!("{}/{}", unit.repository, unit.name.release())
}

impl Change<'_> {
    pub fn release(&self) -> String {
        self.release.clone()
    }

    /// Such as ` on eu, us`. Empty for the cluster that holds the state.
    pub fn on_clusters(&self) -> String {
        let all =
            if self.clusters.is_empty() { self.step.object_ref.cluster.as_slice() } else { &self.clusters };
        let names: Vec<&str> = all.iter().map(|name| &**name).collect();
        if names.is_empty() { String::new() } else { format!(" on {}", names.join(", ")) }
    }

    pub fn object(&self) -> String {
        format!("{}{}", self.step.object_ref.id, self.on_clusters())
    }

    /// For a table's cell, which has no room for thirty names.
    pub fn object_in_short(&self) -> String {
        match self.clusters.as_slice() {
            [] => self.object(),
            clusters => format!("{} on {}", self.step.object_ref.id, some_of(clusters)),
        }
    }

    pub fn diff(&self) -> String {
        let hunks = unified(self.step);
        match self.clusters.first() {
            Some(first) => hunks
                .replace(&format!("{}: {first}", labels::CLUSTER), &format!("{}: (each)", labels::CLUSTER)),
            None => hunks,
        }
    }
}
