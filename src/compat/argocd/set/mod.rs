//! An ApplicationSet to a release, which applies nothing and declares the Applications that the set generates.

mod dialect;
mod generators;
mod git;
mod rolling_sync;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::{
    dialect::{Row, TemplateDialect},
    generators::{Generators, Position, check_count, kinds_of},
    rolling_sync::Strategy,
};
use super::{
    Inherited,
    application::parse_namespace,
    installation::{Installation, Texts},
    merge::{fill_empty, merge_patch},
    order::Order,
    sync_policy::FINALIZER,
};
use crate::{
    compat::{
        Artifact, Build, Declaration, Fetched, Known, Layout, Secrecy, Stop, Translation,
        fields::{read_fields, read_spec},
        refuse,
    },
    config::Tool,
    manifest::{Digest, Hasher, yaml},
    release::{DeclaredBy, Dialect, Prune, Spec},
};

const NO_EFFECT: &str = "preservedFields strategy.deletionOrder";
const PROGRESSIVE_SYNCS: &str = "applicationsetcontroller.enable.progressive.syncs";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Fields {
    generators: Vec<Row>,
    template: Row,
    template_patch: String,
    go_template: bool,
    go_template_options: Vec<String>,
    apply_nested_selectors: bool,
    sync_policy: SyncPolicy,
    strategy: Strategy,
    ignore_application_differences: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SyncPolicy {
    preserve_resources_on_deletion: bool,
    applications_sync: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Template {
    metadata: Metadata,
    spec: Row,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Metadata {
    name: String,
    namespace: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: Texts,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: Texts,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    finalizers: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub struct ApplicationSetBuild {
    /// A file for each Application.
    pub applications: Artifact,
    pub is_all_secret: bool,
}

impl ApplicationSetBuild {
    pub fn digest(&self) -> Digest {
        Hasher::default().add_json(&self.applications).finish()
    }

    pub fn lay_out(&self, fetched: &Fetched) -> Result<Layout, String> {
        let tree = self.applications.tree(fetched)?;
        Ok(Layout { tree, spec: Spec::default(), dialect: Dialect::default(), chart_version: None })
    }
}

pub fn translate(declaration: &Declaration, known: &dyn Known) -> Result<Translation, Stop> {
    let fields: Fields = read_spec(&declaration.object, NO_EFFECT)?;
    let installation = Installation::find(declaration, known)?;
    let dialect =
        TemplateDialect::new(fields.go_template, &fields.go_template_options).map_err(Stop::Refused)?;
    let mut generators = Generators {
        known,
        installation: &installation,
        dialect: &dialect,
        secrecy: &declaration.object.secrecy,
        project: declaration.object.value["spec"]["template"]["spec"]["project"].as_str().unwrap_or_default(),
        applies_nested_selectors: fields.apply_nested_selectors || !installation.is_version_2(),
        warnings: Vec::new(),
        met_empty: false,
    };
    let applications = generate(&fields, declaration.namespace(), &mut generators)?;

    let file = |(name, application): (&String, &Template)| {
        let Template { metadata, spec } = application;
        let object = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec});
        (format!("generated {}.json", name.replace('/', " ")), object.to_string())
    };
    let build = ApplicationSetBuild {
        applications: Artifact::Generated(applications.iter().map(file).collect()),
        is_all_secret: declaration.object.secrecy != Secrecy::None,
    };
    let namespace = parse_namespace(declaration.namespace())?;
    let mut translation =
        Translation::new(Tool::ArgoCd, declaration, namespace, Build::ApplicationSet(Box::new(build)));
    translation.warnings = generators.warnings;
    translation.translated.suspended_with = vec![declaration.object.id.clone()];
    // What its generators find is no change to the set, and waits for no parent.
    translation.translated.declaration =
        Hasher::default().add_json(&declaration.object.value["spec"]).finish();
    if generators.met_empty {
        translation
            .warnings
            .push("a generator gives nothing, so no Application is deleted without approval".to_owned());
    }
    translation.spec.prune = match fields.sync_policy.applications_sync.as_deref() {
        None | Some("sync") if generators.met_empty => Prune::Confirm,
        None | Some("sync") => Prune::AfterHealthy,
        Some("create-update") => Prune::Never,
        Some(_) => {
            return refuse(
                "spec.syncPolicy.applicationsSync: moorline can honour only sync and create-update",
            );
        }
    };
    if !fields.ignore_application_differences.is_empty() {
        let warning =
            "spec.ignoreApplicationDifferences: changes to the Applications in the cluster are not read";
        translation.warnings.push(warning.to_owned());
    }
    let order = order(&fields.strategy, applications, &installation, &mut translation.warnings)?;
    translation.argocd = Inherited { namespace: Some(installation.namespace.clone()), order };
    declaration.parent.argocd.order.set_on(&mut translation, &declaration.declared_by(), &installation)?;
    Ok(translation)
}

/// By name.
fn generate(
    fields: &Fields,
    namespace: &str,
    generators: &mut Generators,
) -> Result<BTreeMap<String, Template>, Stop> {
    let (mut applications, no_row) = (BTreeMap::new(), Row::new());
    generators.met_empty = fields.generators.is_empty();
    for (index, item) in fields.generators.iter().enumerate() {
        let field = format!("spec.generators[{index}]");
        if kinds_of(item).count() == 0 {
            return refuse(format!("{field} names no generator"));
        }
        for (kind, generator) in kinds_of(item) {
            let mut template = generator.get("template").cloned().unwrap_or_default();
            fill_empty(&mut template, &fields.template.clone().into());
            for row in generators.rows(item, kind, Position { field: &field, depth: 0, outer: &no_row })? {
                let mut application = fill(fields, &template, &row, generators)?;
                application.metadata.namespace = namespace.to_owned();
                if let Some(first) = applications.insert(application.metadata.name.clone(), application) {
                    return refuse(format!("it generates two Applications named {:?}", first.metadata.name));
                }
                check_count(applications.len()).map_err(Stop::Refused)?;
            }
        }
    }
    Ok(applications)
}

fn fill(fields: &Fields, template: &Value, row: &Row, generators: &Generators) -> Result<Template, Stop> {
    const FIELD: &str = "spec.template";
    const PATCH: &str = "spec.templatePatch";
    let (filler, secrecy) = (generators.dialect.filler(row), generators.secrecy);
    let filled = filler.value(template, FIELD).map_err(Stop::Refused)?;
    let mut application: Template = read_fields(&filled, FIELD, "", secrecy)?;
    if application.metadata.finalizers.is_empty() && !fields.sync_policy.preserve_resources_on_deletion {
        application.metadata.finalizers.push(FINALIZER.to_owned());
    }
    let patch = filler.text(&fields.template_patch).or_else(|error| refuse(format!("{PATCH}: {error}")))?;
    let patch = yaml::read(patch.as_bytes())
        .or_else(|error| refuse(format!("{PATCH}, once it is filled: {error}")))?;
    let Some(patch) = patch.into_iter().next() else { return Ok(application) };

    let mut patched = json!({"metadata": application.metadata, "spec": application.spec});
    let adds_finalizers = patch.value["metadata"]["finalizers"].is_array();
    merge_patch(&mut patched, patch.value);
    let mut patched: Template = read_fields(&patched, PATCH, "apiVersion kind", secrecy)?;
    // Of an Application's lists, a strategic merge adds only to this one.
    if adds_finalizers {
        application.metadata.finalizers.retain(|name| !patched.metadata.finalizers.contains(name));
        patched.metadata.finalizers.append(&mut application.metadata.finalizers);
    }
    patched.spec.remove("project");
    patched.spec.extend(application.spec.remove_entry("project"));
    Ok(patched)
}

fn order(
    strategy: &Strategy,
    applications: BTreeMap<String, Template>,
    installation: &Installation,
    warnings: &mut Vec<String>,
) -> Result<Order, Stop> {
    if !strategy.rolls() {
        return Ok(Order::None);
    } else if installation.parameter(PROGRESSIVE_SYNCS) == Some("false") {
        warnings.push(format!(
            "spec.strategy has no effect, as {PROGRESSIVE_SYNCS} is false in argocd-cmd-params-cm"
        ));
        return Ok(Order::None);
    }
    let labelled = |Template { metadata, .. }| {
        (DeclaredBy::new("Application", &metadata.namespace, &metadata.name), metadata.labels)
    };
    // Argo CD has progressive syncs off by default, and then an Application that is not automated stays manual.
    let may_be_off = installation.has_settings() && installation.parameter(PROGRESSIVE_SYNCS) != Some("true");
    let is_manual = |policy: &Value| policy["automated"].is_null() || policy["automated"]["enabled"] == false;
    let manual: Vec<_> = applications
        .values()
        .filter(|it| may_be_off && it.spec.get("syncPolicy").is_none_or(is_manual))
        .map(|it| DeclaredBy::new("Application", &it.metadata.namespace, &it.metadata.name))
        .collect();
    let stages = strategy.stages(applications.into_values().map(labelled).collect());
    let mut stages = stages.or_else(|error| refuse(format!("spec.strategy: {error}")))?;
    stages.manual.extend(manual);
    Ok(Order::RollingSync(Arc::new(stages)))
}
