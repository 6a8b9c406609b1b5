//! What Argo CD's repository server does with an Application's sources, and what is added to each object.

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    directory,
    environment::Environment,
    files,
    helm::ValueSources,
    kustomize,
    merge::merge_patch,
    render_settings::RenderSettings,
    source::{self, SourceFields, SourceType},
    tracking::Tracking,
};
use crate::{
    compat::{
        Artifact, Fetched, Layout, Secrecy, fields::read_fields, kustomization, metadata::CommonMetadata,
        overlay::Overlay,
    },
    manifest::{Digest, GroupKind, Hasher, Object, ObjectId, RepoPath, Tree, to_yaml, yaml},
    release::{Crds, Dialect, Helm, Permitted, Spec, is_helm_name},
};

const CHART_FILE: &str = "Chart.yaml";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
/// What messages call the Namespace that `managedNamespaceMetadata` describes.
const MANAGED_NAMESPACE_FILE: &str = "managedNamespaceMetadata.yaml";
/// Argo CD writes the first itself. It does not track that Namespace, and so never deletes it.
const MANAGED_NAMESPACE_OPTIONS: &str = "ServerSideApply=true,Prune=false";

#[derive(Clone, Default, PartialEq, Serialize)]
pub struct ApplicationBuild {
    pub(super) sources: Vec<SourceBuild>,
    /// The value files that are URLs.
    pub(super) downloads: Vec<(String, Artifact)>,
    pub(super) name: String,
    /// As `tracking::instance_name` gives it.
    pub(super) instance: String,
    pub(super) project: String,
    /// The destination's, which may be empty.
    pub(super) namespace: String,
    pub(super) namespace_metadata: Option<CommonMetadata>,
    /// `None` for the release that `--path` itself gives.
    pub(super) tracking: Option<Tracking>,
    pub(super) settings: RenderSettings,
    /// The plugins that are known to run only kustomize.
    pub(super) plugins: Vec<String>,
    #[serde(skip)]
    pub(super) permitted: Option<Permitted>,
    /// That of the Application itself.
    #[serde(skip)]
    pub(super) secrecy: Secrecy,
}

#[derive(Clone, PartialEq, Serialize)]
pub(super) struct SourceBuild {
    pub artifact: Artifact,
    /// Such as `spec.sources[1]`, for messages.
    pub field: String,
    /// Files in the source may still override parts of it.
    pub written: Value,
    #[serde(skip)]
    pub fields: SourceFields,
}

/// One source, with its files.
struct Opened<'a> {
    source: &'a SourceBuild,
    fields: SourceFields,
    tree: Tree,
    folder: RepoPath,
    environment: Environment,
}

impl ApplicationBuild {
    pub fn artifacts(&self) -> Vec<&Artifact> {
        let mut sources: Vec<_> = self.sources.iter().collect();
        // The first one's version is recorded, and a chart's says the most.
        sources.sort_by_key(|source| source.fields.chart.is_empty());
        sources
            .into_iter()
            .map(|it| &it.artifact)
            .chain(self.downloads.iter().map(|(_, file)| file))
            .collect()
    }

    /// Whether all that it renders comes from chart repositories.
    pub fn is_chart(&self) -> bool {
        self.sources.iter().all(|source| source.fields.path.is_empty() || !source.fields.chart.is_empty())
    }

    pub fn digest(&self) -> Digest {
        Hasher::default().add_json(self).finish()
    }

    /// With the value files that it takes from this repository. `None` if it renders a folder of this repository.
    pub fn unfetched_digest(&self, own: &Tree) -> Option<Digest> {
        let (here, remote): (Vec<_>, Vec<_>) = self.sources.iter().partition(|it| it.artifact.reads_own());
        if here.iter().any(|source| source.fields.renders()) {
            return None;
        }
        let others: Vec<_> =
            here.iter().map(|it| (format!("${}", it.fields.reference), own.clone())).collect();
        let mut hasher = Hasher::default();
        for SourceBuild { fields, .. } in remote {
            let environment = self.environment(fields, "");
            let files = ValueSources {
                tree: own,
                chart: &RepoPath::default(),
                others: &others,
                environment: &environment,
            };
            let paths =
                fields.helm.value_files.iter().chain(fields.helm.file_parameters.iter().map(|it| &it.path));
            for path in paths.filter(|path| others.iter().any(|(key, _)| path.split('/').next() == Some(key)))
            {
                if path.contains("REVISION") {
                    return None;
                }
                files.read(path).ok()?.iter().for_each(|(name, bytes)| _ = hasher.add(name).add(bytes));
            }
        }
        Some(hasher.add(self.digest()).finish())
    }

    pub fn finishing_digest(&self) -> Digest {
        Hasher::default().add_json(&(&self.tracking, &self.namespace, self.settings.kind_filters())).finish()
    }

    /// It cannot be told which objects the options of an encrypted Application have changed.
    pub fn is_all_secret(&self) -> bool {
        self.secrecy == Secrecy::Whole
            && self.sources.iter().any(|it| it.fields.kustomize != Default::default())
    }

    /// Blocks.
    pub fn lay_out(&self, fetched: &Fetched) -> Result<Vec<Layout>, String> {
        let referred = self.sources.iter().filter(|source| !source.fields.reference.is_empty());
        let referred = referred.map(|source| (format!("${}", source.fields.reference), &source.artifact));
        let others = referred.chain(self.downloads.iter().map(|(url, file)| (url.clone(), file)));
        let others: Vec<_> =
            others.map(|(key, it)| Ok((key, it.tree(fetched)?))).collect::<Result<_, String>>()?;
        let mut layouts = Vec::from_iter(self.namespace_layout());
        for source in self.sources.iter().filter(|source| source.fields.renders()) {
            let layout = self.open(source, fetched).and_then(|opened| self.lay_out_one(opened, &others));
            layouts.push(layout.map_err(|error| format!("{}: {error}", source.field))?);
        }
        Ok(layouts)
    }

    /// It comes first, so that a Namespace in the sources wins.
    fn namespace_layout(&self) -> Option<Layout> {
        let mut namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
        self.namespace_metadata.as_ref()?.set_on(&mut namespace);
        namespace["metadata"]["annotations"][SYNC_OPTIONS] = MANAGED_NAMESPACE_OPTIONS.into();
        let mut files = Overlay::on(None);
        files.write(RepoPath::default().child(MANAGED_NAMESPACE_FILE), to_yaml(&namespace).into_bytes());
        Some(Layout {
            tree: Tree::new(files),
            spec: Spec::default(),
            dialect: Dialect::default(),
            chart_version: None,
        })
    }

    fn open<'a>(&self, source: &'a SourceBuild, fetched: &Fetched) -> Result<Opened<'a>, String> {
        let (tree, written) = (source.artifact.tree(fetched)?, &source.fields);
        let path = if written.chart.is_empty() { &written.path } else { "" };
        let folder = tree.resolve(&RepoPath::default(), path).map_err(|error| format!("path: {error}"))?;
        if !folder.is_folder {
            return Err(format!("path: {} is a file, and must be a folder", folder.path));
        }
        let environment = self.environment(written, &source.artifact.argo_cd_revision(fetched));
        let fields = self.overridden(source, &tree, &folder.path)?;
        Ok(Opened { source, fields, tree, folder: folder.path, environment })
    }

    fn environment(&self, source: &SourceFields, revision: &str) -> Environment {
        Environment::new([
            ("NAME", &*self.instance),
            ("NAMESPACE", &self.namespace),
            ("PROJECT_NAME", &self.project),
            ("REVISION", revision),
            ("REVISION_SHORT", &format!("{revision:.7}")),
            ("REVISION_SHORT_8", &format!("{revision:.8}")),
            ("SOURCE_PATH", &source.path),
            ("SOURCE_REPO_URL", &source.url),
            ("SOURCE_TARGET_REVISION", &source.target_revision),
        ])
    }

    /// With the folder's `.argocd-source` files merged in. They cannot change where the source is.
    fn overridden(
        &self,
        source: &SourceBuild,
        tree: &Tree,
        folder: &RepoPath,
    ) -> Result<SourceFields, String> {
        let (mut merged, mut fields) = (source.written.clone(), source.fields.clone());
        for name in [".argocd-source.yaml".to_owned(), format!(".argocd-source-{}.yaml", self.instance)] {
            let Some((file, bytes)) = files::read(tree, folder, &name)? else { continue };
            let name = file.path.as_str();
            if let Some(patch) = yaml::read(&bytes).map_err(|error| error.in_file(name))?.into_iter().next() {
                merge_patch(&mut merged, patch.value);
                let field = format!("{name}: source");
                fields = read_fields(&merged, &field, source::NO_EFFECT, &self.secrecy)
                    .map_err(|it| it.to_string())?;
            }
        }
        Ok(fields)
    }

    fn source_type(&self, Opened { fields, tree, folder, .. }: &Opened) -> Result<SourceType, String> {
        let has = |name: &str| matches!(tree.find(folder, name), Ok(Some(_)));
        let written =
            fields.written_type()?.map(|it| if self.settings.is_on(it) { it } else { SourceType::Directory });
        let found = [
            (SourceType::Kustomize, kustomization::FILE_NAMES.into_iter().any(has)),
            (SourceType::Helm, has(CHART_FILE)),
        ];
        let mut found = found.into_iter().filter(|(it, is_there)| *is_there && self.settings.is_on(*it));
        Ok(written.or(found.next().map(|(it, _)| it)).unwrap_or(SourceType::Directory))
    }

    fn lay_out_one(&self, opened: Opened, others: &[(String, Tree)]) -> Result<Layout, String> {
        let dialect = Dialect {
            later_duplicates_win: true,
            only_templates_charts: true,
            secret_values: self.secrecy.within(&opened.source.written),
            ..Dialect::default()
        };
        let spec = Spec { path: Some(opened.folder.as_str().to_owned()), ..Spec::default() };
        let mut layout = Layout { tree: opened.tree.clone(), spec, dialect, chart_version: None };
        match self.source_type(&opened)? {
            SourceType::Directory => {
                let listed = directory::select(&opened.tree, &opened.folder, &opened.fields.directory)?;
                if self.tracking.is_none() && listed.manifests.is_empty() {
                    directory::check_entry_is_flat(&opened.tree, &opened.folder)?;
                }
                layout.dialect.listed_files = Some(listed);
            }
            SourceType::Helm => self.as_chart(&opened, others, &mut layout)?,
            SourceType::Kustomize => {
                as_kustomization(&opened, &mut layout)?;
                self.settings.restrict_kustomize(&mut layout.dialect)?;
            }
            SourceType::Plugin => {
                self.check_plugin(&opened.fields)?;
                as_kustomization(&opened, &mut layout)?;
            }
        }
        Ok(layout)
    }

    pub(super) fn check_plugin(&self, fields: &SourceFields) -> Result<(), String> {
        match fields.plugin.as_ref().map(|plugin| &plugin.name) {
            Some(name) if name.is_empty() => {
                Err("plugin: moorline runs no plugin, and this one has no name".into())
            }
            Some(name) if !self.plugins.contains(name) => Err(format!(
                "plugin: moorline does not run the plugin {name}; if it only runs `kustomize build --enable-helm`, \
                 pass --plugin {name}=kustomize"
            )),
            _ => Ok(()),
        }
    }

    fn as_chart(
        &self,
        opened: &Opened,
        others: &[(String, Tree)],
        layout: &mut Layout,
    ) -> Result<(), String> {
        let (Opened { tree, folder, environment, .. }, helm) = (opened, &opened.fields.helm);
        let name = if helm.release_name.is_empty() { &self.name } else { &helm.release_name };
        if !matches!(tree.find(folder, CHART_FILE), Ok(Some(_))) {
            return Err(format!("helm: {folder} has no {CHART_FILE}"));
        } else if !is_helm_name(name) {
            return Err(format!("{name:?} is no name for a Helm release; set helm.releaseName"));
        } else if !matches!(&*helm.version, "" | "v3") {
            return Err("helm.version: Argo CD takes only v3".to_owned());
        }
        layout.spec.helm = Some(Box::new(Helm {
            release_name: Some(name.clone()),
            values: ValueSources { tree, chart: folder, others, environment }.values(helm)?,
            crds: if helm.skip_crds { Crds::Skip } else { Crds::Apply },
            ..Helm::default()
        }));
        // It tells the renderer that a package has had its `.helmignore` applied.
        layout.spec.source = opened.source.artifact.remotes().first().map(|it| Box::new(it.source.clone()));
        let dialect = &mut layout.dialect;
        let namespace = given(&helm.namespace).map(|text| text.parse()).transpose();
        dialect.helm_namespace = namespace.map_err(|error| format!("helm.namespace: {error}"))?;
        dialect.skips_values_schema = helm.skip_schema_validation;
        (dialect.kube_version, dialect.api_versions) = (given(&helm.kube_version), helm.api_versions.clone());
        Ok(())
    }

    pub fn excludes(&self, kind: &GroupKind) -> bool {
        self.settings.excludes(kind)
    }

    /// Marks the object as the Application's, if Argo CD would deploy it.
    pub fn finish(&self, object: &Object, value: &mut Value) -> Result<(), String> {
        if self.excludes(&object.kind) {
            return Ok(());
        }
        let is_namespaced = object.kind.is_namespaced();
        let namespace = object.namespace.as_deref().unwrap_or(&self.namespace);
        if namespace.is_empty() && is_namespaced == Some(true) {
            return Err(format!(
                "{}/{} has no namespace, and neither has spec.destination",
                object.kind.kind, object.name
            ));
        }
        if let Some(permitted) = &self.permitted {
            let check =
                |namespace| permitted.check(&ObjectId::new(object.kind.clone(), namespace, &object.name));
            // Only the cluster knows the scope of a custom kind. The planner checks it again with that.
            match is_namespaced {
                Some(is_namespaced) => check(is_namespaced.then_some(namespace))?,
                None if super::is_own_kind(&object.kind) => check(Some(namespace))?,
                None => check(None).or_else(|_| check(Some(namespace)))?,
            }
        }
        if let Some(tracking) =
            self.tracking.as_ref().filter(|_| &*object.origin.file != MANAGED_NAMESPACE_FILE)
        {
            tracking.mark(object, value, &self.namespace);
        }
        Ok(())
    }
}

fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

fn as_kustomization(opened: &Opened, layout: &mut Layout) -> Result<(), String> {
    let (Opened { tree, folder, environment, .. }, fields) = (opened, &opened.fields.kustomize);
    let file = kustomization::file_in(tree, folder)?.ok_or(format!("{folder} has no kustomization.yaml"))?;
    if *fields != Default::default() {
        let mut written = kustomization::read(tree, &file)?;
        kustomize::edit(&mut written, fields, environment, |path| {
            matches!(tree.find(folder, path), Ok(None))
        })?;
        let mut overlay = Overlay::on(Some(tree.clone()));
        overlay.write(file, to_yaml(&written).into_bytes());
        layout.tree = Tree::new(overlay);
    }
    let dialect = &mut layout.dialect;
    dialect.prefers_kustomize = true;
    (dialect.kube_version, dialect.api_versions) = (given(&fields.kube_version), fields.api_versions.clone());
    Ok(())
}
