//! The label and the annotation by which Argo CD knows an Application's objects.

use serde::Serialize;
use serde_json::Value;

use super::installation::Installation;
use crate::{
    compat::{Stop, refuse},
    manifest::{ARGO_CD_TRACKING, Object, ObjectId},
};

const DEFAULT_LABEL: &str = "app.kubernetes.io/instance";
const LONGEST_LABEL: usize = 63;

#[derive(Clone, PartialEq, Serialize)]
pub struct Tracking {
    instance: String,
    label: Option<String>,
    has_annotation: bool,
    installation_id: Option<String>,
}

/// An Application's name, with its namespace if that is not Argo CD's own.
pub fn instance_name(application: &ObjectId, installation: &Installation) -> String {
    match application.namespace.as_deref().filter(|own| *own != installation.namespace) {
        Some(namespace) => format!("{namespace}_{}", application.name),
        None => application.name.to_string(),
    }
}

impl Tracking {
    pub fn new(application: &ObjectId, installation: &Installation) -> Result<Self, Stop> {
        let default = if installation.is_version_2() { "label" } else { "annotation" };
        let method = installation.setting("application.resourceTrackingMethod").unwrap_or(default);
        let instance = instance_name(application, installation);
        if !matches!(method, "label" | "annotation" | "annotation+label") {
            return refuse(format!("argocd-cm: {method:?} is no application.resourceTrackingMethod"));
        } else if method == "label" && instance.len() > LONGEST_LABEL {
            return refuse("its name is too long for the label by which Argo CD is set to track objects");
        }
        let key = installation.setting("application.instanceLabelKey").unwrap_or(DEFAULT_LABEL);
        Ok(Self {
            instance,
            label: method.ends_with("label").then(|| key.to_owned()),
            has_annotation: method.starts_with("annotation"),
            installation_id: installation.setting("installationID").map(str::to_owned),
        })
    }

    /// `destination` is the Application's namespace, which stands in for a cluster-scoped object's too.
    pub fn mark(&self, object: &Object, value: &mut Value, destination: &str) {
        if object.kind.is_crd() {
            return;
        }
        let metadata = &mut value["metadata"];
        if let Some(key) = &self.label {
            let shortened = format!("{:.LONGEST_LABEL$}", self.instance);
            metadata["labels"][key] = shortened.trim_end_matches(['-', '.', '_']).into();
        }
        if self.has_annotation {
            let own = object.namespace.as_deref().filter(|_| object.kind.is_namespaced() != Some(false));
            let ((group, kind), namespace) = (object.kind.pair(), own.unwrap_or(destination));
            let id = format!("{}:{group}/{kind}:{namespace}/{}", self.instance, object.name);
            metadata["annotations"][ARGO_CD_TRACKING] = id.into();
            if let Some(id) = &self.installation_id {
                metadata["annotations"]["argocd.argoproj.io/installation-id"] = id.as_str().into();
            }
        }
    }
}
