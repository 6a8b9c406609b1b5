//! Staged rollouts of one release to five clusters, with crashes, outages, bad commits and changing labels.
//!
//! A failure names its seed and lists that history's events. `run(SEED..SEED + 1)` repeats it alone.

mod checks;
mod executor;
mod scenarios;
mod world;

use std::{
    collections::BTreeSet,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};

use fastrand::Rng;

use self::world::{CLUSTERS, Outages, Seen, World};

#[test]
fn no_stage_is_skipped_and_no_soak_starts_afresh() {
    let seen = run(0..400);
    let missing: Vec<_> = Seen::ALL.iter().filter(|it| !seen.contains(it)).collect();
    assert!(missing.is_empty(), "no history had {missing:?}");
}

fn run(seeds: Range<u64>) -> BTreeSet<Seen> {
    let mut seen = BTreeSet::new();
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let mut world = World::new(rng.fork());
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| play(&mut rng, &mut world))) {
            let message = panic.downcast_ref::<String>().map_or("see the panic above", String::as_str);
            panic!("seed {seed}: {message}\n{:?}\n{}", world.stages, world.log.join("\n"));
        }
        seen.extend(world.seen);
    }
    seen
}

fn play(rng: &mut Rng, world: &mut World) {
    // The other half begin with the first install.
    if rng.bool() {
        converge(world);
    }
    for _ in 0..rng.usize(4..10) {
        match rng.u32(..10) {
            0..2 => world.push(true),
            2 => world.push(false),
            3 => world.toggle_label(rng.usize(..CLUSTERS.len())),
            4 => world.approve_revisions(|_| true),
            5 => world.approve_revisions(|cluster| cluster % 2 == 0),
            _ => {}
        }
        let crash_after_writes = (rng.u32(..3) == 0).then(|| rng.usize(1..10));
        let unreachable = (rng.u32(..4) == 0).then(|| rng.usize(..CLUSTERS.len()));
        world.sync(Outages { crash_after_writes, unreachable, ..Outages::default() });
    }
    world.select_all();
    world.push(true);
    converge(world);
}

/// A fix must get through, whatever went before.
fn converge(world: &mut World) {
    for _ in 0..16 {
        world.approve_revisions(|_| true);
        world.sync(Outages::default());
        if checks::is_converged(world) {
            return;
        }
    }
    panic!("the rollout does not end");
}
