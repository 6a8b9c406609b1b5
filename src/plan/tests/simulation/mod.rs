//! The planner against a model of git, two clusters and the stored state.
//!
//! `World::sync` runs one round through `run_in_memory`, and `checks` judges every write as it arrives.
//! `history` makes a random series of commits, hand edits, approvals and faults from a seed.
//!
//! A failure names its seed and lists that history's events. `run(SEED..SEED + 1)` repeats it alone.

mod checks;
mod cluster;
mod event;
mod executor;
mod faults;
mod fleet;
mod git;
mod history;
mod world;

use std::{
    collections::BTreeSet,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};

pub(super) use self::{
    cluster::{Clusters, foreign_owner, owner},
    event::What,
    faults::Faults,
    git::{config_map, deployment, hook, kept_config_map, manifest, name, object_ref},
    world::World,
};

// `plan/` may start no threads, so two tests share the seeds and the test runner gives each a core.
#[test]
fn the_promises_hold_in_histories_0_to_4999() {
    assert_all_exercised(&run(0..5_000));
}

#[test]
fn the_promises_hold_in_histories_5000_to_9999() {
    assert_all_exercised(&run(5_000..10_000));
}

/// Gives every kind of event that occurred.
fn run(seeds: Range<u64>) -> BTreeSet<What> {
    let mut occurred = BTreeSet::new();
    for seed in seeds {
        let mut world = World::default();
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| history::play(seed, &mut world))) {
            let message = panic.downcast_ref::<String>().map_or("see the panic above", String::as_str);
            let events: Vec<_> = world.events.iter().map(ToString::to_string).collect();
            panic!("seed {seed}: {message}\n{}", events.join("\n"));
        }
        occurred.extend(world.events.iter().map(|event| event.what));
    }
    occurred
}

/// The checks prove nothing about a case that no history reaches.
fn assert_all_exercised(occurred: &BTreeSet<What>) {
    let missing: Vec<_> = What::IN_HISTORIES.iter().filter(|what| !occurred.contains(what)).collect();
    assert!(missing.is_empty(), "no history had {missing:?}");
}
