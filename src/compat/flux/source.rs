//! From a reference to a GitRepository, an OCIRepository or an ExternalArtifact, to its files.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;

use super::{
    Copy, FLUX_SYSTEM, Filter, SOURCE_GROUP, artifact_generator,
    common::{LocalRef, duration, given, missing},
    controllers::{self, Controller},
    source_access::{Login, Verify},
};
use crate::{
    compat::{Artifact, Known, KnownObject, Lookup, Provenance, Secrecy, Stop, fields::read_spec, refuse},
    config::Reference,
    manifest::{GroupKind, ObjectId},
    release::{Layers, Remote, Source, has_credentials},
};

/// Of sources that include or copy from others. Real repositories have a handful.
const MOST_PARTS: usize = 256;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SourceRef {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

/// Follows the references of one Kustomization or HelmRelease.
pub struct SourceReader<'a> {
    pub known: &'a dyn Known,
    controller: &'a Controller,
    /// The sources that lead to the one being read.
    path: Vec<ObjectId>,
    /// Every source that was read.
    pub read: Vec<ObjectId>,
    /// One of them says `suspend: true`.
    pub is_suspended: bool,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct GitRepository {
    url: String,
    #[serde(default, rename = "ref")]
    reference: GitRef,
    secret_ref: Option<LocalRef>,
    verify: Option<GitVerify>,
    ignore: Option<String>,
    #[serde(default)]
    include: Vec<Include>,
    #[serde(default)]
    sparse_checkout: Vec<String>,
    interval: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct GitRef {
    commit: Option<String>,
    name: Option<String>,
    semver: Option<String>,
    tag: Option<String>,
    branch: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct GitVerify {
    mode: Option<String>,
    secret_ref: LocalRef,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Include {
    repository: LocalRef,
    from_path: Option<String>,
    to_path: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct OciRepository {
    url: String,
    #[serde(default, rename = "ref")]
    reference: OciRef,
    layer_selector: Option<LayerSelector>,
    secret_ref: Option<LocalRef>,
    cert_secret_ref: Option<LocalRef>,
    service_account_name: Option<String>,
    verify: Option<Verify>,
    ignore: Option<String>,
    #[serde(default)]
    insecure: bool,
    interval: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct OciRef {
    digest: Option<String>,
    semver: Option<String>,
    semver_filter: Option<String>,
    tag: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct LayerSelector {
    media_type: Option<String>,
    operation: Option<String>,
}

impl GitRef {
    fn text(&self) -> Option<String> {
        let written = [
            ("", &self.commit),
            ("", &self.name),
            ("semver:", &self.semver),
            ("refs/tags/", &self.tag),
            ("refs/heads/", &self.branch),
        ];
        written.into_iter().find_map(|(prefix, field)| Some(format!("{prefix}{}", given(field)?)))
    }
}

impl<'a> SourceReader<'a> {
    pub fn new(known: &'a dyn Known, controller: &'a Controller) -> Self {
        Self {
            known,
            controller,
            path: Vec::new(),
            read: Vec::new(),
            is_suspended: false,
            warnings: Vec::new(),
        }
    }

    /// `namespace` is that of the object which has the reference.
    pub fn id(&self, reference: &SourceRef, namespace: &str) -> Result<ObjectId, Stop> {
        let kind = GroupKind::new(SOURCE_GROUP, &reference.kind);
        let id = ObjectId::new(kind, Some(given(&reference.namespace).unwrap_or(namespace)), &reference.name);
        if self.controller.refuses_cross_namespace_refs && id.namespace.as_deref() != Some(namespace) {
            return refuse(format!(
                "{id} is in another namespace, and Flux runs with --no-cross-namespace-refs"
            ));
        }
        Ok(id)
    }

    pub fn object(&mut self, id: &ObjectId) -> Result<Arc<KnownObject>, Stop> {
        self.read.push(id.clone());
        let lookup = self.known.object(id)?;
        let is_bootstraps = *id == bootstrap_source();
        let object = match lookup {
            Lookup::Found(object) if object.provenance != Provenance::Cluster => object,
            // Whatever the cluster says, it is this repository.
            _ if is_bootstraps => return Ok(implicit(id, json!({"url": ""}))),
            _ if let Some(object) = self.made_by_instance(id)? => object,
            Lookup::Found(object) => object,
            Lookup::Missing => return Err(missing(id)),
            Lookup::Unknown => {
                return refuse(format!("{id} is not in what the repository renders; pass it with --assume"));
            }
        };
        self.is_suspended |=
            object.provenance != Provenance::Cluster && object.value["spec"]["suspend"] == true;
        Ok(object)
    }

    /// The source of a FluxInstance's `sync` is not in git.
    fn made_by_instance(&self, id: &ObjectId) -> Result<Option<Arc<KnownObject>>, Stop> {
        let source = |controllers::Instance { namespace, spec }| {
            let sync = &spec["sync"];
            let name = sync["name"].as_str().filter(|name| !name.is_empty()).unwrap_or(&namespace);
            let kind = sync["kind"].as_str().unwrap_or("GitRepository");
            if (kind, Some(&*namespace), name) != (&*id.kind.kind, id.namespace.as_deref(), &*id.name) {
                return None;
            }
            let reference = json!({if kind == "GitRepository" { "name" } else { "tag" }: sync["ref"]});
            let secret =
                sync["pullSecret"].as_str().filter(|name| !name.is_empty()).map(|it| json!({"name": it}));
            Some(implicit(id, json!({"url": sync["url"].as_str()?, "ref": reference, "secretRef": secret})))
        };
        Ok(controllers::instances(self.known)?.into_iter().find_map(source))
    }

    pub fn artifact(&mut self, id: &ObjectId) -> Result<Artifact, Stop> {
        if self.path.contains(id) {
            let path: Vec<_> = self.path.iter().chain([id]).map(ToString::to_string).collect();
            return refuse(format!("sources include each other in a cycle: {}", path.join(" -> ")));
        }
        if self.read.len() > MOST_PARTS {
            return refuse(format!("its source is made of more than the limit of {MOST_PARTS} others"));
        }
        self.path.push(id.clone());
        let artifact = match &*id.kind.kind {
            "GitRepository" => self.git(id),
            "OCIRepository" => self.oci(id),
            "ExternalArtifact" => artifact_generator::artifact(self, id),
            _ => refuse(format!(
                "{id}: moorline does not read this kind of source; use git or an OCI registry"
            )),
        };
        self.path.pop();
        artifact
    }

    fn git(&mut self, id: &ObjectId) -> Result<Artifact, Stop> {
        let object = self.object(id)?;
        let no_effect =
            "suspend timeout provider serviceAccountName recurseSubmodules gitImplementation accessFrom";
        let spec: GitRepository = read_spec(&object, no_effect)?;
        let reference = spec.reference.text();
        let is_bootstraps = spec.url.is_empty() && *id == bootstrap_source();
        if spec.url.is_empty() && !is_bootstraps {
            return refuse(format!("{id}: spec.url is empty"));
        }
        let mut files = if is_bootstraps || self.known.is_own(&spec.url, reference.as_deref()) {
            if spec.verify.is_some() && self.known.deploys() && self.known.policy().trusted_keys.is_empty() {
                return refuse(format!("{id}: spec.verify: give the repository these keys as `trustedKeys`"));
            }
            Artifact::Own
        } else {
            if *id == bootstrap_source() {
                let advice =
                    "is not SOURCE, so it is fetched; if it is the same repository, pass it with --alias";
                self.warnings.push(format!("{id} {advice}"));
            }
            self.remote_git(&object, &spec, reference.as_deref().unwrap_or("refs/heads/master"))?
        };
        let mut copies = Vec::new();
        for Include { repository, from_path, to_path } in &spec.include {
            let other = self.artifact(&ObjectId { name: repository.name.as_str().into(), ..id.clone() })?;
            let (from, to) =
                (given(from_path).unwrap_or_default(), given(to_path).unwrap_or(&repository.name));
            copies.push((other, Copy::include(from, to)));
        }
        if !copies.is_empty() {
            files = Artifact::Copied { onto: Some(Box::new(files)), copies };
        }
        Ok(Artifact::Filtered(Box::new(files), Filter::new(spec.ignore, spec.sparse_checkout)))
    }

    fn remote_git(
        &self,
        object: &KnownObject,
        spec: &GitRepository,
        reference: &str,
    ) -> Result<Artifact, Stop> {
        let remote = remote(object, &spec.url, reference)?;
        let mut login = Login::new(self.known, object, &spec.url);
        login.add_secret(spec.secret_ref.as_ref())?;
        if let Some(GitVerify { mode, secret_ref }) = &spec.verify {
            if given(mode).is_some_and(|mode| !mode.eq_ignore_ascii_case("head")) {
                return refuse(format!(
                    "{}: spec.verify.mode: moorline checks commits, and not tags",
                    object.id
                ));
            }
            login.add_git_keys(secret_ref)?;
        }
        let source = Source {
            git: Some(remote),
            interval: duration("interval", &spec.interval)?,
            ..Source::default()
        };
        Ok(Artifact::remote(source, login.access))
    }

    fn oci(&mut self, id: &ObjectId) -> Result<Artifact, Stop> {
        let object = self.object(id)?;
        let spec: OciRepository = read_spec(&object, "suspend timeout provider")?;
        let OciRef { digest, semver, semver_filter, tag } = &spec.reference;
        let range = given(semver).map(|range| format!("semver:{range}"));
        let reference = given(digest).or(range.as_deref()).or(given(tag)).unwrap_or("latest");
        let remote = remote(&object, &spec.url, reference)?;

        let mut login = Login::new(self.known, &object, &spec.url);
        login.add_pull_secret_of(given(&spec.service_account_name))?;
        login.add_secret(spec.secret_ref.as_ref())?;
        login.add_certificates(spec.cert_secret_ref.as_ref())?;
        login.add_cosign_keys(spec.verify.as_ref())?;
        let (selector, mut access) = (spec.layer_selector.as_ref(), login.access);
        let media_type = selector.and_then(|selector| given(&selector.media_type));
        access.registry.layers = media_type.map_or(Layers::First, |it| Layers::FirstOfType(it.to_owned()));
        access.registry.tag_filter = given(semver_filter).map(str::to_owned);
        access.registry.uses_plain_http = spec.insecure;

        let source = Source {
            oci: Some(remote),
            interval: duration("interval", &spec.interval)?,
            ..Source::default()
        };
        let artifact = Artifact::remote(source, access);
        if selector.is_some_and(|selector| given(&selector.operation) == Some("copy")) {
            return Ok(artifact);
        }
        Ok(Artifact::Filtered(Box::new(artifact), Filter::new(spec.ignore, Vec::new())))
    }
}

pub fn bootstrap_source() -> ObjectId {
    ObjectId::new(GroupKind::new(SOURCE_GROUP, "GitRepository"), Some(FLUX_SYSTEM), FLUX_SYSTEM)
}

fn implicit(id: &ObjectId, spec: serde_json::Value) -> Arc<KnownObject> {
    let value = json!({"spec": spec});
    Arc::new(KnownObject { id: id.clone(), value, secrecy: Secrecy::None, provenance: Provenance::Assumed })
}

pub fn checked_url(object: &KnownObject, url: &str) -> Result<String, Stop> {
    if has_credentials(url) {
        return refuse(format!(
            "{}: spec.url holds a login; put that in the Secret of spec.secretRef",
            object.id
        ));
    }
    Ok(url.to_owned())
}

fn remote(object: &KnownObject, url: &str, reference: &str) -> Result<Remote, Stop> {
    let reference =
        reference.parse::<Reference>().or_else(|it| refuse(format!("{}: spec.ref: {it}", object.id)))?;
    Ok(Remote { url: checked_url(object, url)?, reference: Some(reference) })
}
