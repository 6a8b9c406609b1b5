//! The promises of docs/safety.md. They are judged from the model, and use none of the planner's rules.

use super::{
    event::What,
    executor::{Render, Round},
    git::object_ref,
    world::World,
};
use crate::{
    config::UnitName,
    plan::{Hold, HoldReason, ObjectRef, Outcome},
};

/// Before a create or an update lands.
pub fn may_apply(round: &Round, unit: usize, target: &ObjectRef) {
    let (world, name) = (&*round.world, round.passes[unit].name());
    assert!(
        is_in_saved_inventory(world, name, target),
        "{name} writes {target} before it is in the saved inventory"
    );
    let is_foreign = world.clusters.objects.get(target).is_some_and(|live| live.is_foreign());
    assert!(!is_foreign, "{name} overwrites {target}, which is another repository's");
}

pub fn may_unlabel(round: &Round, unit: usize, target: &ObjectRef) {
    let (live, name) = (&round.world.clusters.objects[target], round.passes[unit].name());
    assert!(live.release() == Some(name), "{name} unlabels {target}, which is not its own");
}

/// Before a delete lands. `is_approved` if a person has approved it for the UID that the object has now.
pub fn may_delete(round: &Round, unit: usize, target: &ObjectRef, is_approved: bool) {
    let (world, pass) = (&*round.world, &round.passes[unit]);
    let (live, name) = (&world.clusters.objects[target], pass.name());
    assert!(live.release() == Some(name), "{name} deletes {target}, which is not its own");
    assert!(!live.is_kept, "{name} deletes {target}, which is marked to be kept");
    assert!(!pass.read_failed, "{name} deletes {target} after a read has failed");
    for (inner, live) in world.clusters.contents(target) {
        assert!(
            live.owner.is_none() && !live.is_kept,
            "{name} deletes {target}, and with it {inner}, which is owned or kept"
        );
    }
    if !is_approved {
        needs_no_approval(round, name, target);
    }
    // Without git, the approval is all that the planner can go by.
    if !round.faults.git_unreadable {
        is_known_to_be_unwanted(round, name, target, is_approved);
    }
}

fn needs_no_approval(round: &Round, name: &UnitName, target: &ObjectRef) {
    let (world, deletes) = (&*round.world, round.unapproved_deletes);
    let why = if holds_data(target) {
        "it holds data"
    } else if saved_hold(world, name, target).is_some() {
        "it is held"
    } else if round.faults.git_unreadable {
        "git cannot be read"
    } else if world.git.get(name).is_some_and(|release| release.objects.is_empty()) {
        "the release renders to nothing"
    } else if deletes > 10 && deletes * 2 > round.inventory_size {
        "this is a mass delete"
    } else {
        return;
    };
    panic!("{name} deletes {target} with no approval for its UID, though {why}");
}

fn is_known_to_be_unwanted(round: &Round, name: &UnitName, target: &ObjectRef, is_approved: bool) {
    let world = &*round.world;
    for pass in &round.passes {
        let other = pass.name();
        let Some(release) = world.git.get(other) else { continue };
        let is_known = match pass.render {
            Render::Done => true,
            Render::ClusterUnreachable => release.cluster != target.cluster,
            Render::Unknown => false,
        };
        // An approval ends the wait for a release that has never been deployed.
        if !is_known && is_approved && world.saved.get(other).is_none_or(|it| it.record.revisions.is_empty())
        {
            continue;
        }
        assert!(is_known, "{name} deletes {target} while it is unknown what {other} wants");
        assert!(!release.wants(target), "{name} deletes {target}, which {other} wants");
        let wants_contents = release.cluster == target.cluster
            && release.objects.iter().any(|object| object.namespace.as_ref() == Some(&target.id.name));
        assert!(!wants_contents, "{name} deletes {target}, in which {other} wants an object");
    }
}

/// After a round that did not crash. A pass that has no outcome waits for another release for ever.
pub fn every_pass_ended(names: &[UnitName], outcomes: &[Outcome]) {
    for name in names {
        assert!(
            outcomes.iter().any(|outcome| outcome.release.name == *name),
            "the pass of {name} never ends"
        );
    }
}

/// After every round, however it ended.
pub fn no_orphans(world: &World) {
    for (target, live) in &world.clusters.objects {
        if let Some(name) = live.release() {
            assert!(
                is_in_saved_inventory(world, name, target),
                "{target} has the labels of {name}, whose saved inventory lacks it"
            );
        }
    }
}

/// After an undisturbed round.
pub fn converged(world: &World, outcomes: &[Outcome]) {
    for Outcome { release, errors, .. } in outcomes {
        assert!(errors.is_empty(), "{release} fails in an undisturbed round: {errors:?}");
    }
    for (name, release) in &world.git {
        for object in &release.objects {
            let target = object_ref(&release.cluster, object);
            let live = world.clusters.objects.get(&target);
            let matches =
                live.is_some_and(|live| live.release() == Some(name) && live.content == Some(object.digest));
            assert!(matches, "{target} is not as {name} wants it");
        }
    }
    for (target, live) in &world.clusters.objects {
        let Some(name) = live.release() else { continue };
        let is_wanted = || world.git.get(name).is_some_and(|release| release.wants(target));
        let awaits_person =
            |hold: &Hold| hold.approval.is_none() && (holds_data(target) || hold.reason.is_blanket());
        assert!(
            is_wanted() || saved_hold(world, name, target).is_some_and(awaits_person),
            "{name} leaves {target}, which is neither wanted nor held"
        );
    }
}

/// For a round that follows an undisturbed one. Its events begin at `first_event`.
pub fn nothing_written(world: &World, first_event: usize) {
    // Such a hold lists what is in the Namespace, and another release may have added to that since.
    let lists_contents = |name: &UnitName| {
        world.saved[name].record.holds.values().any(|hold| matches!(hold.reason, HoldReason::InUse { .. }))
    };
    for event in &world.events[first_event..] {
        let is_write = match event.what {
            What::Saved => !event.release.as_ref().is_some_and(lists_contents),
            what => what == What::StateRemoved || what.writes_object(),
        };
        assert!(!is_write, "a second round still writes: {event}");
    }
}

fn holds_data(target: &ObjectRef) -> bool {
    matches!(&*target.id.kind.kind, "Namespace" | "PersistentVolumeClaim")
}

fn is_in_saved_inventory(world: &World, name: &UnitName, target: &ObjectRef) -> bool {
    world.saved.get(name).is_some_and(|saved| saved.inventory.contains_key(target))
}

fn saved_hold<'a>(world: &'a World, name: &UnitName, target: &ObjectRef) -> Option<&'a Hold> {
    world.saved.get(name)?.record.holds.get(target).filter(|hold| hold.is_step())
}
