//! A ResourceSet with static inputs to a release.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    KustomizationBuild, OPERATOR_GROUP,
    common::{self, LocalRef, given},
    controllers::Controller,
};
use crate::{
    compat::{
        Artifact, Awaited, Build, Declaration, Known, KnownObject, Secrecy, Stop, Translation,
        fields::read_spec,
        metadata::CommonMetadata,
        refuse,
        template::{Data, Flavor, MissingKey, Templates},
    },
    config::{Expression, Tool},
    manifest::{GroupKind, ObjectId, to_yaml, yaml},
    release::{DeclaredBy, Dependency, ObjectDependency, Sops, is_tool_kind},
};

pub const LABEL_GROUP: &str = "resourceset.fluxcd.controlplane.io";
/// The operator fills such an object from another, which moorline does not do.
const COPY_ANNOTATIONS: [&str; 3] = ["copyFrom", "convertKubeConfigFrom", "checksumFrom"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Fields {
    inputs: Vec<Value>,
    inputs_from: Vec<LocalRef>,
    input_strategy: Option<LocalRef>,
    resources: Vec<Value>,
    resources_template: String,
    common_metadata: CommonMetadata,
    depends_on: Vec<Prerequisite>,
    service_account_name: Option<String>,
    wait: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Prerequisite {
    api_version: String,
    kind: String,
    name: String,
    namespace: Option<String>,
    #[serde(default)]
    ready: bool,
    ready_expr: Option<String>,
}

pub fn translate(declaration: &Declaration, known: &dyn Known) -> Result<Translation, Stop> {
    let object = &declaration.object;
    let mut fields: Fields = read_spec(object, "inputsFrom.apiVersion inputsFrom.kind")?;
    if fields.input_strategy.as_ref().is_some_and(|strategy| strategy.name != "Flatten") {
        return refuse("spec.inputStrategy: moorline knows only Flatten");
    }
    fields.inputs = fields.inputs.iter().map(|input| with_provider(input, object)).collect();
    let mut secrecy = object.secrecy.clone();
    for LocalRef { name } in &fields.inputs_from {
        let provider = static_provider(declaration, name, known)?;
        fields.inputs.push(with_provider(&provider.value["spec"]["defaultValues"], &provider));
        secrecy = secrecy.and(&provider.secrecy);
    }
    let text = render(&fields).or_else(|cause| match secrecy {
        Secrecy::None => refuse(cause),
        _ => refuse("its templates do not render; the cause is not shown, as it may quote a secret value"),
    })?;
    let build = KustomizationBuild {
        artifact: Artifact::Generated(BTreeMap::from([("resources.yaml".to_owned(), text)])),
        path: String::new(),
        edits: Default::default(),
        substitution: None,
        metadata: fields.common_metadata.under(CommonMetadata::tracking(LABEL_GROUP, &object.id)),
        sops: Sops::Off,
        secrecy,
        refuses_remote_bases: true,
    };
    let namespace = common::namespace(declaration.namespace())?;
    let mut translation =
        Translation::new(Tool::Flux, declaration, namespace, Build::Kustomization(Box::new(build)));
    let controller = Controller::find("flux-operator", known)?;
    common::set_account(
        &mut translation,
        declaration,
        given(&fields.service_account_name),
        &controller,
        known,
    )?;
    for prerequisite in fields.depends_on {
        add_prerequisite(&mut translation, declaration, prerequisite)?;
    }
    let timeout = annotation(&object.value, "reconcileTimeout").map(str::to_owned);
    let health = &mut translation.spec.health;
    (health.wait, health.timeout) =
        (fields.wait, common::duration("timeout", &timeout)?.unwrap_or(health.timeout));
    if fields.wait {
        translation.awaited = Awaited::AllChildren;
    }
    if annotation(&object.value, "reconcile") == Some("disabled") {
        translation.spec.suspend = true;
        translation.keep_on_removal();
    }
    translation.translated.suspended_with = vec![object.id.clone()];
    Ok(translation)
}

fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][format!("{OPERATOR_GROUP}/{name}")].as_str()
}

/// The operator tells each input which object it comes from.
fn with_provider(input: &Value, provider: &KnownObject) -> Value {
    let (mut input, id) = (input.as_object().cloned().unwrap_or_default(), &provider.id);
    let reference = json!({
        "apiVersion": provider.value["apiVersion"],
        "kind": &*id.kind.kind,
        "name": &*id.name,
        "namespace": id.namespace.as_deref(),
    });
    input.insert("provider".to_owned(), reference);
    input.into()
}

fn static_provider(
    declaration: &Declaration,
    name: &str,
    known: &dyn Known,
) -> Result<Arc<KnownObject>, Stop> {
    let kind = GroupKind::new(OPERATOR_GROUP, "ResourceSetInputProvider");
    let id = ObjectId::new(kind, Some(declaration.namespace()), name);
    match common::required(known, &id)? {
        Some(provider) if provider.value["spec"]["type"] == "Static" => Ok(provider),
        Some(_) => refuse(format!("{id}: moorline reads only inputs of the type Static")),
        None => refuse(format!("{id} is not in what the repository renders; pass it with --assume")),
    }
}

/// Of objects that several inputs give, the first counts.
fn render(fields: &Fields) -> Result<String, String> {
    let templates = Templates::new(Flavor::ResourceSet, MissingKey::Error);
    let no_inputs = [json!({})];
    let inputs = if fields.inputs.is_empty() { &no_inputs[..] } else { &fields.inputs };
    let texts = fields.resources.iter().map(template_text).chain([fields.resources_template.clone()]);
    let (mut documents, mut seen) = (Vec::new(), BTreeSet::new());
    for text in texts {
        for input in inputs {
            let rendered = templates.render(&text, &Data::new(input)).map_err(|error| error.to_string())?;
            for document in yaml::read(rendered.as_bytes()).map_err(|it| it.in_file("a rendered resource"))? {
                let object = document.value;
                if let Some(name) = COPY_ANNOTATIONS.iter().find(|name| annotation(&object, name).is_some()) {
                    return Err(format!("moorline cannot honour the annotation {OPERATOR_GROUP}/{name}"));
                }
                let (kind, metadata) = ([&object["apiVersion"], &object["kind"]], &object["metadata"]);
                let id = json!([kind, metadata["namespace"], metadata["name"]]);
                if annotation(&object, "reconcile") != Some("disabled") && seen.insert(id.to_string()) {
                    documents.push(to_yaml(&object));
                }
            }
        }
    }
    Ok(documents.join("---\n"))
}

/// As Go prints it. A template is left without quotes where it can be, so that it may give a number or a mapping.
fn template_text(resource: &Value) -> String {
    serde_yaml::to_string(&with_words_quoted(resource)).unwrap_or_default()
}

/// The printer follows YAML 1.2, so it leaves bare such texts as `on` and `1_000`, which Kubernetes reads as a
/// boolean and a number. Each becomes a template that gives it in quotes.
fn with_words_quoted(value: &Value) -> Value {
    let quoted = |text: &String| {
        let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || "_.+-".contains(c));
        let needs_quotes = is_word && to_yaml(&text.as_str().into()).starts_with('"');
        if needs_quotes { format!("<< quote \"{text}\" >>") } else { text.clone() }
    };
    match value {
        Value::String(text) => quoted(text).into(),
        Value::Array(items) => items.iter().map(with_words_quoted).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| (quoted(key), with_words_quoted(it))).collect()
        }
        other => other.clone(),
    }
}

fn add_prerequisite(
    translation: &mut Translation,
    declaration: &Declaration,
    prerequisite: Prerequisite,
) -> Result<(), Stop> {
    let Prerequisite { api_version, kind, name, namespace, ready, ready_expr } = prerequisite;
    let (group_kind, namespace) =
        (GroupKind::of(&api_version, &kind), given(&namespace).unwrap_or(declaration.namespace()));
    if super::deploys(&group_kind) {
        translation.depends_on.push(DeclaredBy::new(&kind, namespace, &name));
        return Ok(());
    }
    // What Flux itself would bring, such as its CRDs, is never applied.
    if is_tool_kind(Tool::Flux, &group_kind) || (group_kind.is_crd() && name.ends_with(".toolkit.fluxcd.io"))
    {
        return Ok(());
    }
    let expression = if ready { given(&ready_expr) } else { Some("true") };
    let ready = expression.map(|text| Expression::over_fields(text, &common::OBJECT_FIELDS)).transpose();
    let ready =
        ready.or_else(|error| refuse(format!("spec.dependsOn: the readyExpr for {kind}/{name}: {error}")))?;
    let namespace = Some(common::namespace(namespace)?);
    let object = ObjectDependency { api_version, kind, name, namespace, ready };
    translation.spec.depends_on.push(Dependency::Object(Box::new(object)));
    Ok(())
}
