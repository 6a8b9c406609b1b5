//! The fields in which a kustomization names files, folders and URLs.

use serde_json::Value;

use crate::manifest::yaml;

/// What a text in a kustomization refers to.
#[derive(Clone, Copy)]
pub enum Target {
    /// A manifest, or a folder with a kustomization.
    Resource,
    Yaml,
    /// A patch, or the path of one.
    InlineOrYaml,
    Data,
    /// `PATH` or `KEY=PATH`.
    KeyedData,
    /// As `KeyedData`, where a misplaced `KEY=VALUE` would be a secret.
    KeyedSecret,
    /// The settings of built-in generators or transformers.
    Plugins,
}

/// Lists are stepped through, so `patches.path` is the `path` of each patch.
pub const REFERENCES: [(&str, Target); 19] = [
    ("resources", Target::Resource),
    ("bases", Target::Resource),
    ("components", Target::Resource),
    ("crds", Target::Yaml),
    ("configurations", Target::Yaml),
    ("openapi.path", Target::Yaml),
    ("patches.path", Target::Yaml),
    ("patchesJson6902.path", Target::Yaml),
    ("patchesStrategicMerge", Target::InlineOrYaml),
    ("replacements.path", Target::Yaml),
    ("configMapGenerator.files", Target::KeyedData),
    ("configMapGenerator.envs", Target::Data),
    ("configMapGenerator.env", Target::Data),
    ("secretGenerator.files", Target::KeyedSecret),
    ("secretGenerator.envs", Target::Data),
    ("secretGenerator.env", Target::Data),
    ("generators", Target::Plugins),
    ("transformers", Target::Plugins),
    ("validators", Target::Plugins),
];
pub const PLUGIN_REFERENCES: [(&str, Target); 7] = [
    ("path", Target::Yaml),
    ("paths", Target::InlineOrYaml),
    ("replacements.path", Target::Yaml),
    ("targetFilePath", Target::Yaml),
    ("files", Target::KeyedSecret),
    ("envs", Target::Data),
    ("env", Target::Data),
];
pub const FIELDS_WITHOUT_REFERENCES: [&str; 18] = [
    // These two are taken out before kustomize runs.
    "helmCharts",
    "helmGlobals",
    "apiVersion",
    "kind",
    "metadata",
    "namePrefix",
    "nameSuffix",
    "namespace",
    "commonLabels",
    "labels",
    "commonAnnotations",
    "images",
    "imageTags",
    "replicas",
    "vars",
    "sortOptions",
    "generatorOptions",
    "buildMetadata",
];

/// The documents of a text that is itself YAML, and not a path.
pub fn inline(text: &str) -> Option<Vec<Value>> {
    let values: Vec<Value> =
        yaml::read(text.as_bytes()).ok()?.into_iter().map(|document| document.value).collect();
    (!values.is_empty() && values.iter().all(Value::is_object)).then_some(values)
}

/// Go matches JSON keys in any case, by Unicode's rules.
pub fn same_key(written: &str, known: &str) -> bool {
    written.to_lowercase().to_uppercase() == known.to_uppercase()
}

/// Calls `visit` with each text at a dotted path, and its JSON Pointer.
pub fn each_text(value: &mut Value, path: &str, pointer: String, visit: &mut dyn FnMut(&mut String, &str)) {
    let (first, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                each_text(item, path, format!("{pointer}/{index}"), visit);
            }
        }
        Value::Object(fields) if !path.is_empty() => {
            for (key, field) in fields.iter_mut().filter(|(key, _)| same_key(key, first)) {
                each_text(field, rest, format!("{pointer}/{key}"), visit);
            }
        }
        // Old kustomizations list the paths of patches directly.
        Value::String(text) if path.is_empty() || path == "path" => visit(text, &pointer),
        // kustomize would read a file named by a number, too.
        Value::Number(_) | Value::Bool(_) if path.is_empty() => {
            *value = value.to_string().into();
            each_text(value, path, pointer, visit);
        }
        _ => {}
    }
}
