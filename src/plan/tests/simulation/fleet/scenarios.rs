//! Histories that chance would not produce, or that the random checks cannot judge.

use std::{num::NonZeroUsize, time::Duration};

use fastrand::Rng;

use super::{
    converge,
    world::{Outages, World},
};
use crate::{
    plan::{Event, Mode, Request, StageState},
    release::{ApprovalMode, OnFailure},
};

const A: usize = 0;
const B: usize = 1;
const C: usize = 2;
const D: usize = 3;

/// All five clusters, in stages that have no settings. Nothing is deployed yet.
fn plain(mode: Mode) -> World {
    let mut world = World::new(Rng::with_seed(0));
    for stage in &mut world.stages {
        (stage.soak, stage.max_parallel, stage.tolerate) = (Duration::ZERO, None, 0);
        stage.approval = ApprovalMode::Automatic;
    }
    world.mode = mode;
    world.select_all();
    world
}

/// The first stage has commit 1, and its soak ends between the second round from now and the third.
fn soaking() -> World {
    let mut world = plain(Mode::Command);
    converge(&mut world);
    world.stages[0].soak = Duration::from_secs(25);
    world.push(true);
    sync(&mut world, 1, Outages::default());
    world
}

fn sync(world: &mut World, rounds: usize, outages: Outages) {
    (0..rounds).for_each(|_| world.sync(outages));
}

fn version(world: &World, cluster: usize) -> Option<u32> {
    world.running[cluster].map(|running| running.version)
}

#[test]
fn a_first_install_needs_its_own_approval_though_its_stage_has_the_revision() {
    let mut world = plain(Mode::Command);
    world.stages[1].approval = ApprovalMode::Manual;
    sync(&mut world, 1, Outages::default());
    world.approve_revisions(|cluster| cluster == C);
    sync(&mut world, 2, Outages::default());
    assert_eq!([version(&world, C), version(&world, D)], [Some(0), None]);
}

#[test]
fn a_unit_that_is_being_rolled_back_makes_no_room_for_the_next() {
    for seed in 0..10 {
        let mut world = plain(if seed % 2 == 0 { Mode::Command } else { Mode::Daemon });
        converge(&mut world);
        (world.rng, world.on_failure) = (Rng::with_seed(seed), OnFailure::Rollback);
        world.stages[0].max_parallel = NonZeroUsize::new(1);
        world.push(false);
        sync(&mut world, 3, Outages::default());
        assert!(world.record(A).pin.is_some());
        assert_eq!(world.record(B).revisions.len(), 1, "seed {seed}");
    }
}

#[test]
fn another_try_at_an_unreachable_cluster_takes_no_room_in_its_stage() {
    for seed in 0..10 {
        let mut world = plain(Mode::Daemon);
        converge(&mut world);
        (world.rng, world.last_pass) = (Rng::with_seed(seed), Some((A, StageState::Unreachable)));
        world.stages[0].max_parallel = NonZeroUsize::new(1);
        world.push(true);
        sync(&mut world, 1, Outages { unreachable: Some(A), ..Outages::default() });
        assert_eq!(version(&world, B), Some(1), "seed {seed}");
    }
}

#[test]
fn a_suspension_ends_no_soak_and_undoes_none_that_had_ended() {
    for (rounds_before, reached) in [(0, 0), (3, 1)] {
        let mut world = soaking();
        world.stages[1].approval = ApprovalMode::Manual;
        sync(&mut world, rounds_before, Outages::default());
        world.request(A, &Request::Suspend { release: None, reason: None });
        sync(&mut world, 4, Outages::default());
        world.approve_revisions(|_| true);
        sync(&mut world, 1, Outages::default());
        assert_eq!(version(&world, C), Some(reached));
    }
}

#[test]
fn a_unit_that_cannot_be_read_ends_no_soak_and_does_not_spin() {
    let mut world = soaking();
    world.mode = Mode::Daemon;
    world.last_pass = Some((A, StageState::Soaking { until: world.now + Duration::from_secs(25) }));
    // Each round checks that no pass asks for another at a time that has passed.
    sync(&mut world, 5, Outages { forbidden: Some(A), ..Outages::default() });
    assert_eq!(version(&world, C), Some(0));
    world.last_pass = None;
    converge(&mut world);
}

#[test]
fn a_unit_that_recovers_within_a_pass_soaks_afresh() {
    let mut world = soaking();
    sync(&mut world, 1, Outages { unready: Some(A), ..Outages::default() });
    assert_eq!(world.record(A).ready_since, Some(world.now));
    converge(&mut world);
}

#[test]
fn a_typo_on_the_canaries_holds_the_next_commit_until_it_is_approved() {
    let mut world = plain(Mode::Daemon);
    converge(&mut world);
    world.is_selected[..2].fill(false);
    world.push(true);
    sync(&mut world, 2, Outages::default());
    assert_eq!(version(&world, C), Some(0));
    assert!(
        world.wakes[C]
            .iter()
            .any(|event| matches!(event, Event::Time(at) if *at <= world.now + Duration::from_secs(10)))
    );
}

#[test]
fn a_unit_that_waits_for_room_watches_the_earlier_stages_too() {
    let mut world = plain(Mode::Daemon);
    converge(&mut world);
    world.stages[1].max_parallel = NonZeroUsize::new(1);
    world.push(true);
    sync(&mut world, 2, Outages { stuck: Some(C), ..Outages::default() });
    assert_eq!([version(&world, C), version(&world, D)], [Some(1), Some(0)]);
    let watched = world.wakes[D].iter().filter_map(|event| match event {
        Event::Member(name, _) => name.parts().1,
        _ => None,
    });
    assert_eq!(watched.collect::<std::collections::BTreeSet<_>>(), ["a", "b", "c"].into());
}

#[test]
fn the_later_stages_follow_the_version_that_the_first_one_holds() {
    let mut world = plain(Mode::Command);
    converge(&mut world);
    world.stages[0].approval = ApprovalMode::Manual;
    world.push(true);
    sync(&mut world, 1, Outages::default());
    let records = [0, 1, 2, 3, 4].map(|cluster| std::sync::Arc::new(world.record(cluster).clone()));
    let fleet = world.declarations().fleets.into_values().next().unwrap();
    let leading = fleet.leading_revision(|unit| Some(&records[super::world::index_of(unit)]));
    assert_eq!((version(&world, A), leading.unwrap().commit.id.as_str()), (Some(0), "1"));
}
