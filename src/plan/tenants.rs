//! A release that runs as an account cannot remove its objects once that account has lost its rights.

use serde_json::Value;

use super::{ObjectRef, Stale};
use crate::config::{ServiceAccount, UnitName};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Another release that runs as an account, and has objects left to remove on this cluster.
pub struct Tenant {
    pub release: UnitName,
    pub account: ServiceAccount,
}

impl Tenant {
    /// Whether `object` is its account, a binding of that, or the role of such a binding among `all`.
    pub(super) fn needs(&self, object: &Stale, all: &[Stale]) -> bool {
        let ObjectRef { id, .. } = &object.object_ref;
        match id.kind.pair() {
            ("", "ServiceAccount") => self.is(id.namespace.as_deref(), &id.name),
            (RBAC, "Role" | "ClusterRole") => all.iter().any(|binding| {
                let role = binding.live.as_ref().map_or(&Value::Null, |live| &live.0["roleRef"]);
                let is_in_reach = id.namespace.is_none() || id.namespace == binding.object_ref.id.namespace;
                role["kind"] == *id.kind.kind
                    && role["name"] == *id.name
                    && is_in_reach
                    && self.is_bound_by(binding)
            }),
            _ => self.is_bound_by(object),
        }
    }

    fn is(&self, namespace: Option<&str>, name: &str) -> bool {
        namespace == Some(&*self.account.namespace) && name == self.account.name
    }

    fn is_bound_by(&self, binding: &Stale) -> bool {
        let (id, ServiceAccount { namespace, name }) = (&binding.object_ref.id, &self.account);
        let Some(live) = binding.live.as_ref().filter(|_| &*id.kind.group == RBAC) else { return false };
        live.0["subjects"].as_array().into_iter().flatten().any(|subject| {
            let named = subject["name"].as_str().unwrap_or_default();
            match subject["kind"].as_str() {
                Some("ServiceAccount") => {
                    self.is(subject["namespace"].as_str().or(id.namespace.as_deref()), named)
                }
                Some("User") => named == format!("system:serviceaccount:{namespace}:{name}"),
                _ => {
                    named == "system:serviceaccounts"
                        || named == format!("system:serviceaccounts:{namespace}")
                }
            }
        })
    }
}
