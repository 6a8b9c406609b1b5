//! A finished walk, as the releases that the planner takes.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{TreeRequest, walk::Node};
use crate::{
    compat::{self, Awaited, Build, Links, Stop, Translation},
    config::{ClusterName, Hidden, ReleaseName},
    desired::ValuesKey,
    plan::TreeFacts,
    release::{
        Broken, DeclaredBy, Dependency, Found, ObjectDependency, Release, ReleaseRef, Translated,
        is_tool_kind, spec_digest,
    },
};

#[derive(Default)]
pub struct ReleaseTree {
    pub found: Found,
    pub builds: BTreeMap<ReleaseName, Arc<Build>>,
    pub facts: TreeFacts,
    /// Of the clusters that its releases name by a Secret.
    pub kubeconfigs: BTreeMap<ClusterName, Hidden>,
    /// Something that it needs is missing, forbidden or slow, and may not stay so.
    pub may_grow: bool,
    /// The settings that it has read from the cluster.
    pub watched: Vec<ValuesKey>,
    pub watched_lists: Vec<super::ListedSecrets>,
    /// How soon a source of a release that declares others, or has settings, is due to be resolved again.
    pub interval: Option<Duration>,
}

impl ReleaseTree {
    pub(super) fn new(
        request: &TreeRequest,
        mut nodes: BTreeMap<ReleaseName, Node>,
        mut warnings: Vec<String>,
        watched: Vec<ValuesKey>,
    ) -> Self {
        warnings.extend(not_carried_over(request, &nodes));
        share_namespaces(&mut nodes);
        let found = Found { declared: true, warnings, ..Found::default() };
        let mut tree = Self { found, watched, ..Self::default() };
        let mut awaited = compat::link(&links(&nodes));
        for (name, node) in &nodes {
            let awaited = awaited.remove(name).unwrap_or(Ok(Vec::new()));
            let release = match (&node.translation, node.error.clone().map_or(awaited, Err)) {
                (Ok(translation), Ok(awaited)) => {
                    Ok(tree.release(request, (name, node), translation, awaited, &nodes))
                }
                (Ok(_), Err(error)) => Err(error),
                (Err(stop), _) => Err(stop.to_string()),
            };
            tree.note_unknown(name, node, release.is_err());
            match release {
                Ok(release) => {
                    tree.facts.nodes.extend(release.spec.translated.clone().map(|it| (name.clone(), it)));
                    if release.spec.prune == crate::release::Prune::Confirm {
                        tree.facts.confirming.insert(name.clone());
                    }
                    tree.found.releases.push(Arc::new(release));
                }
                Err(error) => tree.add_broken(request, name, node, error),
            }
        }
        tree
    }

    /// Whether a round on it would do the same.
    pub fn equals(&self, other: &Self) -> bool {
        let (own, theirs) = (&self.found, &other.found);
        (&own.releases, &own.broken, &self.builds) == (&theirs.releases, &theirs.broken, &other.builds)
            && (&self.facts, &self.kubeconfigs) == (&other.facts, &other.kubeconfigs)
    }

    fn note_unknown(&mut self, name: &ReleaseName, node: &Node, is_broken: bool) {
        if is_broken || node.contents.is_err() {
            self.facts.unrendered.insert(name.clone());
        }
        if node.contents.as_ref().is_ok_and(|contents| contents.is_empty) {
            self.facts.empty.insert(name.clone());
        }
        let is_uncertain = node.contents.as_ref().is_err_and(|unknown| !unknown.is_certain);
        if is_uncertain && !is_broken {
            self.facts.unresolved.get_or_insert_with(|| node.shown(name));
        }
        let may_be_fixed_outside =
            |translation: &Translation| node.contents.is_err() && !translation.build.remotes().is_empty();
        self.may_grow |= is_uncertain
            || node
                .translation
                .as_ref()
                .map_or_else(|stop| matches!(stop, Stop::Unavailable(_)), may_be_fixed_outside);
    }

    fn add_broken(&mut self, request: &TreeRequest, name: &ReleaseName, node: &Node, error: String) {
        let (declared_by, parent) = (node.declared_by(), node.parent().cloned());
        let translated = Translated { declared_by, parent, ..Translated::new(request.tool) };
        self.facts.nodes.insert(name.clone(), Arc::new(translated));
        let error = node.origin().map_or_else(|| error.clone(), |origin| format!("{origin}: {error}"));
        self.found.broken.push(Broken { name: Some(name.clone()), error });
    }

    fn release(
        &mut self,
        request: &TreeRequest,
        (name, node): (&ReleaseName, &Node),
        translation: &Translation,
        awaited: Vec<ReleaseName>,
        nodes: &BTreeMap<ReleaseName, Node>,
    ) -> Release {
        let (mut release, mut translated) = (node.release(name, translation), translation.translated.clone());
        let (spec, shown) = (&mut release.spec, node.shown(name));
        self.found.warnings.extend(translation.warnings.iter().map(|warning| format!("{shown}: {warning}")));
        for other in &translation.depends_on {
            spec.depends_on.push(on_release(other.release_name()));
            if !nodes.contains_key(&other.release_name()) {
                let warning = format!("{shown} depends on {other}, which no release declares");
                self.found.warnings.push(format!("{warning}; it must be Ready in the cluster"));
                spec.depends_on.extend(on_live_object(request, other));
            }
        }
        translated.awaits.extend(awaited.into_iter().map(on_release));
        if let Ok(contents) = &node.contents {
            let others = contents.unapplied.iter().filter(|it| !is_tool_kind(request.tool, &it.id.kind));
            translated.unapplied = others.map(|it| it.id.clone()).collect();
            let own_kinds = contents.unapplied.iter().filter(|it| is_tool_kind(request.tool, &it.id.kind));
            translated.tool_objects =
                Some(own_kinds.map(|it| (it.id.clone(), spec_digest(&it.known().value))).collect());
        }
        if let Some(place) = &translated.kubeconfig {
            let cluster = spec.cluster.insert(place.cluster_name(request.repository));
            self.kubeconfigs.extend(translation.kubeconfig.clone().map(|text| (cluster.clone(), text)));
        }
        let remotes = translation.build.remotes();
        let soonest = remotes.iter().map(|remote| &remote.source).min_by_key(|source| source.interval());
        spec.source = soonest.cloned().map(Box::new);
        if !translation.build.is_chart() || node.contents.as_ref().is_ok_and(|it| !it.unapplied.is_empty()) {
            self.interval = self.interval.into_iter().chain(soonest.map(|source| source.interval())).min();
        }
        spec.translated = Some(Arc::new(translated));
        self.builds.insert(name.clone(), Arc::new(translation.build.clone()));
        release
    }
}

/// A namespace that one release would create is there for the others too, whichever comes first.
fn share_namespaces(nodes: &mut BTreeMap<ReleaseName, Node>) {
    let place =
        |it: &Translation| (it.spec.cluster.clone(), it.translated.kubeconfig.clone(), it.namespace());
    let translations = nodes.values().flat_map(|node| &node.translation);
    let created: BTreeSet<_> = translations.filter(|it| !it.translated.needs_namespace).map(place).collect();
    for translation in nodes.values_mut().flat_map(|node| &mut node.translation) {
        translation.translated.needs_namespace = !created.contains(&place(translation));
    }
}

fn on_release(name: ReleaseName) -> Dependency {
    Dependency::Release(ReleaseRef { repository: None, name })
}

fn on_live_object(request: &TreeRequest, object: &DeclaredBy) -> Option<Dependency> {
    Some(Dependency::Object(Box::new(ObjectDependency {
        api_version: compat::api_version(request.tool, &object.kind).to_owned(),
        kind: object.kind.clone(),
        name: object.name.clone(),
        namespace: Some(object.namespace.as_ref()?.parse().ok()?),
        ready: None,
    })))
}

fn links(nodes: &BTreeMap<ReleaseName, Node>) -> BTreeMap<ReleaseName, Links> {
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for (name, node) in nodes {
        children.entry(node.parent()).or_default().push(name.clone());
    }
    let names = |objects: &[DeclaredBy]| objects.iter().map(DeclaredBy::release_name).collect();
    let links = |(name, node): (&ReleaseName, &Node)| {
        let mut links = Links { shown: node.shown(name), parent: node.parent().cloned(), ..Links::default() };
        if let Ok(translation) = &node.translation {
            links.depends_on = names(&translation.depends_on);
            links.awaits = match &translation.awaited {
                Awaited::AllChildren => children.get(&Some(name)).cloned().unwrap_or_default(),
                Awaited::These(objects) => names(objects),
            };
        }
        (name.clone(), links)
    };
    nodes.iter().map(links).collect()
}

/// One warning for each thing to use instead.
fn not_carried_over(request: &TreeRequest, nodes: &BTreeMap<ReleaseName, Node>) -> Vec<String> {
    let mut kinds = BTreeMap::<_, BTreeSet<&str>>::new();
    for object in nodes.values().flat_map(|node| &node.contents).flat_map(|contents| &contents.unapplied) {
        if let Some(advice) = compat::not_carried_over(request.tool, &object.id.kind) {
            kinds.entry(advice).or_default().insert(&object.id.kind.kind);
        }
    }
    let warning = |(advice, kinds): (&str, BTreeSet<&str>)| {
        format!(
            "{}'s {} objects are not carried over; {advice}",
            request.tool,
            Vec::from_iter(kinds).join(" and ")
        )
    };
    kinds.into_iter().map(warning).collect()
}
