//! The flags and versions of Flux's controllers, as the repository or the cluster has them.

use serde_json::Value;

use super::{FLUX_SYSTEM, HELM_GROUP, OPERATOR_GROUP};
use crate::{
    compat::{Known, ListQuery, Provenance, Stop},
    manifest::{GroupKind, yaml},
};

pub const KUSTOMIZE_CONTROLLER: &str = "kustomize-controller";
pub const HELM_CONTROLLER: &str = "helm-controller";

/// A restriction counts if git or the cluster has it. For the rest, git comes first.
#[derive(Default)]
pub struct Controller {
    pub default_account: Option<String>,
    pub refuses_cross_namespace_refs: bool,
    pub refuses_remote_bases: bool,
    /// Major and minor.
    version: Option<(u64, u64)>,
    gates: Vec<(String, bool)>,
    namespace: Option<String>,
}

/// The spec of a FluxInstance, from the object itself or from the values of its chart.
pub struct Instance {
    pub namespace: String,
    pub spec: Value,
}

impl Controller {
    pub fn find(name: &str, known: &dyn Known) -> Result<Self, Stop> {
        let query = ListQuery {
            kind: GroupKind::new("apps", "Deployment"),
            namespace: None,
            selector: "app.kubernetes.io/part-of=flux".to_owned(),
        };
        let mut controller = Self::default();
        instances(known)?.iter().for_each(|instance| controller.add_instance(name, instance));
        let mut deployments = known.list(&query)?.objects;
        deployments.retain(|deployment| deployment.id.name.starts_with(name));
        // A tenant may give a Deployment of its own these labels, so only one namespace counts.
        let mut namespaces = deployments.iter().filter_map(|deployment| deployment.id.namespace.as_deref());
        let namespace = namespaces.clone().find(|it| *it == FLUX_SYSTEM).or(namespaces.next());
        for deployment in deployments.iter().filter(|it| it.id.namespace.as_deref() == namespace) {
            controller.add_deployment(&deployment.value);
        }
        controller.namespace = controller.namespace.or(namespace.map(str::to_owned));
        Ok(controller)
    }

    /// Whether this is the account of one of Flux's controllers.
    pub fn runs_as(&self, namespace: &str, account: &str) -> bool {
        namespace == self.namespace.as_deref().unwrap_or(FLUX_SYSTEM)
            && [KUSTOMIZE_CONTROLLER, HELM_CONTROLLER, "flux-operator"].contains(&account)
    }

    pub fn gate(&self, name: &str) -> Option<bool> {
        self.gates.iter().find(|(gate, _)| gate == name).map(|(_, is_on)| *is_on)
    }

    /// `None` if its version is unknown.
    pub fn is_at_least(&self, version: (u64, u64)) -> Option<bool> {
        self.version.map(|own| own >= version)
    }

    fn add_deployment(&mut self, deployment: &Value) {
        for container in deployment["spec"]["template"]["spec"]["containers"].as_array().into_iter().flatten()
        {
            let args = container["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
            self.add_flags(&args.collect::<Vec<_>>().join(" "));
            self.version = self.version.or_else(|| container["image"].as_str().and_then(version_of));
        }
    }

    fn add_instance(&mut self, name: &str, Instance { namespace, spec }: &Instance) {
        self.namespace.get_or_insert(namespace.clone());
        if spec["cluster"]["multitenant"] == true {
            let account = spec["cluster"]["tenantDefaultServiceAccount"].as_str().filter(|it| !it.is_empty());
            self.default_account.get_or_insert(account.unwrap_or("default").to_owned());
            (self.refuses_cross_namespace_refs, self.refuses_remote_bases) = (true, true);
        }
        for patch in spec["kustomize"]["patches"].as_array().into_iter().flatten() {
            let target = patch["target"]["name"].as_str().unwrap_or_default();
            if target.is_empty() || target.contains(name) || target.starts_with(".*") {
                let documents = yaml::read(patch["patch"].as_str().unwrap_or_default().as_bytes());
                for document in documents.unwrap_or_default() {
                    self.add_flags(&document.value.to_string().replace('"', " "));
                }
            }
        }
    }

    fn add_flags(&mut self, text: &str) {
        let mut words = text.split_whitespace().peekable();
        while let Some(word) = words.next() {
            let (flag, value) =
                word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            let argument = value.or(words.peek().copied()).unwrap_or_default();
            match flag {
                "--default-service-account" if !argument.is_empty() => {
                    self.default_account.get_or_insert(argument.to_owned());
                }
                "--no-cross-namespace-refs" => self.refuses_cross_namespace_refs |= value != Some("false"),
                "--no-remote-bases" => self.refuses_remote_bases |= value != Some("false"),
                "--feature-gates" => {
                    let gates = argument.split(',').filter_map(|gate| gate.split_once('='));
                    self.gates.extend(gates.map(|(name, state)| (name.to_owned(), state == "true")));
                }
                _ => {}
            }
        }
    }
}

fn version_of(image: &str) -> Option<(u64, u64)> {
    let (_, tag) = image.split('@').next()?.rsplit_once(":v")?;
    let mut numbers = tag.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

pub fn instances(known: &dyn Known) -> Result<Vec<Instance>, Stop> {
    let list = |group, kind, namespace: Option<&str>| {
        let (kind, namespace) = (GroupKind::new(group, kind), namespace.map(str::to_owned));
        Ok::<_, Stop>(known.list(&ListQuery { kind, namespace, selector: String::new() })?.objects)
    };
    let in_git =
        |object: &&std::sync::Arc<crate::compat::KnownObject>| object.provenance != Provenance::Cluster;
    let instance = |namespace: &Option<std::sync::Arc<str>>, spec: &Value| Instance {
        namespace: namespace.as_deref().unwrap_or(FLUX_SYSTEM).to_owned(),
        spec: spec.clone(),
    };
    let (objects, charts) = (
        list(OPERATOR_GROUP, "FluxInstance", Some(FLUX_SYSTEM))?,
        list(HELM_GROUP, "HelmRelease", Some(FLUX_SYSTEM))?,
    );
    let of_charts = charts.iter().filter(in_git).filter_map(|chart| {
        let spec = &chart.value["spec"]["values"]["instance"];
        ["sync", "distribution"]
            .iter()
            .any(|key| spec[key].is_object())
            .then(|| instance(&chart.id.namespace, spec))
    });
    Ok(of_charts.chain(objects.iter().map(|it| instance(&it.id.namespace, &it.value["spec"]))).collect())
}
