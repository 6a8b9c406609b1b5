//! An Application to a release.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ApplicationBuild, Inherited,
    build::SourceBuild,
    clusters::{Cluster, Clusters, Destination},
    differences::{self, IgnoredDifference},
    helm,
    installation::{Installation, USUAL_NAMESPACE},
    order::Order,
    project::{self, Project},
    render_settings::RenderSettings,
    repositories::Finder,
    source::{self, SourceFields},
    sync_policy::SyncPolicy,
    tracking::{Tracking, instance_name},
    windows::{Subject, windows_for},
};
use crate::{
    compat::{
        Artifact, Build, Declaration, Known, KnownObject, Parent, Provenance, Secrecy, Stop, Translation,
        fields::{read_fields, read_spec},
        refuse,
    },
    config::{Namespace, Tool},
    manifest::{GroupKind, Hasher, ObjectId, Origin, RepoPath},
};

const NO_EFFECT: &str = "info revisionHistoryLimit syncPolicy.retry syncPolicy.automated.allowEmpty";
/// What a chart under `--path` sees as `.Release.Name`.
const ENTRY_NAME: &str = "root";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Fields {
    project: String,
    source: Option<Value>,
    sources: Vec<Value>,
    destination: Destination,
    sync_policy: SyncPolicy,
    ignore_differences: Vec<IgnoredDifference>,
}

/// As an Application of the path would be, with no project and no marks on its objects.
pub fn entry(path: &RepoPath, known: &dyn Known) -> Result<Translation, Stop> {
    let namespace = known.policy().namespace.clone().map_or_else(|| parse_namespace(USUAL_NAMESPACE), Ok)?;
    let id = ObjectId::new(GroupKind::new(super::GROUP, "Application"), Some(&namespace), ENTRY_NAME);
    let object =
        KnownObject { id, value: json!({}), secrecy: Secrecy::None, provenance: Provenance::Assumed };
    let declaration = Declaration {
        object: Arc::new(object),
        origin: Origin { file: path.as_str().into(), line: None },
        parent: Parent { account: known.policy().service_account.clone(), ..Parent::default() },
    };
    let source = SourceBuild {
        artifact: Artifact::Own,
        field: "--path".to_owned(),
        written: json!({"path": path.to_string()}),
        fields: SourceFields { path: path.to_string(), ..SourceFields::default() },
    };
    let build = ApplicationBuild {
        sources: vec![source],
        name: ENTRY_NAME.to_owned(),
        instance: ENTRY_NAME.to_owned(),
        namespace: namespace.to_string(),
        plugins: known.policy().plugins.keys().cloned().collect(),
        ..ApplicationBuild::default()
    };
    let mut entry =
        Translation::new(Tool::ArgoCd, &declaration, namespace, Build::Application(Box::new(build)));
    entry.translated.declared_by = None;
    entry.argocd.order = Order::Waves(Arc::default());
    Ok(entry)
}

/// Whether it is an Application of this repository's `path`, and so contains itself.
pub fn is_root(declaration: &Declaration, path: &RepoPath, known: &dyn Known) -> bool {
    let spec = &declaration.object.value["spec"];
    let sources = spec["sources"].as_array().filter(|sources| !sources.is_empty());
    sources.map_or(std::slice::from_ref(&spec["source"]), Vec::as_slice).iter().any(|source| {
        let revision = source["targetRevision"].as_str().filter(|it| !matches!(*it, "" | "HEAD"));
        source["path"].as_str().and_then(|written| RepoPath::default().join(written)).as_ref() == Some(path)
            && known.is_own(source["repoURL"].as_str().unwrap_or_default(), revision)
    })
}

pub fn translate(declaration: &Declaration, known: &dyn Known) -> Result<Translation, Stop> {
    let (object, mut warnings) = (&declaration.object, Vec::new());
    check_name(&object.id.name)?;
    let mut fields: Fields = read_spec(object, NO_EFFECT)?;
    if fields.project.is_empty() {
        fields.project = project::DEFAULT.to_owned();
    }
    let installation = Installation::find(declaration, known)?;
    let project = Project::find(&fields.project, known, &installation, &mut warnings)?;
    let cluster = Clusters::find(known, &installation)?.matching(&fields.destination)?;
    let application = Application { declaration, known, installation, project, cluster };
    let build = application.build(&fields, &mut warnings)?;
    application.release(fields, build, warnings)
}

/// With all that it names looked up.
struct Application<'a> {
    declaration: &'a Declaration,
    known: &'a dyn Known,
    installation: Installation,
    project: Option<Project>,
    cluster: Cluster,
}

impl Application<'_> {
    fn build(&self, fields: &Fields, warnings: &mut Vec<String>) -> Result<ApplicationBuild, Stop> {
        let (Self { known, installation, cluster, .. }, object) = (self, &self.declaration.object);
        let namespace = &fields.destination.namespace;
        if let Some(project) =
            self.project.as_ref().filter(|_| self.declaration.namespace() != installation.namespace)
        {
            project.check_own_namespace(self.declaration.namespace())?;
        }
        let permitted =
            self.project.as_ref().map(|project| project.permitted_on(cluster, namespace)).transpose()?;
        let finder = Finder { known: *known, installation, project: &fields.project };
        let sources = self.sources(fields, &finder)?;
        let urls =
            sources.iter().flat_map(|it| &it.fields.helm.value_files).filter(|path| helm::is_url(path));
        let version =
            sources.iter().map(|it| &*it.fields.kustomize.version).find(|version| !version.is_empty());
        warnings.extend(
            version.map(|it| format!("it asks for kustomize {it}, and is built with the one on PATH")),
        );
        let build = ApplicationBuild {
            downloads: urls
                .map(|url| Ok((url.clone(), finder.download(url)?)))
                .collect::<Result<_, Stop>>()?,
            name: object.id.name.to_string(),
            instance: instance_name(&object.id, installation),
            project: fields.project.clone(),
            namespace: namespace.clone(),
            namespace_metadata: fields.sync_policy.namespace_metadata().filter(|_| !namespace.is_empty()),
            tracking: Some(Tracking::new(&object.id, installation)?),
            settings: RenderSettings::new(installation, cluster, version)?,
            plugins: known.policy().plugins.keys().cloned().collect(),
            permitted,
            secrecy: object.secrecy.clone(),
            sources,
        };
        for SourceBuild { field, fields, .. } in &build.sources {
            let checked = fields.written_type().and_then(|_| build.check_plugin(fields));
            checked.or_else(|error| refuse(format!("{field}: {error}")))?;
        }
        Ok(build)
    }

    fn sources(&self, fields: &Fields, finder: &Finder) -> Result<Vec<SourceBuild>, Stop> {
        let written: Vec<_> = match (&fields.source, &fields.sources[..]) {
            (None, []) => return refuse("it needs spec.source or spec.sources"),
            (Some(only), []) => vec![("spec.source".to_owned(), only)],
            (_, several) => {
                (0..).zip(several).map(|(index, it)| (format!("spec.sources[{index}]"), it)).collect()
            }
        };
        let mut sources: Vec<SourceBuild> = Vec::new();
        for (field, written) in written {
            let own: SourceFields =
                read_fields(written, &field, source::NO_EFFECT, &self.declaration.object.secrecy)?;
            let is_referred_to = !own.reference.is_empty() && !fields.sources.is_empty();
            if !own.renders() && !is_referred_to {
                return refuse(format!("{field} needs a path or a chart"));
            } else if is_referred_to && sources.iter().any(|other| other.fields.reference == own.reference) {
                return refuse(format!("{field}: another source has the same ref"));
            }
            if let Some(project) = &self.project {
                project.check_source(&own.url, || finder.scoped_urls())?;
            }
            let mut artifact = finder.source(&own).map_err(|stop| stop.within(&field))?;
            self.require_signature(&mut artifact)?;
            sources.push(SourceBuild { artifact, field, written: written.clone(), fields: own });
        }
        Ok(sources)
    }

    /// A project's `signatureKeys` are for commits only.
    fn require_signature(&self, artifact: &mut Artifact) -> Result<(), Stop> {
        let wanted = self.project.as_ref().map_or(&[][..], |project| &project.signature_keys);
        match artifact {
            _ if wanted.is_empty() || !self.known.deploys() => {}
            Artifact::Remote(remote) if remote.source.git.is_some() => {
                let keys = self.installation.config_map(self.known, "argocd-gpg-keys-cm")?;
                remote.access.git_keys = wanted.iter().filter_map(|key| keys.get(&key.id).cloned()).collect();
                if remote.access.git_keys.is_empty() {
                    return refuse("argocd-gpg-keys-cm has none of its project's signatureKeys");
                }
            }
            Artifact::Own if self.known.policy().trusted_keys.is_empty() => {
                return refuse(
                    "its project has signatureKeys; give moorline those keys as the repository's trustedKeys",
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn release(
        &self,
        fields: Fields,
        build: ApplicationBuild,
        warnings: Vec<String>,
    ) -> Result<Translation, Stop> {
        let Self { declaration, installation, cluster, .. } = self;
        let (own, order, written) =
            (declaration.declared_by(), &declaration.parent.argocd.order, &fields.destination.namespace);
        let namespace = if written.is_empty() { Namespace::default() } else { parse_namespace(written)? };
        let permitted = build.permitted.clone();
        let mut translation =
            Translation::new(Tool::ArgoCd, declaration, namespace, Build::Application(Box::new(build)));
        translation.warnings = warnings;
        translation.argocd = Inherited {
            namespace: Some(installation.namespace.clone()),
            order: Order::Waves(Arc::default()),
        };
        translation.translated.permitted = permitted;
        cluster.set_on(&mut translation, installation, self.known)?;
        order.set_on(&mut translation, &own, installation)?;
        fields.sync_policy.set_on(
            &mut translation,
            order.imposed_approval(&own),
            &declaration.object.value["metadata"],
        )?;
        translation.translated.suspended_with = vec![declaration.object.id.clone()];
        let respects = fields.sync_policy.has_option("RespectIgnoreDifferences");
        translation.translated.kept_fields =
            differences::kept_fields(fields.ignore_differences, installation, respects)?;
        if let Some(project) = &self.project {
            let subject = Subject {
                application: &own.name,
                cluster,
                namespace: written,
                approval: translation.spec.approval,
            };
            translation.spec.windows = windows_for(&project.sync_windows, &subject)?;
        }
        self.set_account(&mut translation, written)?;
        // Its destination and its policy are its parent's to change too.
        let (spec, metadata) = (&declaration.object.value["spec"], &declaration.object.value["metadata"]);
        let declared = (translation.translated.declaration, spec, &metadata["finalizers"]);
        translation.translated.declaration = Hasher::default().add_json(&declared).finish();
        Ok(translation)
    }

    fn set_account(&self, translation: &mut Translation, destination: &str) -> Result<(), Stop> {
        let (declaration, pinned) = (self.declaration, &self.known.policy().service_account);
        let namespace = if destination.is_empty() { declaration.namespace() } else { destination };
        let named = match &self.project {
            _ if self.installation.setting("application.sync.impersonation.enabled") != Some("true") => None,
            Some(project) => Some(project.account_for(&self.cluster, namespace)?),
            None if self.known.deploys() => {
                return refuse("Argo CD is set to impersonate, and it has no project");
            }
            None => None,
        };
        translation.translated.account = match named {
            _ if self.cluster.is_own() => declaration.account_in(named, self.known)?,
            // There, the cluster's own login decides what may be impersonated.
            Some(_) if pinned.is_none() => Declaration { parent: Parent::default(), ..declaration.clone() }
                .account_in(named, self.known)?,
            _ => pinned.clone(),
        };
        Ok(())
    }
}

pub fn parse_namespace(text: &str) -> Result<Namespace, Stop> {
    text.parse().or_else(|error| refuse(format!("{error}")))
}

/// A generator can make any name, and the API server would not have taken this Application.
fn check_name(name: &str) -> Result<(), Stop> {
    let is_label = |part: &str| {
        part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
            && !part.is_empty()
            && part.trim_matches('-') == part
    };
    if name.len() <= 253 && name.split('.').all(is_label) {
        return Ok(());
    }
    refuse(format!("{name:?} is no name for an Application, which may have only a-z, 0-9, `-` and `.`"))
}
