//! Objects from `--assume`, which stand in for what the cluster would hold.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    config::ClustersFrom,
    manifest::{GroupKind, Live, Object, ObjectId, Origin, limits, yaml},
    release::{DataKind, DataRef},
    render::{self, Data},
};

#[derive(Debug, thiserror::Error)]
#[error("--assume: {0}")]
pub struct Error(String);

#[derive(Default)]
pub struct Assumed(Vec<Object>);

impl Assumed {
    /// Blocks.
    pub fn read(files: &[PathBuf]) -> Result<Self, Error> {
        let mut all = Self::default();
        files.iter().try_for_each(|file| all.add_file(file)).map_err(Error)?;
        Ok(all)
    }

    fn add_file(&mut self, path: &Path) -> Result<(), String> {
        let file: Arc<str> = path.display().to_string().into();
        let unreadable = |error| format!("cannot read {file}: {error}");
        let (mut bytes, limit) = (Vec::new(), limits::FILE.bytes() as u64);
        let mut start = std::io::Read::take(fs::File::open(path).map_err(unreadable)?, limit + 1);
        if std::io::copy(&mut start, &mut bytes).map_err(unreadable)? > limit {
            return Err(format!("{file} is larger than the limit of {} for one file", limits::FILE));
        }
        for mut document in yaml::read(&bytes).map_err(|error| error.in_file(&file))? {
            let origin = Origin { file: file.clone(), line: Some(document.line) };
            for value in render::take_items(&mut document.value).unwrap_or_else(|| vec![document.value]) {
                self.0.push(object(value, &origin).map_err(|cause| format!("{origin}: {cause}"))?);
            }
        }
        Ok(())
    }

    /// An object that names no namespace stands in for that of any release. Later ones win.
    pub(super) fn data(&self, wanted: DataRef, namespace: &str) -> Option<Data> {
        let id = ObjectId::new(GroupKind::new("", &wanted.kind.to_string()), Some(namespace), wanted.name);
        let object = self.0.iter().rfind(|object| object.is(&id, namespace))?;
        Some(Data::Found(wanted.kind.entries(&object.to_value())))
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.0.iter()
    }

    /// As for `data`.
    pub(super) fn get(&self, id: &ObjectId) -> Option<&Object> {
        self.0.iter().rfind(|object| object.is(id, id.namespace.as_deref().unwrap_or_default()))
    }

    /// The Secrets among them that `clustersFrom` selects.
    pub(super) fn cluster_secrets(&self, selections: &[ClustersFrom]) -> Vec<Live> {
        let selected = |object: &Object| {
            let mut secret = object.to_value();
            let labels = serde_json::from_value(secret["metadata"]["labels"].clone()).unwrap_or_default();
            let selects = |from: &ClustersFrom| {
                object.namespace.as_deref().is_none_or(|own| own == &*from.namespace)
                    && from.selector.matches(&labels)
            };
            let entries = DataKind::Secret.entries(&secret).into_iter();
            secret["data"] = entries.map(|(key, value)| (key, BASE64_STANDARD.encode(value))).collect();
            selections.iter().any(selects).then_some(Live(secret))
        };
        self.0.iter().filter(|object| object.kind.is_secret()).filter_map(selected).collect()
    }

    /// What the CRDs among them serve.
    pub(super) fn apis(&self) -> impl Iterator<Item = String> {
        let crds = self.0.iter().filter(|object| object.kind.is_crd());
        crds.flat_map(|crd| render::defined_apis(&crd.to_value()))
    }
}

fn object(value: Value, origin: &Origin) -> Result<Object, String> {
    if value["kind"].is_null() {
        return Err("this document is not a Kubernetes object".into());
    } else if value["sops"]["mac"].is_string() {
        return Err("this file is encrypted; give a decrypted copy, or stand-in values".into());
    }
    let object = Object::new(value, origin.clone()).map_err(|error| error.to_string())?;
    let (kind, cause) = match object.kind.pair() {
        ("", "ConfigMap") => (DataKind::ConfigMap, "is not text; put it in quotes"),
        ("", "Secret") => (DataKind::Secret, "is not base64; put plain text under stringData"),
        _ => return Ok(object),
    };
    let value = object.to_value();
    let readable = kind.entries(&value);
    let mut written = value["data"].as_object().into_iter().flatten();
    match written.find(|(key, text)| !(text.is_string() || text.is_null()) || !readable.contains_key(*key)) {
        Some((key, _)) => Err(format!("the value of data.{key} {cause}")),
        None => Ok(object),
    }
}
