//! Reads one file of Releases.

use std::{collections::BTreeMap, fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};
use serde_path_to_error::Segment;

use super::{Broken, Dependency, ObjectDependency, Release, Spec, validate};
use crate::{
    config::ReleaseName,
    manifest::{Origin, RepoPath, yaml},
};

/// The one field of a written spec that is not in `Spec`: it is gone once the bases are merged.
const EXTENDS: &str = "extends";

/// A named set of objects that are applied, watched and pruned together.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "Release")]
struct Document {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Deserialize, JsonSchema)]
enum ApiVersion {
    #[serde(rename = "moorline.dev/v1")]
    V1,
}

#[derive(Deserialize, JsonSchema)]
enum Kind {
    Release,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Metadata {
    name: ReleaseName,
    #[serde(default)]
    labels: BTreeMap<String, String>,
}

/// The JSON Schema of a whole Release document.
pub fn schema() -> Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let mut schema: Value = generator.into_root_schema_for::<Document>().into();
    schema["definitions"]["Spec"]["properties"][EXTENDS] = json!({
        "description": "The Release that this one starts from: `FILE` or `FILE#NAME`, relative to this file.",
        "type": "string",
    });
    schema
}

/// Whether a file of this name declares releases.
pub fn is_release_file(name: &str) -> bool {
    name.eq_ignore_ascii_case("moorline.yaml") || name.eq_ignore_ascii_case("moorline.yml")
}

/// What one file declares.
#[derive(Default)]
pub struct Declarations {
    pub releases: Vec<Arc<Release>>,
    /// The Releases that need their bases to be complete.
    pub extending: Vec<Arc<Written>>,
    pub broken: Vec<Broken>,
    pub warnings: Vec<String>,
}

impl Declarations {
    pub fn unreadable(error: String) -> Self {
        Self { broken: vec![Broken { name: None, error }], ..Self::default() }
    }

    pub fn read(file: &RepoPath, bytes: &[u8]) -> Self {
        let mut all = Self::default();
        for written in read_documents(file, bytes) {
            match written {
                Ok(written) => all.add(written),
                Err(error) => all.broken.push(Broken { name: None, error }),
            }
        }
        all
    }

    fn add(&mut self, written: Written) {
        self.warnings.extend(written.warnings());
        if written.extends().is_some() {
            return self.extending.push(Arc::new(written));
        }
        match written.release_with(written.own_spec()) {
            Ok(release) => self.releases.push(release),
            Err(error) => self.broken.push(Broken { name: written.name(), error: written.message(&error) }),
        }
    }
}

/// One document as its file has it, not yet checked.
pub struct Written {
    pub file: RepoPath,
    pub document: yaml::Document,
}

/// A file's documents, or for those that are not YAML the error.
pub fn read_documents(file: &RepoPath, bytes: &[u8]) -> Vec<Result<Written, String>> {
    let text = match yaml::decode(bytes) {
        Ok(text) => text,
        Err(error) => return vec![Err(error.in_file(file.as_str()))],
    };
    let written = |document: Result<yaml::Document, yaml::Error>| {
        let mut document = document.map_err(|error| error.in_file(file.as_str()))?;
        drop_empty_fields(&mut document.value);
        Ok(Written { file: file.clone(), document })
    };
    yaml::Reader::new(&text).with_lines().map(written).collect()
}

impl Written {
    pub fn folder(&self) -> RepoPath {
        self.file.parent().unwrap_or_default()
    }

    pub fn written_name(&self) -> &str {
        self.document.value["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn name(&self) -> Option<ReleaseName> {
        self.written_name().parse().ok()
    }

    /// `FILE#NAME`.
    pub fn label(&self) -> String {
        format!("{}#{}", self.file, self.written_name().escape_debug())
    }

    pub fn is_at(&self, other: &Self) -> bool {
        (&self.file, self.document.line) == (&other.file, other.document.line)
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.document.warnings(self.file.as_str())
    }

    pub fn extends(&self) -> Option<&Value> {
        self.document.value["spec"].get(EXTENDS)
    }

    /// Its spec without `extends`.
    pub fn own_spec(&self) -> Value {
        let mut spec = self.document.value.get("spec").cloned().unwrap_or_else(|| json!({}));
        spec.as_object_mut().map(|fields| fields.remove(EXTENDS));
        spec
    }

    /// Checks all but the spec's fields.
    pub fn check_without_spec(&self) -> Result<(), FieldError> {
        if self.own_spec().is_object() {
            return self.release_with(json!({})).map(drop);
        }
        Err(FieldError { pointer: "/spec".into(), cause: "must be a mapping".into() })
    }

    /// The release that it declares, with `spec` in place of its own.
    pub fn release_with(&self, spec: Value) -> Result<Arc<Release>, FieldError> {
        // It would choose the account that the release runs as.
        if spec.get("translated").is_some() {
            return Err(FieldError { pointer: "/spec/translated".into(), cause: "unknown field".into() });
        }
        let mut value = self.document.value.clone();
        value.as_object_mut().map(|fields| fields.insert("spec".into(), spec));
        let Document { metadata, spec, .. } = parse(&value)?;
        Ok(Arc::new(Release {
            name: metadata.name,
            labels: metadata.labels,
            spec,
            folder: self.folder(),
            origin: Some(Origin { file: self.file.as_str().into(), line: Some(self.document.line) }),
            cluster_vars: BTreeMap::new(),
        }))
    }

    pub fn message(&self, FieldError { pointer, cause }: &FieldError) -> String {
        format!("{}:{}: {}{cause}", self.file, self.document.line_of(pointer), field_name(pointer))
    }
}

/// What is wrong with the field at a JSON Pointer.
pub struct FieldError {
    pub pointer: String,
    pub cause: String,
}

fn parse(value: &Value) -> Result<Document, FieldError> {
    let is_ours = value["apiVersion"].as_str().is_none_or(|version| version.starts_with("moorline"));
    if !value.is_object() || (!is_ours && value["kind"] != "Release") {
        let cause = "this document is not a Release; keep manifests in files of another name";
        return Err(FieldError { pointer: String::new(), cause: cause.into() });
    }
    let document: Document = serde_path_to_error::deserialize(value).map_err(|error| {
        let parts = error.path().iter().map(|segment| match segment {
            Segment::Seq { index } => format!("/{index}"),
            Segment::Map { key } | Segment::Enum { variant: key } => yaml::pointer_part(key),
            Segment::Unknown => String::new(),
        });
        let (pointer, message): (String, _) = (parts.collect(), error.inner().to_string());
        let choices = if is_about_an_enum(&message) { choices(value, &pointer) } else { None };
        let is_spec_field = pointer.rsplit_once('/').is_some_and(|(holder, _)| holder == "/spec");
        let message = match is_spec_field
            && message.starts_with("unknown field")
            && value.pointer(&pointer).is_some()
        {
            true => format!("{message}, `{EXTENDS}`"),
            false => message,
        };
        let cause = choices.unwrap_or_else(|| reword(&message));
        FieldError { pointer, cause }
    })?;
    validate::spec(&document.spec)?;
    Ok(document)
}

fn is_about_an_enum(message: &str) -> bool {
    message.ends_with("expected string or map") || message.ends_with("expected map with a single key")
}

/// Lists the valid values of the enum at `pointer`. serde names them only when given an unknown string.
fn choices(document: &Value, pointer: &str) -> Option<String> {
    let mut probe = document.clone();
    *probe.pointer_mut(pointer)? = "?".into();
    let message = Document::deserialize(&probe).err()?.to_string();
    let quoted = message.strip_prefix("unknown variant `?`")?.split('`').skip(1).step_by(2);
    Some(format!("must be one of: {}", quoted.collect::<Vec<_>>().join(", ")))
}

/// `dependsOn:` with nothing after it means the same as no `dependsOn`. In values and patches null has a meaning.
fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            let ours = fields.iter_mut().filter(|(key, _)| !matches!(key.as_str(), "values" | "patches"));
            ours.for_each(|(_, value)| drop_empty_fields(value));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        _ => {}
    }
}

/// `/spec/dependsOn/0` as `spec.dependsOn[0]: `.
fn field_name(pointer: &str) -> String {
    let mut name = String::new();
    for part in pointer.split('/').skip(1) {
        match part.parse::<usize>() {
            Ok(index) => name += &format!("[{index}]"),
            Err(_) => name += &format!(".{}", part.replace("~1", "/").replace("~0", "~").escape_debug()),
        }
    }
    name.strip_prefix('.').map(|name| format!("{name}: ")).unwrap_or_default()
}

/// Turns serde's message into advice. A value of the wrong type is not quoted: it may be a URL with a password.
fn reword(message: &str) -> String {
    if let Some((found, expected)) =
        message.strip_prefix("invalid type: ").and_then(|m| m.rsplit_once(", expected "))
    {
        let is_scalar = ["integer", "floating", "boolean"].iter().any(|kind| found.starts_with(kind));
        return match expected {
            "a string" if is_scalar => "must be text; put it in quotes".into(),
            "a string" => "must be text".into(),
            "a sequence" => "must be a list".into(),
            "a boolean" => "must be true or false".into(),
            _ if expected == "a map" || expected.starts_with("struct ") => "must be a mapping".into(),
            _ => format!("must be {expected}"),
        };
    }
    let mut quoted = message.split('`').skip(1).step_by(2);
    let (true, Some(written)) = (message.starts_with("unknown "), quoted.next()) else {
        return message.to_owned();
    };
    let what = if message.starts_with("unknown field") { "field" } else { "value" };
    unknown(what, written, &quoted.collect::<Vec<_>>())
}

/// Says that a field or value is unknown, and which one may be meant.
pub fn unknown(what: &str, written: &str, known: &[&str]) -> String {
    let similarity = |name: &&str| strsim::jaro_winkler(&name.to_lowercase(), &written.to_lowercase());
    let nearest = known.iter().copied().max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    match nearest.filter(|name| similarity(name) > 0.8) {
        Some(name) => format!("unknown {what} {written:?}; did you mean {name:?}?"),
        None => format!("unknown {what} {written:?}; expected one of: {}", known.join(", ")),
    }
}

/// Written by hand because an untagged enum would hide which field is wrong.
impl<'de> Deserialize<'de> for Dependency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Dependency;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a release's name, or a mapping with apiVersion, kind and name")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Dependency, E> {
                text.parse().map(Dependency::Release).map_err(E::custom)
            }

            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<Dependency, M::Error> {
                let object = ObjectDependency::deserialize(de::value::MapAccessDeserializer::new(map))?;
                Ok(Dependency::Object(Box::new(object)))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}
