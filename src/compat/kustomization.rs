//! Reading and editing a kustomization file, as both tools do before they build.

use serde_json::Value;

use crate::manifest::{EntryKind, RepoPath, Tree, yaml};

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub fn file_in(tree: &Tree, folder: &RepoPath) -> Result<Option<RepoPath>, String> {
    let entries = tree.list(folder).map_err(|error| error.to_string())?;
    let found =
        entries.iter().find(|entry| entry.kind != EntryKind::Folder && FILE_NAMES.contains(&&*entry.name));
    Ok(found.map(|entry| folder.child(&entry.name)))
}

pub fn read(tree: &Tree, file: &RepoPath) -> Result<Value, String> {
    let bytes = tree.resolve(&RepoPath::default(), file.as_str()).and_then(|node| tree.read(&node));
    let documents =
        yaml::read(&bytes.map_err(|error| error.to_string())?).map_err(|it| it.in_file(file.as_str()))?;
    let first = documents.into_iter().next().map(|document| document.value).filter(Value::is_object);
    first.ok_or_else(|| format!("{file} is empty, or is not a mapping"))
}

/// `kustomization` is a mapping.
pub fn append(kustomization: &mut Value, field: &str, added: impl IntoIterator<Item = Value>) {
    let mut items = kustomization[field].as_array().cloned().unwrap_or_default();
    items.extend(added);
    if !items.is_empty() {
        kustomization[field] = items.into();
    }
}

/// Replaces the entry of that `name`, or else appends this one.
pub fn set_by_name(kustomization: &mut Value, field: &str, entry: Value) {
    let mut present = kustomization.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten();
    match present.find(|known| known["name"] == entry["name"]) {
        Some(known) => *known = entry,
        None => append(kustomization, field, [entry]),
    }
}
