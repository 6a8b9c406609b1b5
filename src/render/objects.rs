//! Documents to objects: lists flattened, repeats merged, limits kept.

use std::{collections::HashMap, sync::Arc};

use serde_json::Value;

use super::{Error, Rendered, error::Problems, sops};
use crate::{
    manifest::{Invalid, Object, Objects, Origin, limits, yaml},
    release::variables::{OPENING, any_text},
};

/// Reports merge the warnings that repeat, so there is room to count one for each object.
const WARNINGS_SHOWN: usize = limits::OBJECTS;

#[derive(Default)]
pub struct Batch {
    pub objects: Vec<Arc<Object>>,
    pub unfilled: Vec<Arc<Unfilled>>,
    /// What a kustomization's `helmCharts` made, before kustomize changed it.
    pub from_charts: Vec<Arc<Object>>,
    pub problems: Problems,
    pub warnings: Vec<String>,
    bytes: usize,
    was_full: bool,
}

/// A document that must have its variables filled before it becomes an object: it is not valid with them, or
/// they are in `stringData`, which an object has in base64. If the release fills none, it is taken as written.
pub struct Unfilled {
    pub value: Value,
    pub origin: Origin,
    pub encryption: Encryption,
}

/// Whether a document holds decrypted or still encrypted values.
#[derive(Clone, Copy, PartialEq)]
pub enum Encryption {
    Clear,
    /// It holds decrypted values.
    Decrypted,
    /// It may hold `ENC[...]` values, and is only ever shown.
    Masked,
}

impl Batch {
    /// Also gives the place of a Release that it left out: a base may lie among the manifests that it describes.
    pub fn of_manifest(name: &str, text: &str) -> (Self, Option<Origin>) {
        let (mut batch, mut base) = (Self::default(), None);
        let file: Arc<str> = name.into();
        batch.each_document(name, text, |batch, document| {
            let origin = Origin { file: file.clone(), line: Some(document.line) };
            if is_release(&document.value) && !is_misspelt_release_file(name) {
                base.get_or_insert(origin);
            } else {
                batch.add(document.value, &origin, Encryption::Clear);
            }
        });
        batch.objects.shrink_to_fit();
        (batch, base)
    }

    /// Reads a file from the repository, noting its syntax errors and repeated keys.
    pub fn each_document(&mut self, name: &str, text: &str, mut take: impl FnMut(&mut Self, yaml::Document)) {
        for document in yaml::Reader::new(text) {
            match document {
                _ if self.is_full() => return,
                Ok(document) => {
                    let room = WARNINGS_SHOWN.saturating_sub(self.warnings.len());
                    self.warnings.extend(document.warnings(name).take(room));
                    take(self, document);
                }
                Err(error) => self.problems.add(error.in_file(name)),
            }
        }
    }

    pub fn add(&mut self, mut value: Value, origin: &Origin, encryption: Encryption) {
        if let Some(items) = take_items(&mut value) {
            return items.into_iter().for_each(|item| self.add(item, origin, encryption));
        }
        let has_variables = |value: &Value| any_text(value, &mut |text| text.contains(OPENING));
        if has_variables(&value["stringData"])
            || has_variables(&value) && object(value.clone(), origin, encryption).is_err()
        {
            self.push_unfilled(Arc::new(Unfilled { value, origin: origin.clone(), encryption }));
        } else {
            self.add_as_written(value, origin, encryption);
        }
    }

    /// For a document in which `${` is only text.
    pub fn add_as_written(&mut self, mut value: Value, origin: &Origin, encryption: Encryption) {
        if let Some(items) = take_items(&mut value) {
            return items.into_iter().for_each(|item| self.add_as_written(item, origin, encryption));
        }
        match object(value, origin, encryption) {
            Ok(object) => self.push(Arc::new(object)),
            Err(cause) => self.problems.add(format!("{origin}: {cause}")),
        }
    }

    pub fn push(&mut self, object: Arc<Object>) {
        if !self.is_full() {
            self.bytes += object.json().len();
            self.objects.push(object);
        }
    }

    pub fn push_unfilled(&mut self, document: Arc<Unfilled>) {
        if !self.is_full() {
            self.bytes += document.value.to_string().len();
            self.unfilled.push(document);
        }
    }

    /// Without its problems and warnings.
    pub fn add_content_of(&mut self, other: &Self) {
        other.objects.iter().for_each(|object| self.push(object.clone()));
        other.unfilled.iter().for_each(|document| self.push_unfilled(document.clone()));
        // What a full batch has dropped must not pass for absent.
        self.was_full |= other.is_full();
    }

    /// Leaves the problems and warnings.
    pub fn take_content(&mut self) -> (Vec<Arc<Object>>, Vec<Arc<Unfilled>>) {
        (self.was_full, self.bytes) = (self.is_full(), 0);
        (std::mem::take(&mut self.objects), std::mem::take(&mut self.unfilled))
    }

    pub fn take_unfilled(&mut self) -> Self {
        let (objects, unfilled) = self.take_content();
        objects.into_iter().for_each(|object| self.push(object));
        Self { unfilled, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.unfilled.is_empty()
    }

    pub fn extend(&mut self, other: &Self) {
        self.add_content_of(other);
        self.from_charts.extend_from_slice(&other.from_charts);
        self.problems.extend(&other.problems);
        self.warnings.extend_from_slice(&other.warnings);
    }

    /// Past a limit, which `finish` reports.
    pub fn is_full(&self) -> bool {
        self.was_full
            || self.objects.len() + self.unfilled.len() > limits::OBJECTS
            || self.bytes > limits::OUTPUT.bytes()
    }

    /// Keeps the last of the objects that have one identity, with a warning for each that differs from it.
    pub fn without_repeats(mut self, namespace: &str) -> Self {
        for document in self.take_unfilled().unfilled {
            self.add_as_written(document.value.clone(), &document.origin, document.encryption);
        }
        let (objects, mut seen) = (self.take_content().0, HashMap::<_, Vec<&Arc<Object>>>::new());
        for object in objects.iter().rev() {
            let own = object.namespace.as_deref().unwrap_or(namespace);
            let own = (object.kind.is_namespaced() != Some(false)).then_some(own);
            let later = seen.entry((&object.kind, own, &object.name)).or_default();
            match later.iter().find(|later| phases(later) == phases(object)) {
                Some(later) if same_content(later, object) => {}
                Some(later) => self
                    .warnings
                    .push(format!("{object:?} is declared again at {}, which counts", later.origin)),
                None => {
                    later.push(object);
                    self.push(object.clone());
                }
            }
        }
        self
    }

    pub fn finish(mut self, namespace: &str) -> Result<Rendered, Error> {
        for document in self.take_unfilled().unfilled {
            self.add_as_written(document.value.clone(), &document.origin, document.encryption);
        }
        if self.is_full() {
            let (count, size) = (limits::OBJECTS, limits::OUTPUT);
            return Err(Error::invalid(format!(
                "the release is past the limit of {count} objects or {size}; split it"
            )));
        }
        let mut seen: HashMap<_, Vec<&Arc<Object>>> = HashMap::with_capacity(self.objects.len());
        let mut kept = Vec::with_capacity(self.objects.len());
        for object in
            self.objects.iter().filter(|object| phases(object).is_none_or(|phases| !phases.is_empty()))
        {
            let id = (&object.kind, object.namespace.as_deref().unwrap_or(namespace), &object.name);
            let same_name = seen.entry(id).or_default();
            // Charts give one name to hooks of different phases, and to a hook and the object that replaces it.
            match same_name.iter().find(|first| phases(first) == phases(object)) {
                None => {
                    same_name.push(object);
                    kept.push(object.clone());
                }
                Some(first) if same_content(first, object) => {}
                Some(first) => self.problems.add(format!(
                    "{}: {}/{} is declared twice with different content, here and at {}; remove one",
                    object.origin, object.kind.kind, object.name, first.origin
                )),
            }
        }
        self.problems.check()?;
        self.warnings.dedup();
        self.warnings.truncate(WARNINGS_SHOWN);
        Ok(Rendered { objects: Objects::new(kept), warnings: self.warnings })
    }
}

fn phases(object: &Object) -> Option<&[impl PartialEq]> {
    object.markers.hook.as_ref().map(|hook| hook.phases.as_slice())
}

fn same_content(first: &Object, second: &Object) -> bool {
    let without_namespace = |object: &Object| {
        let mut value = object.to_value();
        value["metadata"]["namespace"] = Value::Null;
        value
    };
    first.digest == second.digest || without_namespace(first) == without_namespace(second)
}

/// The items of a `*List`. Those of a typed list may leave their type out, as the API server does.
pub fn take_items(list: &mut Value) -> Option<Vec<Value>> {
    let kind = list["kind"].as_str()?.strip_suffix("List")?.to_owned();
    let api_version = list["apiVersion"].clone();
    let mut items = match list.get_mut("items")? {
        Value::Array(items) => std::mem::take(items),
        Value::Null => Vec::new(),
        _ => return None,
    };
    items.retain(|item| !item.is_null());
    for fields in items.iter_mut().filter_map(Value::as_object_mut) {
        if !kind.is_empty() && !fields.contains_key("kind") && !fields.contains_key("apiVersion") {
            fields.insert("kind".into(), kind.as_str().into());
            fields.insert("apiVersion".into(), api_version.clone());
        }
    }
    Some(items)
}

pub const MISPLACED_RELEASE: &str = "a Release belongs in a file named moorline.yaml";

fn is_release(document: &Value) -> bool {
    document["kind"] == "Release" && document["apiVersion"] == "moorline.dev/v1"
}

fn is_misspelt_release_file(path: &str) -> bool {
    strsim::damerau_levenshtein(path.rsplit('/').next().unwrap_or(path), "moorline.yaml") <= 2
}

fn object(value: Value, origin: &Origin, encryption: Encryption) -> Result<Object, String> {
    if is_release(&value) {
        return Err(MISPLACED_RELEASE.into());
    }
    if encryption != Encryption::Masked && sops::is_still_encrypted(&value) {
        return Err("this object has encrypted values, but is not in a whole file as sops wrote it".into());
    }
    let mut object = Object::new(value, origin.clone()).map_err(|error| match error {
        Invalid::Malformed(field, _) if encryption == Encryption::Decrypted => {
            format!("{field} is not valid")
        }
        Invalid::Marker(_) if encryption == Encryption::Decrypted => {
            "a wave, hook or prune annotation is not valid".into()
        }
        other => other.to_string(),
    })?;
    object.decrypted = encryption == Encryption::Decrypted;
    Ok(object)
}
