//! The things that people do to the clusters by hand. Each says what it did.

use fastrand::Rng;

use super::objects::*;
use super::place::*;
use super::site::Site;
use crate::support::*;

impl Site {
    /// `None` if what was drawn does not fit.
    pub fn meddle(&self, live: &Live, random: &mut Rng) -> Option<String> {
        let (place, object) = pick(random, live.iter().filter(|(at, _)| !at.is_hook() && !at.is_crd()))?;
        let edit = |what: &str, patch: Value| {
            let namespace = &self.world.namespace;
            self.api(place.cluster).patch("kubectl-edit", place.kind(), namespace, place.name(), &patch);
            Some(format!("{what} {place:?} by hand"))
        };
        match random.u8(..9) {
            0 | 1 if place.kind() == "ConfigMap" && object["immutable"] != true => {
                edit("change", json!({"data": {"key": "edited"}}))
            }
            2 => edit("add a field to", json!({}).annotated(EXTRA, "1")),
            3 => edit("protect", json!({}).annotated(PRUNE, "never")),
            4 => edit("unlabel", json!({"metadata": {"labels": null}})),
            5 => Some(self.delete_by_hand(place)),
            sort @ 6.. => {
                let mut stranger = any_object(random, place.cluster == HOME);
                if sort == 8 {
                    stranger = of_another_instance(stranger, owner(object)?);
                }
                let is_free = !live.contains_key(&Place::of(place.cluster, &stranger));
                is_free.then(|| self.create_by_hand(place.cluster, &stranger))
            }
            _ => None,
        }
    }

    pub fn create_by_hand(&self, cluster: Name, object: &Value) -> String {
        self.api(cluster).create("kubectl-create", &self.world.namespace, object);
        format!(
            "create {:?} by hand, with the labels {}",
            Place::of(cluster, object),
            object["metadata"]["labels"]
        )
    }

    pub fn delete_by_hand(&self, place: &Place) -> String {
        let (api, namespace) = (self.api(place.cluster), &self.world.namespace);
        api.delete(place.kind(), namespace, place.name());
        eventually("it to go", || api.get(place.kind(), namespace, place.name()).is_none());
        format!("delete {place:?} by hand")
    }

    pub fn delete_status_objects(&self) -> String {
        let kinds = "releases.moorline.dev,repositories.moorline.dev";
        let kubectl = self.world.tool(tools::KUBECTL).args(&["-n", &self.world.state_namespace]);
        kubectl.args(&["delete", kinds, "--all", "--wait=false"]).run().exits(0);
        "delete the status objects with kubectl".to_owned()
    }
}
