//! Losing the planner's memory may cost requests, and must change no decision.

use serde_json::json;

use super::simulation::{Faults, World, manifest, name};
use crate::plan::{HoldReason, Mode};

fn hold_reasons(world: &World) -> Vec<HoldReason> {
    world.saved[&name("shop")].record.holds.values().map(|hold| hold.reason.clone()).collect()
}

/// A person who approves the delete must be told that it destroys data.
#[test]
fn a_hold_that_was_saved_before_its_object_was_read_is_judged_after_a_restart() {
    let mut world = World::default();
    world.mode = Mode::Daemon;
    world.commit("shop", [manifest("PersistentVolumeClaim", Some("default"), "data", 1, json!({}))]);
    world.sync(Faults::default());
    world.commit("shop", []);
    world.sync(Faults { crash_after_writes: Some(1), ..Faults::default() });
    assert_eq!(hold_reasons(&world), [HoldReason::RendersNothing]);

    world.sync(Faults::default());

    assert_eq!(hold_reasons(&world), [HoldReason::Volume]);
}
