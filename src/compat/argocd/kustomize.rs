//! A Kustomize source: the edits that Argo CD makes to the kustomization file before it builds.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{environment::Environment, source::KustomizeFields};
use crate::compat::kustomization::{append, set_by_name};

/// `kustomization` is a mapping.
pub fn edit(
    kustomization: &mut Value,
    fields: &KustomizeFields,
    environment: &Environment,
    is_missing: impl Fn(&str) -> bool,
) -> Result<(), String> {
    let replaced = [
        ("namePrefix", &fields.name_prefix),
        ("nameSuffix", &fields.name_suffix),
        ("namespace", &fields.namespace),
    ];
    for (field, value) in replaced.into_iter().filter(|(_, value)| !value.is_empty()) {
        kustomization[field] = value.as_str().into();
    }
    for written in &fields.images {
        let image = image(&environment.expand(written)?, &kustomization["images"]);
        set_by_name(
            kustomization,
            "images",
            image.ok_or(format!("kustomize.images: {written} changes nothing"))?,
        );
    }
    for replicas in &fields.replicas {
        let count = replicas.count.as_u64().or_else(|| replicas.count.as_str()?.parse().ok());
        let count =
            count.ok_or(format!("kustomize.replicas: the count of {} is no number", replicas.name))?;
        set_by_name(kustomization, "replicas", json!({"name": replicas.name, "count": count}));
    }
    let labels = expanded(&fields.common_labels, Some(environment))?;
    if !fields.label_without_selector {
        add_entries(kustomization, "commonLabels", labels, fields.force_common_labels)?;
    } else if !labels.is_empty() {
        append(
            kustomization,
            "labels",
            [json!({"pairs": labels, "includeTemplates": fields.label_include_templates})],
        );
    }
    let annotations =
        expanded(&fields.common_annotations, fields.common_annotations_envsubst.then_some(environment))?;
    add_entries(kustomization, "commonAnnotations", annotations, fields.force_common_annotations)?;
    append(kustomization, "patches", fields.patches.iter().cloned());
    let listed = kustomization["components"].as_array().cloned().unwrap_or_default();
    let wanted =
        fields.components.iter().filter(|path| !(fields.ignore_missing_components && is_missing(path)));
    append(kustomization, "components", wanted.map(|path| json!(path)).filter(|path| !listed.contains(path)));
    Ok(())
}

type Entries = BTreeMap<String, String>;

fn expanded(entries: &Entries, environment: Option<&Environment>) -> Result<Entries, String> {
    let Some(environment) = environment else { return Ok(entries.clone()) };
    entries.iter().map(|(key, value)| Ok((key.clone(), environment.expand(value)?))).collect()
}

fn add_entries(
    kustomization: &mut Value,
    field: &str,
    entries: Entries,
    overwrites: bool,
) -> Result<(), String> {
    for (key, value) in entries {
        let mut present = kustomization[field].as_object().cloned().unwrap_or_default();
        if present.insert(key.clone(), value.into()).is_some() && !overwrites {
            return Err(format!(
                "kustomize.{field}: the kustomization has {key} already, and it is not forced"
            ));
        }
        kustomization[field] = present.into();
    }
    Ok(())
}

/// Reads `[NAME=]IMAGE[:TAG][@DIGEST]`, as `kustomize edit set image` does. A `*` keeps what the file has.
fn image(written: &str, present: &Value) -> Option<Value> {
    let (name, new) = written.split_once('=').map_or((None, written), |(name, new)| (Some(name), new));
    let (new, digest) = new.split_once('@').unwrap_or((new, ""));
    let (new_name, tag) = new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((new, ""));
    let (name, new_name) = name.map_or((new_name, ""), |name| (name, new_name));
    let before = present.as_array().into_iter().flatten().find(|image| image["name"] == name);
    let mut image = json!({"name": name});
    for (field, value) in [("newName", new_name), ("newTag", tag), ("digest", digest)] {
        match (value, before.and_then(|before| before.get(field))) {
            ("*", Some(kept)) => image[field] = kept.clone(),
            ("" | "*", _) => {}
            (value, _) => image[field] = value.into(),
        }
    }
    (name != written).then_some(image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_are_read_as_kustomize_reads_them() {
        let present = json!([{"name": "web", "newName": "mirror/web", "newTag": "1"}]);
        for (written, expected) in [
            ("host:5000/a:2", json!({"name": "host:5000/a", "newTag": "2"})),
            ("a=host:5000/b", json!({"name": "a", "newName": "host:5000/b"})),
            ("a=b:2@sha256:ff", json!({"name": "a", "newName": "b", "newTag": "2", "digest": "sha256:ff"})),
            ("web=*:2", json!({"name": "web", "newName": "mirror/web", "newTag": "2"})),
            ("web:2", json!({"name": "web", "newTag": "2"})),
        ] {
            assert_eq!(image(written, &present), Some(expected), "{written}");
        }
        assert_eq!(image("web", &present), None);
    }
}
