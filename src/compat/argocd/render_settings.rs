//! The settings in `argocd-cm` that change what a source renders to.

use serde::{Deserialize, Serialize};

use super::{clusters::Cluster, installation::Installation, source::SourceType};
use crate::{
    compat::Stop,
    manifest::GroupKind,
    release::{Dialect, glob_matches},
};

/// The default refuses nothing, and serves where there is no `argocd-cm` to read.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct RenderSettings {
    is_helm_off: bool,
    is_kustomize_off: bool,
    kustomize_options: Option<String>,
    exclusions: Vec<KindFilter>,
    inclusions: Vec<KindFilter>,
}

/// Globs. An empty list matches everything.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct KindFilter {
    api_groups: Vec<String>,
    kinds: Vec<String>,
    clusters: Vec<String>,
}

fn any_or_none(patterns: &[String], text: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|pattern| glob_matches(pattern, text))
}

impl RenderSettings {
    /// `kustomize_version` is the one that a source asks for, which has options of its own.
    pub fn new(
        installation: &Installation,
        cluster: &Cluster,
        kustomize_version: Option<&str>,
    ) -> Result<Self, Stop> {
        let filters = |key| {
            let mut filters: Vec<KindFilter> = installation.structured(key)?;
            filters.retain(|filter| any_or_none(&filter.clusters, &cluster.server));
            Ok::<_, Stop>(filters)
        };
        let key = kustomize_version
            .map_or("kustomize.buildOptions".to_owned(), |it| format!("kustomize.buildOptions.{it}"));
        Ok(Self {
            is_helm_off: installation.setting("helm.enable") == Some("false"),
            is_kustomize_off: installation.setting("kustomize.enable") == Some("false"),
            kustomize_options: installation
                .has_settings()
                .then(|| installation.setting(&key).unwrap_or_default().into()),
            exclusions: filters("resource.exclusions")?,
            inclusions: filters("resource.inclusions")?,
        })
    }

    /// A source of a type that is turned off is read as a plain folder.
    pub fn is_on(&self, source_type: SourceType) -> bool {
        match source_type {
            SourceType::Helm => !self.is_helm_off,
            SourceType::Kustomize => !self.is_kustomize_off,
            SourceType::Directory | SourceType::Plugin => true,
        }
    }

    pub fn kind_filters(&self) -> impl Serialize {
        (&self.exclusions, &self.inclusions)
    }

    /// Argo CD does not see objects of such a kind, so it neither applies nor prunes them.
    pub fn excludes(&self, kind: &GroupKind) -> bool {
        let matches =
            |it: &KindFilter| any_or_none(&it.api_groups, &kind.group) && any_or_none(&it.kinds, &kind.kind);
        self.exclusions.iter().any(matches)
            || !(self.inclusions.is_empty() || self.inclusions.iter().any(matches))
    }

    pub fn restrict_kustomize(&self, dialect: &mut Dialect) -> Result<(), String> {
        let Some(options) = &self.kustomize_options else { return Ok(()) };
        (dialect.refuses_helm_charts, dialect.confines_files) = (true, true);
        let mut words = options.split_whitespace().peekable();
        while let Some(word) = words.next() {
            let (flag, value) =
                word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            let value = value.or_else(|| words.next_if(|next| !next.starts_with('-')));
            match (flag.replace('_', "-").as_str(), value) {
                ("--enable-helm", value) => dialect.refuses_helm_charts = value == Some("false"),
                ("--load-restrictor", value) => {
                    dialect.confines_files = !matches!(value, Some("LoadRestrictionsNone" | "none"));
                }
                ("--helm-kube-version", Some(version)) => {
                    _ = dialect.kube_version.get_or_insert(version.into())
                }
                ("--helm-api-versions", Some(apis)) => {
                    dialect.api_versions.extend(apis.split(',').map(Into::into))
                }
                // The order of objects does not matter, and a kustomization that has a plugin is refused by itself.
                (
                    "--reorder" | "--helm-command" | "--enable-alpha-plugins" | "--enable-exec" | "--network",
                    _,
                ) => {}
                _ => {
                    return Err(format!(
                        "argocd-cm: moorline cannot honour {flag} in kustomize.buildOptions"
                    ));
                }
            }
        }
        Ok(())
    }
}
