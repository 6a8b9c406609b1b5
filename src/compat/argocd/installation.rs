//! How Argo CD is set up, as the repository or the cluster has it: its namespace, version and ConfigMaps.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    compat::{
        Declaration, Known, KnownObject, ListQuery, Listed, Lookup, Secrecy, Stop, data_id,
        fields::read_fields,
    },
    manifest::{GroupKind, yaml},
    release::DataKind,
};

pub const USUAL_NAMESPACE: &str = "argocd";
const SETTINGS: &str = "argocd-cm";
const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(180);

pub type Texts = BTreeMap<String, String>;

#[derive(Default)]
pub struct Installation {
    /// Projects, repositories, clusters and settings count only here.
    pub namespace: String,
    /// `argocd-cm`, if there is one to read.
    settings: Option<Texts>,
    /// `argocd-cmd-params-cm`.
    parameters: Texts,
    major_version: Option<u64>,
}

/// One of `resource.customizations`. The group and the kind are globs.
pub struct Customization {
    pub group: String,
    pub kind: String,
    pub text: String,
}

impl Installation {
    /// A root decides the namespace for all below it, so that no tenant brings projects or settings of their own.
    pub fn find(declaration: &Declaration, known: &dyn Known) -> Result<Self, Stop> {
        let namespace = match &declaration.parent.argocd.namespace {
            Some(namespace) => namespace,
            None if config_map(known, USUAL_NAMESPACE, SETTINGS)?.is_some() => USUAL_NAMESPACE,
            None => declaration.namespace(),
        };
        let controllers = ListQuery {
            kind: GroupKind::new("apps", "StatefulSet"),
            namespace: Some(namespace.to_owned()),
            selector: "app.kubernetes.io/part-of=argocd".to_owned(),
        };
        Ok(Self {
            namespace: namespace.to_owned(),
            settings: config_map(known, namespace, SETTINGS)?,
            parameters: config_map(known, namespace, "argocd-cmd-params-cm")?.unwrap_or_default(),
            major_version: known.list(&controllers)?.objects.iter().find_map(major_version),
        })
    }

    pub fn has_settings(&self) -> bool {
        self.settings.is_some()
    }

    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.as_ref()?.get(key).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.get(key).map(|text| text.trim())
    }

    /// A setting whose text is YAML.
    pub fn structured<T: DeserializeOwned + Default>(&self, key: &str) -> Result<T, Stop> {
        read_yaml(self.settings.as_ref().and_then(|all| all.get(key)).map_or("", String::as_str), key)
    }

    /// How often Argo CD looks at a source again.
    pub fn poll_interval(&self) -> Duration {
        let written =
            self.setting("timeout.reconciliation").and_then(|text| humantime::parse_duration(text).ok());
        written.filter(|interval| !interval.is_zero()).unwrap_or(DEFAULT_POLL_INTERVAL)
    }

    /// Some defaults changed in 3.0. An unknown version counts as a newer one.
    pub fn is_version_2(&self) -> bool {
        self.major_version.is_some_and(|major| major < 3)
    }

    /// Those of one type, such as `health`, from keys of their own and from the older key for all of them.
    pub fn customizations(&self, of_type: &str) -> Result<Vec<Customization>, Stop> {
        let new = |name: &str, separator, text: &str| {
            let (group, kind) =
                if name == "all" { ("*", "*") } else { name.split_once(separator).unwrap_or(("", name)) };
            Customization { group: group.to_owned(), kind: kind.to_owned(), text: text.to_owned() }
        };
        let together: BTreeMap<String, Value> = self.structured("resource.customizations")?;
        let older = together.iter().filter_map(|(name, entry)| {
            Some(new(name, '/', entry[of_type].as_str().or(entry[format!("{of_type}.lua")].as_str())?))
        });
        let prefix = format!("resource.customizations.{of_type}.");
        let own_keys = self.settings.iter().flatten();
        Ok(own_keys
            .filter_map(|(key, text)| Some(new(key.strip_prefix(&prefix)?, '_', text)))
            .chain(older)
            .collect())
    }

    pub fn config_map(&self, known: &dyn Known, name: &str) -> Result<Texts, Stop> {
        Ok(config_map(known, &self.namespace, name)?.unwrap_or_default())
    }

    /// `of_type` is `cluster`, `repository` or `repo-creds`.
    pub fn secrets(&self, known: &dyn Known, of_type: &str) -> Result<Listed, Stop> {
        known.list(&ListQuery {
            kind: GroupKind::new("", "Secret"),
            namespace: Some(self.namespace.clone()),
            selector: format!("argocd.argoproj.io/secret-type={of_type}"),
        })
    }
}

/// `key` is that of the setting, for messages.
pub fn read_yaml<T: DeserializeOwned + Default>(text: &str, key: &str) -> Result<T, Stop> {
    let field = format!("{SETTINGS}: {key}");
    let documents = yaml::read(text.as_bytes()).map_err(|error| Stop::Refused(error.in_file(&field)))?;
    documents.first().map_or(Ok(T::default()), |first| read_fields(&first.value, &field, "", &Secrecy::None))
}

fn config_map(known: &dyn Known, namespace: &str, name: &str) -> Result<Option<Texts>, Stop> {
    Ok(match known.object(&data_id(DataKind::ConfigMap, namespace, name))? {
        Lookup::Found(object) => Some(object.texts()),
        Lookup::Missing | Lookup::Unknown => None,
    })
}

fn major_version(controller: &Arc<KnownObject>) -> Option<u64> {
    let containers = controller.value["spec"]["template"]["spec"]["containers"].as_array()?;
    let mut images = containers.iter().filter_map(|container| container["image"].as_str());
    let (_, tag) = images.find(|image| image.contains("argocd"))?.split('@').next()?.rsplit_once(":v")?;
    tag.split('.').next()?.parse().ok()
}
