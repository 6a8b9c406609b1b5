//! From the roots down: translating each declaration, rendering it, and finding its children in the render.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use futures::{StreamExt, stream::FuturesUnordered};

use super::{
    TreeRequest,
    catalog::{Catalog, Provided, known_object},
    contents::{Contents, ContentsCache, Reading, Subject, Unknown},
    outside::Outside,
    view::View,
};
use crate::{
    cluster::check_kubeconfig,
    compat::{self, Declaration, Need, Parent, Provenance, Stop, Translation},
    config::ReleaseName,
    manifest::{Origin, limits},
    release::{DeclaredBy, Release, Spec},
};

pub struct Walk<'a, 'b> {
    request: &'a TreeRequest<'a>,
    cache: &'a ContentsCache,
    outside: &'b mut Outside<'a>,
    /// What the walk before this one rendered.
    earlier: Catalog,
    pub catalog: Catalog,
    pub nodes: BTreeMap<ReleaseName, Node>,
    /// Their renders have taken too long once, and are not waited for again.
    pub stalled: BTreeSet<ReleaseName>,
    pub warnings: Vec<String>,
}

pub struct Node {
    /// `None` for the entry.
    pub declaration: Option<Declaration>,
    pub translation: Result<Translation, Stop>,
    pub contents: Result<Arc<Contents>, Unknown>,
    /// It is wrong in a way that only the whole tree shows.
    pub error: Option<String>,
    /// Its parent's account may not create it, so another parent's declaration comes first.
    is_forbidden: bool,
}

impl Node {
    fn new(declaration: Option<Declaration>, translation: Result<Translation, Stop>) -> Self {
        let contents = Err(Unknown { message: "it was not rendered".to_owned(), is_certain: true });
        Self { declaration, translation, contents, error: None, is_forbidden: false }
    }

    pub fn parent(&self) -> Option<&ReleaseName> {
        self.declaration.as_ref()?.parent.name.as_ref()
    }

    pub fn declared_by(&self) -> Option<DeclaredBy> {
        self.declaration.as_ref().map(Declaration::declared_by)
    }

    pub fn origin(&self) -> Option<Origin> {
        self.declaration.as_ref().map(|declaration| declaration.origin.clone())
    }

    pub fn shown(&self, name: &ReleaseName) -> String {
        self.declared_by().map_or_else(|| name.to_string(), |declared_by| declared_by.to_string())
    }

    pub fn release(&self, name: &ReleaseName, translation: &Translation) -> Release {
        let spec =
            Spec { translated: Some(Arc::new(translation.translated.clone())), ..translation.spec.clone() };
        let (labels, folder, cluster_vars) = Default::default();
        Release { name: name.clone(), labels, spec, folder, origin: self.origin(), cluster_vars }
    }
}

impl<'a, 'b> Walk<'a, 'b> {
    pub fn new(
        request: &'a TreeRequest<'a>,
        cache: &'a ContentsCache,
        outside: &'b mut Outside<'a>,
        earlier: Catalog,
        stalled: BTreeSet<ReleaseName>,
    ) -> Self {
        let (catalog, nodes, warnings) = Default::default();
        Self { request, cache, outside, earlier, catalog, nodes, stalled, warnings }
    }

    pub async fn run(&mut self) {
        let mut waiting = self.roots().await;
        while !waiting.is_empty() {
            let (mut translated, mut needs) = (Vec::new(), Vec::new());
            for declaration in std::mem::take(&mut waiting) {
                match self.ask(|view| node_of(view, &declaration)) {
                    Ok(node) => translated.extend(self.add(declaration.declared_by().release_name(), node)),
                    Err(need) => {
                        needs.extend((!needs.contains(&*need)).then_some(*need));
                        waiting.push(declaration);
                    }
                }
            }
            // An object is looked for in the cluster only once no other release is left that may render it.
            if !translated.is_empty() || needs.iter().any(|need| !matches!(need, Need::Object(_))) {
                needs.retain(|need| !matches!(need, Need::Object(_)));
            }
            self.outside.answer(needs).await;
            waiting.extend(self.render(translated).await);
        }
    }

    /// The release, if there is one, whose translation would be another now that everything is rendered.
    pub fn first_unsettled(&self) -> Option<String> {
        let view = View { request: self.request, outside: self.outside, catalogs: &[&self.catalog] };
        let is_settled = |node: &Node| {
            let again = node.declaration.as_ref().map(|declaration| node_of(&view, declaration));
            again.is_none_or(|again| again.is_ok_and(|again| again.translation == node.translation))
        };
        self.nodes.iter().find(|(_, node)| !is_settled(node)).map(|(name, node)| node.shown(name))
    }

    fn ask<T>(&self, question: impl FnOnce(&View) -> T) -> T {
        question(&View {
            request: self.request,
            outside: self.outside,
            catalogs: &[&self.catalog, &self.earlier],
        })
    }

    /// For a question that no other release's render can answer.
    async fn ask_outside<T>(&mut self, question: impl Fn(&View) -> Result<T, Stop>) -> Result<T, Stop> {
        loop {
            match self.ask(&question) {
                Err(Stop::Needs(need)) => self.outside.answer(vec![*need]).await,
                result => return result,
            }
        }
    }

    /// The deploying objects of `--assume`, or the one under `--path` that deploys that path, or else the children
    /// of an entry that stands for the path.
    async fn roots(&mut self) -> Vec<Declaration> {
        let (tool, path) = (self.request.tool, &self.request.snapshot.path);
        let top = Parent { account: self.request.policy.service_account.clone(), ..Parent::default() };
        let default_namespace = Arc::from(compat::default_namespace(tool));
        let assumed = self.outside.assumed.objects().filter(|object| compat::deploys(tool, &object.kind));
        let assumed = assumed.map(|object| Declaration {
            object: known_object(object.id_in(&default_namespace), object, Provenance::Assumed),
            origin: object.origin.clone(),
            parent: top.clone(),
        });
        let assumed: Vec<_> = assumed.collect();
        if !assumed.is_empty() {
            return assumed;
        }
        let name = ReleaseName::from(self.request.repository);
        let mut entry = Node::new(None, self.ask_outside(|view| compat::entry(tool, path, view)).await);
        match self.contents(&name, &entry, Reading::WithoutKeys).await {
            Ok(contents) => {
                provide(&mut self.earlier, &top, &contents);
                for root in declarations(self.request, &contents, &top) {
                    if self.ask_outside(|view| compat::deploys_entry(tool, &root, path, view)).await
                        != Ok(false)
                    {
                        return vec![root];
                    }
                }
            }
            // It may be that a root of its own has settings without which nothing must be deployed.
            Err(unknown) => (entry.error, entry.contents) = (Some(unknown.message.clone()), Err(unknown)),
        }
        let translated = self.add(name, entry);
        self.render(translated.into_iter().collect()).await
    }

    /// Gives the name back if the release is to be rendered.
    fn add(&mut self, name: ReleaseName, node: Node) -> Option<ReleaseName> {
        if let Some(first) = self.nodes.get(&name).filter(|first| !first.is_forbidden) {
            let spec = |node: &Node| node.declaration.as_ref().map(|it| it.object.value["spec"].clone());
            if let Some((counts, other)) =
                first.origin().zip(node.origin()).filter(|_| spec(first) != spec(&node))
            {
                let shown = first.shown(&name);
                self.warnings
                    .push(format!("{shown} is declared in {counts}, which counts, and otherwise in {other}"));
            }
            return None;
        }
        let renders = node.translation.is_ok() && node.error.is_none();
        self.nodes.insert(name.clone(), node);
        renders.then_some(name)
    }

    async fn contents(
        &self,
        name: &ReleaseName,
        node: &Node,
        reading: Reading,
    ) -> Result<Arc<Contents>, Unknown> {
        let translation = match &node.translation {
            Ok(translation) => translation,
            Err(stop) => return Err(Unknown { message: stop.to_string(), is_certain: true }),
        };
        let (request, translated) = (self.request, &translation.translated);
        if !translated.is_beside_tool() || (request.skips)(name, &translation.build) {
            return Ok(Arc::default());
        }
        let cluster = translation.spec.cluster.as_ref().or(request.policy.cluster.as_ref());
        let clusters = request.clusters.filter(|_| self.outside.has_cluster());
        let subject = Subject {
            release: &node.release(name, translation),
            build: &translation.build,
            namespace: &translation.namespace(),
            access: clusters.and_then(|clusters| clusters.access(cluster, translated.account.as_ref())),
            reading,
        };
        self.cache.get(request, subject).await
    }

    /// Renders them side by side, and gives what they declare.
    async fn render(&mut self, names: Vec<ReleaseName>) -> Vec<Declaration> {
        let mut results = self.contents_of(&names).await;
        let mut children = Vec::new();
        for name in names {
            let contents = results.remove(&name).unwrap_or_else(|| {
                self.stalled.insert(name.clone());
                Err(Unknown {
                    message: "it is still being fetched or rendered".to_owned(),
                    is_certain: false,
                })
            });
            let declared =
                contents.as_ref().ok().map(|contents| self.take_in(&name, contents, children.len()));
            let Some(node) = self.nodes.get_mut(&name) else { continue };
            node.contents = contents;
            match declared {
                Some(Ok(declared)) => children.extend(declared),
                Some(Err(error)) => node.error = Some(error),
                None => {}
            }
        }
        children
    }

    async fn contents_of(
        &self,
        names: &[ReleaseName],
    ) -> BTreeMap<ReleaseName, Result<Arc<Contents>, Unknown>> {
        let mut renders = FuturesUnordered::new();
        for (name, node) in names.iter().filter_map(|name| self.nodes.get_key_value(name)) {
            if !self.stalled.contains(name) {
                renders.push(async move { (name.clone(), self.contents(name, node, Reading::Whole).await) });
            }
        }
        let (mut results, patience) =
            (BTreeMap::new(), self.request.patience.unwrap_or(std::time::Duration::MAX));
        while let Ok(Some((name, result))) = tokio::time::timeout(patience, renders.next()).await {
            results.insert(name, result);
        }
        results
    }

    /// Adds a release's settings to the catalog, and gives its children. `queued` others are waiting already.
    fn take_in(
        &mut self,
        name: &ReleaseName,
        contents: &Contents,
        queued: usize,
    ) -> Result<Vec<Declaration>, String> {
        let Some(Ok(translation)) = self.nodes.get(name).map(|node| &node.translation) else {
            return Ok(Vec::new());
        };
        let deploying =
            contents.unapplied.iter().filter(|it| compat::deploys(self.request.tool, &it.id.kind));
        let parent =
            translation.as_parent(name, deploying.map(|it| (DeclaredBy::of(&it.id), it.object.markers.wave)));
        provide(&mut self.catalog, &parent, contents);
        let mut children = declarations(self.request, contents, &parent);
        children.retain(|child| child.declared_by().release_name() != *name);

        let upwards = std::iter::successors(Some(name), |name| self.nodes.get(name)?.parent());
        let path: Vec<_> = upwards.take(limits::TREE_DEPTH + 1).collect();
        for child in &children {
            let child_name = child.declared_by().release_name();
            if let Some(top) = path.iter().position(|above| **above == child_name) {
                let cycle = path[..=top].iter().rev().chain([&path[top]]);
                let shown: Vec<_> =
                    cycle.filter_map(|name| Some(self.nodes.get(name)?.shown(name))).collect();
                return Err(format!("these declare each other in a cycle: {}", shown.join(" -> ")));
            }
        }
        if !children.is_empty() && path.len() >= limits::TREE_DEPTH {
            return Err(format!(
                "it declares releases deeper than the limit of {} levels",
                limits::TREE_DEPTH
            ));
        }
        if self.nodes.len() + queued + children.len() > limits::TREE_SIZE && !children.is_empty() {
            return Err(format!(
                "with what it declares, there are more than the limit of {} releases",
                limits::TREE_SIZE
            ));
        }
        Ok(children)
    }
}

/// Or what is needed first.
fn node_of(view: &View, declaration: &Declaration) -> Result<Node, Box<Need>> {
    let (id, account) = (&declaration.object.id, declaration.parent.account.as_ref());
    let is_allowed = match declaration.object.provenance {
        Provenance::Assumed => Ok(true),
        _ => view.may_create(account, id),
    };
    let translation = match (&is_allowed, account) {
        (Ok(false), Some(account)) => Err(Stop::Unavailable(format!(
            "it is refused: {account}, which declares it, may not create {id}"
        ))),
        (Err(stop), _) => Err(stop.clone()),
        _ => compat::translate(view.request.tool, declaration, view).and_then(check_cluster),
    };
    match translation {
        Err(Stop::Needs(need)) => Err(need),
        translation => Ok(Node {
            is_forbidden: is_allowed != Ok(true),
            ..Node::new(Some(declaration.clone()), translation)
        }),
    }
}

fn check_cluster(translation: Translation) -> Result<Translation, Stop> {
    let checked = translation.kubeconfig.as_ref().map_or(Ok(()), |text| check_kubeconfig(text.reveal()));
    checked
        .map(|()| translation)
        .map_err(|cause| Stop::Refused(format!("the Secret with its kubeconfig: {cause}")))
}

fn declarations(request: &TreeRequest, contents: &Contents, parent: &Parent) -> Vec<Declaration> {
    let deploying = contents.unapplied.iter().filter(|it| compat::deploys(request.tool, &it.id.kind));
    let declaration = |it: &Arc<super::catalog::RenderedObject>| Declaration {
        object: it.known(),
        origin: it.object.origin.clone(),
        parent: parent.clone(),
    };
    deploying.map(declaration).collect()
}

fn provide(catalog: &mut Catalog, parent: &Parent, contents: &Contents) {
    for object in contents.unapplied.iter().chain(&contents.settings) {
        catalog.add(Provided { object: object.clone(), account: parent.account.clone() });
    }
}
