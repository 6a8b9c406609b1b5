//! A commit is held if it deletes more than 10 objects, and more than half of the repository's.

use std::{ops::Range, sync::Arc};

use super::simulation::{Faults, What, World, config_map, kept_config_map, name};
use crate::{
    manifest::Object,
    plan::{Action, HoldReason, Outcome},
};

fn config_maps(numbers: Range<usize>) -> impl Iterator<Item = Arc<Object>> {
    numbers.map(|number| config_map(&format!("map-{number}"), 1))
}

fn installed(releases: &[(&str, Range<usize>)]) -> World {
    let mut world = World::default();
    for (release, numbers) in releases {
        world.commit(release, config_maps(numbers.clone()));
    }
    world.sync(Faults::default());
    world
}

fn holds(outcomes: &[Outcome]) -> Vec<Action> {
    outcomes.iter().flat_map(Outcome::held).map(|step| step.action.clone()).collect()
}

fn all_held(stale: usize, total: usize) -> Vec<Action> {
    vec![Action::Hold(HoldReason::MassDelete { stale, total }); stale]
}

#[test]
fn deletes_are_held_only_if_they_are_more_than_ten_and_more_than_half() {
    for (stale, wanted, is_held) in
        [(1, 11, false), (10, 1, false), (11, 1, true), (11, 10, true), (11, 11, false)]
    {
        let total = stale + wanted;
        let mut world = installed(&[("shop", 0..total)]);
        world.commit("shop", config_maps(0..wanted));

        let outcomes = world.sync(Faults::default());

        let expected = if is_held { (all_held(stale, total), total) } else { (Vec::new(), wanted) };
        assert_eq!((holds(&outcomes), world.clusters.objects.len()), expected, "{stale} of {total}");
    }
}

#[test]
fn objects_that_are_marked_to_be_kept_do_not_count_as_deletes() {
    let mut world = World::default();
    let kept = (0..11).map(|number| kept_config_map(&format!("kept-{number}")));
    world.commit("shop", kept.chain(config_maps(0..2)));
    world.sync(Faults::default());
    world.commit("shop", config_maps(0..1));

    let outcomes = world.sync(Faults::default());

    assert_eq!(holds(&outcomes), []);
    let count = |what| world.events.iter().filter(|event| event.what == what).count();
    assert_eq!((count(What::Kept), count(What::Deleted)), (11, 1));
}

#[test]
fn objects_that_move_to_another_release_do_not_count_as_deletes() {
    let mut world = installed(&[("shop", 0..13)]);
    world.commit("shop", config_maps(0..1));
    world.commit("split", config_maps(2..13));

    let outcomes = world.sync(Faults::default());

    assert_eq!((holds(&outcomes), world.clusters.objects.len()), (Vec::new(), 12));
}

#[test]
fn deletes_are_counted_over_all_releases_and_clusters() {
    let mut world = World::default();
    world.commit("blog", config_maps(0..7));
    world.commit("shop", config_maps(7..14));
    world.git.get_mut(&name("shop")).unwrap().cluster = Some("edge".parse().unwrap());
    world.sync(Faults::default());
    world.commit("blog", config_maps(0..1));
    world.commit("shop", config_maps(7..8));

    let outcomes = world.sync(Faults::default());

    assert_eq!((holds(&outcomes), world.clusters.objects.len()), (all_held(12, 14), 14));
}

#[test]
fn a_mass_delete_stays_held_when_the_repository_grows_and_goes_once_approved() {
    let mut world = installed(&[("shop", 0..12)]);
    world.commit("shop", config_maps(0..1));
    world.sync(Faults::default());
    world.commit("blog", config_maps(100..130));
    world.sync(Faults::default());
    assert_eq!(holds(&world.sync(Faults::default())), all_held(11, 12));

    world.approve(&name("shop"), false);
    let outcomes = world.sync(Faults::default());

    assert_eq!((holds(&outcomes), world.clusters.objects.len()), (Vec::new(), 31));
}
