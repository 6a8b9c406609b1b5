use std::num::NonZeroUsize;

use chrono::DateTime;

use super::{StageState::*, *};
use crate::release::Clusters;

fn unit(cluster: &str) -> UnitName {
    format!("shop@{cluster}").parse().unwrap()
}

/// `a` and `b` come first, and then `c`, `d` and `e`.
fn fleet(tolerate: usize, max_parallel: usize) -> Fleet {
    let stage = |name: &str, clusters: &[&str]| {
        let spec = Clusters::Selector(Default::default()).stages().remove(0);
        let spec = RolloutStage {
            name: name.parse().unwrap(),
            tolerate,
            max_parallel: NonZeroUsize::new(max_parallel),
            ..spec
        };
        FleetStage { spec, units: clusters.iter().map(|cluster| unit(cluster)).collect() }
    };
    Fleet { stages: vec![stage("canary", &["a", "b"]), stage("rest", &["c", "d", "e"])] }
}

/// What `d` waits for, when the five are in these states.
fn wait(fleet: &Fleet, states: [StageState; 5]) -> Option<String> {
    let peer = |name: &UnitName| Peer {
        state: states[fleet.units().position(|it| it == name).unwrap()],
        ..Peer::default()
    };
    let own = fleet.find(&unit("d")).unwrap();
    earlier_stages(own, peer, &[]).or_else(|| own_stage(own, &unit("d"), peer)).map(|wait| wait.to_string())
}

#[track_caller]
fn assert_waits(fleet: &Fleet, states: [StageState; 5], words: &str) {
    let wait = wait(fleet, states).unwrap_or_default();
    assert!(wait.contains(words), "{states:?}: {wait:?}");
}

#[test]
fn a_stage_starts_only_when_every_earlier_unit_is_done() {
    let fleet = fleet(0, 0);
    assert_eq!(wait(&fleet, [Done, Done, Queued, Queued, Queued]), None);
    for state in [Undecided, Queued, Blocked, Updating] {
        assert_waits(&fleet, [Done, state, Queued, Queued, Queued], "shop@b must be Ready first");
    }
    for state in [Invalid, Degraded, Failed] {
        assert_waits(&fleet, [Updating, state, Queued, Queued, Queued], "stopped at shop@b, in stage canary");
    }
    let soaking = |seconds| Soaking { until: DateTime::from_timestamp(seconds, 0).unwrap() };
    assert_waits(
        &fleet,
        [soaking(60), soaking(30), Queued, Queued, Queued],
        "soak until 1970-01-01 00:01:00",
    );
}

#[test]
fn only_unreachable_units_are_tolerated_and_only_so_many() {
    let fleet = fleet(1, 0);
    assert_eq!(wait(&fleet, [Unreachable, Done, Queued, Queued, Queued]), None);
    assert_waits(&fleet, [Unreachable, Unreachable, Queued, Queued, Queued], "cannot reach shop@a, shop@b");
    assert_waits(&fleet, [Failed, Done, Queued, Queued, Queued], "stopped");
    assert_waits(&fleet, [Unreachable, Updating, Queued, Queued, Queued], "shop@b must be Ready");
}

#[test]
fn max_parallel_counts_what_updates_and_what_comes_first_by_name() {
    let fleet = fleet(0, 1);
    for (before, after) in [(Done, Queued), (Unreachable, Undecided), (Blocked, Invalid)] {
        assert_eq!(wait(&fleet, [Done, Done, before, Queued, after]), None, "{before:?}, {after:?}");
    }
    for (before, after) in [(Updating, Queued), (Queued, Queued), (Undecided, Queued), (Done, Updating)] {
        assert_waits(&fleet, [Done, Done, before, Queued, after], "updates 1 at a time");
    }
    for (before, after) in [(Failed, Queued), (Invalid, Queued), (Done, Degraded)] {
        assert_waits(&fleet, [Done, Done, before, Queued, after], "in stage rest");
    }
}

#[test]
fn an_empty_stage_holds_up_the_later_ones_only_while_a_deselection_is_unapproved() {
    let mut fleet = fleet(0, 0);
    let wait = |fleet: &Fleet, deselected: &[UnitName]| {
        let done = |_: &UnitName| Peer { state: Done, ..Peer::default() };
        earlier_stages(fleet.find(&unit("d")).unwrap(), done, deselected)
    };
    assert_eq!(wait(&fleet, &[unit("x")]), None);
    fleet.stages[0].units.clear();
    assert_eq!(wait(&fleet, &[]), None);
    assert!(matches!(wait(&fleet, &[unit("x")]), Some(StageWait::Deselected { .. })));
}

#[test]
fn a_dependency_means_its_unit_on_the_same_cluster_or_else_all() {
    let on = |cluster: &str| dependency_units(vec![unit("a"), unit("b")], &Some(cluster.parse().unwrap()));
    assert_eq!(on("b"), [unit("b")]);
    assert_eq!(on("c"), [unit("a"), unit("b")]);
}
