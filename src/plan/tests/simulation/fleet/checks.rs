//! The promises of docs/fleets.md. They are judged from the model, and use none of the planner's rules.

use super::world::{CLUSTERS, Outages, Seen, World};
use crate::{
    plan::{Event, Record},
    release::ApprovalMode,
};

/// Before a cluster gets another version than it runs.
pub fn may_get(world: &mut World, outages: Outages, cluster: usize, version: u32) {
    let (name, own_stage) = CLUSTERS[cluster];
    // One that began before a crash or an outage has had its turn.
    let unit = format!("shop@{name}").parse().unwrap();
    if world.saved[&unit].record.in_force().is_some_and(|revision| revision.time < world.round_began) {
        return;
    }
    if world.running[cluster].is_none()
        && !world.was_there_first[cluster]
        && world.proven.contains(&(own_stage, version))
    {
        world.seen.extend((version != world.head()).then_some(Seen::GivenEarlierCommit));
        return;
    }
    assert_eq!(version, world.head(), "{name} gets a version that neither git nor its stage has");
    if world.stages[own_stage].approval == ApprovalMode::Manual {
        assert!(world.approved.contains(&(cluster, version)), "{name} gets {version} with no approval");
    }

    let selected = world.is_selected;
    let in_stage =
        |stage| (0..CLUSTERS.len()).filter(move |other| CLUSTERS[*other].1 == stage && selected[*other]);
    let has_deselected = (0..CLUSTERS.len()).any(|other| !selected[other] && world.running[other].is_some());
    for stage in 0..own_stage {
        assert!(
            in_stage(stage).count() > 0 || !has_deselected,
            "{name} gets {version} through a mistyped label"
        );
        for other in in_stage(stage) {
            let spec = &world.stages[stage];
            let since = world.running[other].filter(|it| it.version == version).and_then(|it| it.ready_since);
            let has_soaked = since.is_some_and(|since| since + spec.soak <= world.now);
            let is_tolerated = outages.unreachable == Some(other) && spec.tolerate > 0;
            assert!(
                has_soaked || is_tolerated,
                "{name} gets {version} before {} has soaked it",
                CLUSTERS[other].0
            );
            world.seen.extend((!has_soaked).then_some(Seen::Tolerated));
        }
    }
    let is_updating = |other: &usize| {
        let is_unready =
            world.running[*other].is_some_and(|it| it.version == version && it.ready_since.is_none());
        is_unready && outages.unreachable != Some(*other)
    };
    let (updating, limit) =
        (in_stage(own_stage).filter(is_updating).count(), world.stages[own_stage].max_parallel);
    assert!(
        limit.is_none_or(|limit| updating < limit.get()),
        "{name} gets {version} while its stage is full"
    );
}

/// While a Deployment stays Ready, only a new revision or a deselection resets the time.
pub fn keeps_soak(before: &Record, after: &Record) {
    let number = |record: &Record| record.in_force().map(|revision| revision.number);
    if before.ready_since.is_some() && number(before) == number(after) && before.removal.is_none() {
        assert_eq!(before.ready_since, after.ready_since, "the soak starts afresh");
    }
}

/// Such a wake would start the next pass at once, and that one the next.
pub fn does_not_spin(world: &World, wakes: &[Event]) {
    let has_passed = |event: &Event| matches!(event, Event::Time(at) if *at <= world.round_began);
    assert!(!wakes.iter().any(has_passed), "a pass asks for another at a time before its own start");
}

pub fn is_converged(world: &World) -> bool {
    let has_head = |cluster: &usize| {
        world.running[*cluster].is_some_and(|it| it.version == world.head() && it.ready_since.is_some())
    };
    (0..CLUSTERS.len()).filter(|cluster| world.is_selected[*cluster]).all(|cluster| has_head(&cluster))
}
