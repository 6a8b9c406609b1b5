//! A deploying object, and the release that it becomes.

use std::sync::Arc;

use super::{Build, Known, KnownObject, Review, Stop, argocd, refuse};
use crate::{
    config::{Hidden, Namespace, ReleaseName, ServiceAccount, Tool},
    manifest::{GroupKind, Origin, PruneMarker},
    release::{DeclaredBy, NamespaceField, Prune, Spec, Translated},
};

/// A Kustomization, HelmRelease, Application or the like, with what it inherits.
#[derive(Clone)]
pub struct Declaration {
    pub object: Arc<KnownObject>,
    pub origin: Origin,
    pub parent: Parent,
}

/// What a release hands down to those that it declares.
#[derive(Clone, Default, PartialEq)]
pub struct Parent {
    /// `None` above the roots.
    pub name: Option<ReleaseName>,
    /// Above the roots, the repository's.
    pub account: Option<ServiceAccount>,
    pub kept_with: Option<ReleaseName>,
    /// The old tool would not delete a child that leaves git.
    pub keeps_children: bool,
    pub confirmed_with: Option<ReleaseName>,
    pub argocd: argocd::Inherited,
}

#[derive(Clone, PartialEq)]
pub struct Translation {
    /// What the planner goes by. It says nothing of how the release is rendered.
    pub spec: Spec,
    pub translated: Translated,
    pub build: Build,
    /// The releases that it depends on.
    pub depends_on: Vec<DeclaredBy>,
    /// Those that must be Ready for it to be.
    pub awaited: Awaited,
    /// Of its cluster, if `translated.kubeconfig` names one and that could be read.
    pub kubeconfig: Option<Hidden>,
    pub warnings: Vec<String>,
    /// For its children.
    pub argocd: argocd::Inherited,
}

#[derive(Clone, PartialEq)]
pub enum Awaited {
    AllChildren,
    These(Vec<DeclaredBy>),
}

impl Declaration {
    pub fn declared_by(&self) -> DeclaredBy {
        DeclaredBy::of(&self.object.id)
    }

    pub fn namespace(&self) -> &str {
        self.object.id.namespace.as_deref().unwrap_or_default()
    }

    /// The account that it names, or else its parent's. It never has rights that its parent could not get.
    pub fn account(&self, named: Option<&str>, known: &dyn Known) -> Result<Option<ServiceAccount>, Stop> {
        self.account_in(named.map(|name| (self.namespace(), name)), known)
    }

    /// As `account`, for one that is named with its namespace.
    pub fn account_in(
        &self,
        named: Option<(&str, &str)>,
        known: &dyn Known,
    ) -> Result<Option<ServiceAccount>, Stop> {
        let Some((namespace, name)) = named else { return Ok(self.parent.account.clone()) };
        let account = format!("{namespace}/{name}").parse::<ServiceAccount>();
        let account = account.or_else(|_| refuse(format!("{name:?} is no name of a service account")))?;
        let Some(above) = self.parent.account.as_ref().filter(|above| **above != account) else {
            return Ok(Some(account));
        };
        let review = Review {
            account: above.clone(),
            verb: "impersonate",
            kind: GroupKind::new("", "ServiceAccount"),
            namespace: namespace.to_owned(),
            name: Some(name.to_owned()),
        };
        if known.may(&review)? {
            return Ok(Some(account));
        }
        Err(Stop::Unavailable(format!(
            "the service account {account} is refused: {above}, which declares this release, may not impersonate it"
        )))
    }
}

impl Translation {
    /// With what both tools have in common.
    pub fn new(tool: Tool, declaration: &Declaration, namespace: Namespace, build: Build) -> Self {
        let (declared_by, parent) = (declaration.declared_by(), &declaration.parent);
        let is_kept = parent.keeps_children
            || PruneMarker::read(&declaration.object.value["metadata"]) == PruneMarker::Never;
        let translated = Translated {
            kept_with: if is_kept { Some(declared_by.release_name()) } else { parent.kept_with.clone() },
            confirmed_with: parent.confirmed_with.clone(),
            declared_by: Some(declared_by),
            parent: parent.name.clone(),
            declaration: build.digest(),
            has_no_hooks: matches!(build, Build::Kustomization(_)),
            account: parent.account.clone(),
            ..Translated::new(tool)
        };
        Self {
            spec: Spec { namespace: Some(NamespaceField::Name(namespace)), ..Spec::default() },
            translated,
            build,
            depends_on: Vec::new(),
            awaited: Awaited::These(Vec::new()),
            kubeconfig: None,
            warnings: Vec::new(),
            argocd: argocd::Inherited::default(),
        }
    }

    /// Its objects, and those of the releases below it, stay when it leaves git.
    pub fn keep_on_removal(&mut self) {
        self.translated.kept_with = self.translated.declared_by.as_ref().map(DeclaredBy::release_name);
    }

    /// Its objects, and those of the releases below it, are deleted only once that is approved.
    pub fn confirm_removal(&mut self) {
        self.translated.confirmed_with = self.translated.declared_by.as_ref().map(DeclaredBy::release_name);
    }

    /// Each of its `children` comes with its sync wave.
    pub fn as_parent(&self, name: &ReleaseName, children: impl Iterator<Item = (DeclaredBy, i32)>) -> Parent {
        Parent {
            name: Some(name.clone()),
            account: self.translated.account.clone(),
            kept_with: self.translated.kept_with.clone(),
            keeps_children: self.spec.prune == Prune::Never,
            confirmed_with: self.translated.confirmed_with.clone(),
            argocd: self.argocd.with_waves(children.filter(|(child, _)| child.release_name() != *name)),
        }
    }

    pub fn namespace(&self) -> Namespace {
        match &self.spec.namespace {
            Some(NamespaceField::Name(name)) => name.clone(),
            _ => Namespace::default(),
        }
    }
}
