//! Sequences of commits and commands that chance alone would almost never put together.
//!
//! They assert nothing: the oracle judges them like any other part of a history.

use super::git::{Flaw, Release};
use super::history::History;
use super::objects::*;
use super::place::*;
use crate::support::*;

pub const EPISODES: [fn(&mut History); 8] = [
    adopt_a_secret_with_other_values,
    drop_most_of_a_repository,
    remove_a_dependency_with_the_status_objects_gone,
    upgrade_and_remove_a_chart,
    roll_back_over_a_replacement,
    make_an_approved_claim_again,
    roll_back_to_an_object_that_is_taken,
    remove_a_chart_with_approval,
];

impl History {
    /// A release that depends on nothing, under a name that is free if there is one, on a mended repository.
    fn new_release(&mut self, repository: Name, cluster: Name, objects: &[Value]) -> ReleaseId {
        self.mend(repository);
        let ids = RELEASES.map(|name| ReleaseId { repository, name });
        let free = ids.into_iter().find(|id| !self.git.releases.contains_key(id));
        let id = free.unwrap_or_else(|| self.git.any(repository, &mut self.random));
        self.git.releases.insert(id, Release::on(cluster));
        self.tell(format!("declare {id:?} afresh on {cluster}"));
        self.put(id, objects);
        id
    }

    fn put(&mut self, id: ReleaseId, objects: &[Value]) {
        for object in objects {
            self.git.release(id).put(object.clone());
            self.tell(format!("put {object} in {id:?}"));
        }
    }

    fn remove(&mut self, id: ReleaseId) {
        self.git.remove(id);
        self.tell(format!("remove {id:?}"));
    }

    fn any_place(&mut self) -> (Name, Name) {
        (self.random.choice(REPOSITORIES).unwrap(), self.random.choice([HOME, EDGE]).unwrap())
    }

    fn new_chart(&mut self, hooks: &[(&str, &str, &str)]) -> ReleaseId {
        let id = self.new_release(BASE, HOME, &[config_map("chart", "v0")]);
        let number = self.git.chart(id).number;
        self.put(
            id,
            &Vec::from_iter(hooks.iter().map(|(kind, events, policy)| hook(number, kind, events, policy))),
        );
        id
    }
}

/// Neither cluster loses more than 10 objects, so only their sum calls for a hold. One release is a slow chart,
/// so that the other is ready to prune well before the sum is known.
fn drop_most_of_a_repository(history: &mut History) {
    let (repository, _) = history.any_place();
    let ids =
        [HOME, EDGE].map(|cluster| history.new_release(repository, cluster, &[config_map("rest", "v0")]));
    let chart = history.random.choice(ids).unwrap();
    history.git.chart(chart);
    history.tell(format!("make {chart:?} a chart"));
    for id in ids {
        let count = history.random.u8(8..=10);
        (0..count).for_each(|number| history.git.release(id).put(config_map(&format!("bulk{number}"), "v0")));
        history.tell(format!("add {count} ConfigMaps to {id:?}"));
    }
    history.deploy(&[repository], false);
    for id in ids {
        history.git.release(id).objects.retain(|key, _| !key.contains("bulk"));
    }
    history.tell("drop them again, with a slow Helm".to_owned());
    history.is_helm_slow = true;
    history.deploy(&[repository], false);
    if history.random.bool() {
        history.approve(ids[0]);
    }
}

fn remove_a_dependency_with_the_status_objects_gone(history: &mut History) {
    let ((_, first), (_, second)) = (history.any_place(), history.any_place());
    let dependency = history.new_release(BASE, first, &[config_map("db", "v0")]);
    history.deploy(&[BASE], false);
    let dependant = history.new_release(APPS, second, &[config_map("shop", "v0")]);
    history.git.release(dependant).depends_on = Some(dependency);
    history.tell(format!("make {dependant:?} depend on {dependency:?}"));
    history.deploy(&[APPS], false);
    history.delete_status_objects();
    history.remove(dependency);
    let approves = history.random.bool();
    history.deploy(&[BASE], approves);
}

fn upgrade_and_remove_a_chart(history: &mut History) {
    let id = history.new_chart(&[
        ("Secret", "pre-install", ""),
        ("ConfigMap", "pre-install,pre-upgrade", "hook-succeeded"),
        ("Job", "post-install", ""),
    ]);
    history.deploy(&[BASE], false);
    history.put(id, &[config_map("chart", "v1")]);
    history.deploy(&[BASE], false);
    history.remove(id);
    history.deploy(&[BASE], false);
}

fn remove_a_chart_with_approval(history: &mut History) {
    let id = history.new_chart(&[("Secret", "pre-install", ""), ("Pod", "pre-install,pre-upgrade", "")]);
    history.git.chart(id).crd = Some(history.site.crd());
    history.tell(format!("give {id:?} a CRD in crds/"));
    history.deploy(&[BASE], false);
    history.remove(id);
    history.deploy(&[BASE], true);
}

/// Only the second revision says that the object may be replaced.
fn roll_back_over_a_replacement(history: &mut History) {
    let (repository, cluster) = history.any_place();
    let form = |value| config_map("sealed", value).with("/immutable", true);
    let id = history.new_release(repository, cluster, &[form("v0")]);
    history.deploy(&[repository], false);
    history.put(id, &[form("v1").annotated(REPLACE, "true"), config_map("later", "v0")]);
    history.deploy(&[repository], false);
    history.roll_back(id, true);
    history.sync(&[repository], false);
    history.resume(id);
}

/// The rollback cannot be done, and so must not be recorded.
fn roll_back_to_an_object_that_is_taken(history: &mut History) {
    let (repository, cluster) = history.any_place();
    let taken = config_map("taken", "v0").with("/immutable", true);
    let id = history.new_release(repository, cluster, &[config_map("staying", "v0"), taken.clone()]);
    history.deploy(&[repository], false);
    history.git.release(id).objects.remove("ConfigMap/taken");
    history.tell(format!("drop ConfigMap/taken from {id:?}"));
    history.put(id, &[config_map("staying", "v1")]);
    history.deploy(&[repository], false);
    if !history.site.settled().contains_key(&Place::of(cluster, &taken)) {
        let other = with_value(taken, "v2");
        let other = if history.random.u8(..4) == 3 { of_another_instance(other, id) } else { other };
        let told = history.site.create_by_hand(cluster, &other);
        history.tell(told);
    }
    history.roll_back(id, true);
}

/// The hold is made while a release is broken, and the approved delete is refused, so the approval is left over.
fn make_an_approved_claim_again(history: &mut History) {
    let claim = volume_claim("data");
    let id = history.new_release(BASE, HOME, std::slice::from_ref(&claim));
    history.deploy(&[BASE], false);
    let broken = history.new_release(BASE, HOME, &[config_map("broken", "v0")]);
    history.git.release(broken).flaw = Some(Flaw::Yaml);
    history.git.release(id).objects.clear();
    history.tell(format!("break {broken:?}, and empty {id:?}"));
    history.deploy(&[BASE], false);
    history.approve_while_deletes_are_refused(id);
    let place = Place::of(HOME, &claim);
    if let Some(old) = history.site.settled().get(&place) {
        let deleted = history.site.delete_by_hand(&place);
        let same = claim.with("/metadata/labels", old["metadata"]["labels"].clone());
        let created = history.site.create_by_hand(HOME, &same);
        history.tell(format!("{deleted}, and {created}"));
        history.oracle.tally.count("approvals of an object that was then made again");
    }
    history.mend(BASE);
    history.deploy(&[BASE], false);
}

fn adopt_a_secret_with_other_values(history: &mut History) {
    let (repository, cluster) = history.any_place();
    let form = |value| with_value(object("v1", "Secret", "certificate"), value);
    let told = history.site.create_by_hand(cluster, &form("v0"));
    history.tell(told);
    let id = history.new_release(repository, cluster, &[form("v1"), config_map("authority", "v1")]);
    history.git.chart(id);
    history.tell(format!("make {id:?} a chart"));
    history.deploy(&[repository], false);
    if history.random.bool() {
        history.approve(id);
    }
}
