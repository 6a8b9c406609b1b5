//! Which objects are Flux's or Argo CD's own. Those are read, and never applied or pruned.

use serde_json::Value;

use crate::{
    config::Tool,
    manifest::{GroupKind, Hasher},
};

/// Values that the tools' CRDs fill in, by the name of their field.
const DEFAULTS: [(&str, &str); 15] = [
    ("suspend", "false"),
    ("recurse", "false"),
    ("force", "false"),
    ("optional", "false"),
    ("literal", "false"),
    ("timeout", "\"60s\""),
    ("interval", "\"1m\""),
    ("provider", "\"generic\""),
    ("provider", "\"cosign\""),
    ("mode", "\"HEAD\""),
    ("version", "\"*\""),
    ("reconcileStrategy", "\"ChartVersion\""),
    ("deletionPropagation", "\"background\""),
    ("substituteStrategy", "\"WithVariables\""),
    ("valuesKey", "\"values.yaml\""),
];

/// Whether the tool's own CRDs define the kind.
pub fn is_tool_kind(tool: Tool, kind: &GroupKind) -> bool {
    match tool {
        Tool::Flux => is_flux_group(&kind.group),
        // Argo Rollouts and Argo Workflows have the same group.
        Tool::ArgoCd => {
            matches!(kind.pair(), ("argoproj.io", "Application" | "ApplicationSet" | "AppProject"))
        }
    }
}

fn is_flux_group(group: &str) -> bool {
    group.ends_with(".toolkit.fluxcd.io")
        || matches!(group, "source.extensions.fluxcd.io" | "fluxcd.controlplane.io")
}

/// Whether the object is of one of the tool's kinds, or part of its installation.
pub fn is_tool_object(tool: Tool, kind: &GroupKind, object: &Value) -> bool {
    if kind.is_crd() {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        return is_tool_kind(tool, &GroupKind::new(text("/spec/group"), text("/spec/names/kind")));
    }
    let label = |key: &str| object["metadata"]["labels"][format!("app.kubernetes.io/{key}")].as_str();
    let is_installed = match tool {
        // People give their dashboards, alerts and keys for Flux these labels too.
        Tool::Flux => {
            (label("part-of") == Some("flux") || label("name") == Some("flux-operator"))
                && kind.is_built_in()
                && !matches!(kind.pair(), ("", "ConfigMap" | "Secret") | (_, "Ingress"))
        }
        Tool::ArgoCd => label("part-of") == Some("argocd") && kind.is_built_in(),
    };
    is_installed || is_tool_kind(tool, kind)
}

/// Equal for one of the tool's objects in git and in the cluster, if their specs are. People who may not read
/// Secrets see it, so it is too short to test a guess of a secret value against.
pub fn spec_digest(object: &Value) -> String {
    let is_argo_cds = object["apiVersion"].as_str().is_some_and(|it| it.starts_with("argoproj.io/"));
    let spec =
        if is_argo_cds { without_empty_fields(&object["spec"]) } else { without_defaults(&object["spec"]) };
    format!("{:.4}", Hasher::default().add_json(&spec).finish())
}

/// Argo CD writes its objects back from Go's structs, which drop most empty fields and add some.
fn without_empty_fields(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_empty_fields).collect(),
        Value::Object(fields) => {
            let kept = |(key, field): (&String, &Value)| {
                let field = if key == "valuesObject" { field.clone() } else { without_empty_fields(field) };
                let is_empty = match (key.as_str(), field.to_string().as_str()) {
                    ("automated" | "clusters" | "plugin", "{}") | ("enabled", "false") => false,
                    (_, "null" | "false" | "\"\"" | "[]" | "{}") | ("project", "\"default\"") => true,
                    _ => false,
                };
                (!is_empty).then(|| (key.clone(), field))
            };
            fields.iter().filter_map(kept).collect()
        }
        other => other.clone(),
    }
}

fn without_defaults(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_defaults).collect(),
        Value::Object(fields) => {
            let is_default = |key: &str, value: &Value| {
                let mut defaults = DEFAULTS.iter().filter(|(name, _)| *name == key);
                value.is_null()
                    || defaults.any(|(_, json)| json.parse::<Value>().is_ok_and(|default| default == *value))
            };
            let written = fields.iter().filter(|(key, value)| !is_default(key, value));
            let field = |(key, value): (&String, &Value)| {
                // To a chart, `force: false` or a null is not the same as no value.
                let is_chart_values = matches!(key.as_str(), "values" | "valuesObject");
                (key.clone(), if is_chart_values { value.clone() } else { without_defaults(value) })
            };
            written.map(field).collect()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_flux_itself_counts_as_its_installation() {
        let labelled = json!({"metadata": {"labels": {"app.kubernetes.io/part-of": "flux"}}});
        let is_own = |group, kind| is_tool_object(Tool::Flux, &GroupKind::new(group, kind), &labelled);
        assert!(is_own("apps", "Deployment") && is_own("", "Namespace"));
        assert!(!is_own("", "ConfigMap") && !is_own("monitoring.coreos.com", "PodMonitor"));
        assert!(!is_tool_object(Tool::Flux, &GroupKind::new("apps", "Deployment"), &json!({})));
    }

    #[test]
    fn the_servers_defaults_do_not_change_a_digest() {
        let digest = |spec: Value| spec_digest(&json!({"spec": spec}));
        assert_eq!(digest(json!({"path": "a"})), digest(json!({"path": "a", "force": false})));
        assert_ne!(digest(json!({"path": "a"})), digest(json!({"path": "a", "force": true})));
        assert_ne!(digest(json!({"values": {}})), digest(json!({"values": {"force": false}})));
    }
}
