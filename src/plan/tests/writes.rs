//! What `plan` makes of one desired object, given who has it and who else wants it.

use std::{collections::BTreeSet, sync::Arc};

use super::simulation::{Clusters, config_map, foreign_owner, name, object_ref, owner};
use crate::{
    manifest::{Objects, Owner},
    plan::{
        Action, Cause, DesiredObject, DesiredState, Entry, EntryState, Holds, Inventory, Plan, Policy,
        Sibling, Siblings, plan,
    },
};

fn desired(version: u32) -> DesiredObject {
    let object = config_map("settings", version);
    DesiredObject { object_ref: object_ref(&None, &object), object }
}

fn shop() -> Owner {
    owner(&name("shop"))
}

/// Release `shop` wants version 2 of the object.
#[derive(Default)]
struct Setting {
    clusters: Clusters,
    inventory: Inventory,
    also_wanted_by: Option<&'static str>,
    only_reports_drift: bool,
}

impl Setting {
    fn applied_by(owner: &Owner, version: u32) -> Self {
        let (mut setting, desired) = (Self::default(), desired(version));
        let fingerprint = setting.clusters.apply(&desired, owner).fingerprint;
        if *owner == shop() {
            let applied = EntryState::Applied { digest: desired.object.digest, fingerprint };
            setting.inventory.set(desired.object_ref, Some(Entry::new(&desired.object, applied)));
        }
        setting
    }

    fn edited_by_hand(mut self) -> Self {
        self.clusters.write(&desired(2).object_ref).content = None;
        self
    }

    fn plan(&self) -> Plan {
        let (desired, owner) = (desired(2), shop());
        let desired_state =
            DesiredState { objects: Objects::new(vec![desired.object.clone()]), ..DesiredState::default() };
        let sibling = |release| Sibling {
            name: name(release),
            desired_state: Some(desired_state.clone()),
            frozen: false,
            keeps_all: false,
            crds: None,
            inventory: Arc::default(),
        };
        let others = self.also_wanted_by.map(sibling).map(Arc::new).into_iter().collect();
        let policy = Policy {
            runs_hooks_only_with_changes: false,
            owner: &owner,
            desired_state: &desired_state,
            inventory: &self.inventory,
            siblings: &Siblings { others, ..Siblings::default() },
            holds: &Holds::new(),
            approves_all: false,
            abandoned: &BTreeSet::new(),
            has_chart: false,
            translated: None,
            takeover: crate::plan::tool_rules::Takeover::No,
            is_shadow: false,
            crds: None,
            writers: &[name("shop")],
            undeclared: false,
            prunes_first: false,
            awaits_dependencies: false,
            is_from_git: true,
            rolls_back: false,
            repairs: &|_| !self.only_reports_drift,
            due: &|_| Vec::new(),
        };
        let comparison = self.clusters.dry_run(&desired, &owner);
        plan(&policy, &[(desired, comparison)])
    }
}

fn writes(plan: &Plan) -> Vec<(Action, Cause)> {
    plan.writes.iter().map(|write| (write.step.action.clone(), write.step.cause)).collect()
}

#[test]
fn the_labels_on_the_live_object_decide_the_action() {
    for (setting, action) in [
        (Setting::default(), Action::Create),
        (Setting::default().edited_by_hand(), Action::Adopt),
        (Setting::applied_by(&shop(), 1), Action::Update),
        (Setting::applied_by(&owner(&name("blog")), 2), Action::Move { from: name("blog") }),
    ] {
        assert_eq!(writes(&setting.plan()), [(action, Cause::Commit)]);
    }
}

#[test]
fn an_object_that_matches_is_not_written() {
    let plan = Setting::applied_by(&shop(), 2).plan();

    assert_eq!((writes(&plan), plan.matched.len()), (Vec::new(), 1));
}

#[test]
fn drift_is_repaired_or_else_reported() {
    let drifted = || Setting::applied_by(&shop(), 2).edited_by_hand();

    let (repaired, reported) = (drifted().plan(), Setting { only_reports_drift: true, ..drifted() }.plan());

    assert_eq!((writes(&repaired), repaired.drift.len()), (vec![(Action::Update, Cause::Drift)], 0));
    assert_eq!((writes(&reported), reported.drift.len()), (Vec::new(), 1));
}

#[test]
fn an_object_that_someone_else_has_and_wants_is_rejected() {
    let of_blog = Setting { also_wanted_by: Some("blog"), ..Setting::applied_by(&owner(&name("blog")), 2) };
    for (setting, why) in [
        (of_blog, "release blog declares it too"),
        (Setting::applied_by(&foreign_owner(), 2), "(state namespace other)"),
    ] {
        let plan = setting.plan();

        assert_eq!(writes(&plan), [], "{why}");
        assert!(plan.rejections[0].message.contains(why), "{:?}", plan.rejections);
    }
}

#[test]
fn of_two_releases_that_declare_a_new_object_the_first_by_name_gets_it() {
    for (rival, writes, rejections) in [("blog", 0, 1), ("wiki", 1, 0)] {
        let plan = Setting { also_wanted_by: Some(rival), ..Setting::default() }.plan();

        assert_eq!((plan.writes.len(), plan.rejections.len()), (writes, rejections), "{rival}");
    }
}
