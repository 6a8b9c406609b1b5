//! Where the rights to a unit are looked for, besides the state namespace.

use crate::{
    config::{ClusterName, Namespace, ReleaseId},
    status::{ReleaseObject, release_object_name},
};

pub struct Scope {
    pub id: ReleaseId,
    /// Rights here serve only if the unit is on the cluster that holds the state.
    pub(super) namespace: Option<Namespace>,
    pub(super) cluster: Option<ClusterName>,
}

impl Scope {
    pub fn of(id: &ReleaseId, object: &ReleaseObject) -> Self {
        // A Flux or Argo CD object belongs to whoever has its namespace, wherever it deploys to.
        let namespace = match object.status.declared_by.as_ref().filter(|it| it.kind != "Release") {
            Some(declaring) => declaring.namespace.as_ref().and_then(|name| name.parse().ok()),
            None => object.summary.namespace.clone(),
        };
        Self { id: id.clone(), namespace, cluster: id.name.cluster().or(object.summary.cluster.clone()) }
    }

    /// For `resourceNames` in a Role.
    pub(super) fn object_name(&self) -> String {
        release_object_name(&self.id.repository, &self.id.name)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn the_declaring_object_s_namespace_takes_the_place_of_the_release_s_own() {
        let namespace = |declared_by: Value| {
            let mut object = ReleaseObject::default();
            object.summary.namespace = "shop".parse().ok();
            object.status.declared_by = serde_json::from_value(declared_by).unwrap();
            Scope::of(&"deploy/shop".parse().unwrap(), &object).namespace.map(|it| it.to_string())
        };
        let by = |kind: &str, namespace: Value| json!({"kind": kind, "namespace": namespace, "name": "shop"});
        assert_eq!(namespace(Value::Null).as_deref(), Some("shop"));
        assert_eq!(namespace(by("Release", Value::Null)).as_deref(), Some("shop"));
        assert_eq!(namespace(by("Kustomization", json!("apps"))).as_deref(), Some("apps"));
        assert_eq!(namespace(by("Application", Value::Null)), None);
    }
}
