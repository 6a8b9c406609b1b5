//! Which of the old tool's live objects would downgrade or delete something if its controllers ran again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    config::RepositoryName,
    manifest::{Live, ObjectId},
    release::{DeclaredBy, Translated, spec_digest},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StaleToolObject {
    pub repository: RepositoryName,
    #[serde(flatten)]
    pub id: ObjectId,
    pub state: Staleness,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Staleness {
    /// Its spec is not git's.
    Differs,
    LeftGit,
    /// Its finalizer waits for the tool, which would then delete what it has deployed.
    Terminating,
}

/// `releases` are those of all repositories, since an object may have moved from one to another. An object that
/// came from none of them, such as one made by hand, is not listed.
pub fn stale_tool_objects(
    releases: &[(&RepositoryName, &Translated)],
    live: &[(ObjectId, Live)],
) -> Vec<StaleToolObject> {
    let mut in_git = BTreeMap::<_, Vec<_>>::new();
    for (repository, release) in releases {
        for (id, digest) in release.tool_objects.iter().flatten() {
            in_git.entry(id).or_default().push((*repository, digest));
        }
    }
    let declared: BTreeMap<_, _> =
        releases.iter().filter_map(|(name, release)| Some((release.declared_by.as_ref()?, *name))).collect();
    let mut parents = parents(releases, live, &in_git.keys().copied().collect());
    let (mut stale, mut others) = (Vec::new(), Vec::new());
    let mut add = |repository: &RepositoryName, (id, live): &(ObjectId, Live), state: Option<Staleness>| {
        let state = live.is_terminating().then_some(Staleness::Terminating).or(state);
        stale.extend(state.map(|state| StaleToolObject {
            repository: repository.clone(),
            id: id.clone(),
            state,
        }));
    };
    for object @ (id, live) in live {
        match (in_git.get(id), declared.get(&DeclaredBy::of(id))) {
            (Some(forms), _) => {
                let differs = !forms.iter().any(|(_, digest)| has_spec(live, digest));
                add(forms[0].0, object, differs.then_some(Staleness::Differs));
            }
            (None, Some(repository)) => add(repository, object, None),
            (None, None) => others.push(object),
        }
    }
    // What a dropped object has made has left git with it.
    while let Some((parent, repository)) = parents.pop() {
        for object in others.extract_if(.., |(_, live)| is_made_by(live, &parent)) {
            add(repository, object, Some(Staleness::LeftGit));
            parents.push((DeclaredBy::of(&object.0), repository));
        }
    }
    stale.sort_by(|a, b| (&a.repository, &a.id).cmp(&(&b.repository, &b.id)));
    stale
}

/// The objects whose children in git are known.
fn parents<'a>(
    releases: &[(&'a RepositoryName, &Translated)],
    live: &[(ObjectId, Live)],
    in_git: &BTreeSet<&ObjectId>,
) -> Vec<(DeclaredBy, &'a RepositoryName)> {
    // An entry stands for the cluster's root only if that root has applied some of the same objects.
    let root_of = |entry: &Translated| {
        let root = DeclaredBy::of(entry.suspended_with.first()?);
        live.iter().any(|(id, live)| in_git.contains(id) && is_made_by(live, &root)).then_some(root)
    };
    let rendered = releases.iter().filter(|(_, release)| release.tool_objects.is_some());
    rendered
        .filter_map(|(name, release)| {
            Some((release.declared_by.clone().or_else(|| root_of(release))?, *name))
        })
        .collect()
}

/// A suspension in the cluster that git lacks does no harm.
fn has_spec(live: &Live, digest: &str) -> bool {
    let mut resumed = live.0.clone();
    if let Some(spec) = resumed["spec"].as_object_mut() {
        spec.remove("suspend");
    }
    spec_digest(&live.0) == digest || spec_digest(&resumed) == digest
}

/// By the marks that each of the tools' controllers puts on what it applies.
fn is_made_by(live: &Live, parent: &DeclaredBy) -> bool {
    let (name, namespace) = (parent.name.as_str(), parent.namespace.as_deref());
    let has_labels = |group: &str| {
        let label = |key: &str| live.label(&format!("{group}/{key}"));
        (label("name"), label("namespace")) == (Some(name), namespace)
    };
    match &*parent.kind {
        "Kustomization" => has_labels("kustomize.toolkit.fluxcd.io"),
        "HelmRelease" => has_labels("helm.toolkit.fluxcd.io"),
        "ResourceSet" => has_labels("resourceset.fluxcd.controlplane.io"),
        "ApplicationSet" => {
            live.metadata()["namespace"].as_str() == namespace
                && live
                    .owner_references()
                    .iter()
                    .any(|it| it["kind"] == "ApplicationSet" && it["name"] == name)
        }
        "Application" => {
            let tracked =
                (live.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next()))
                    .or(live.label("argocd.argoproj.io/instance"))
                    .or(live.label("app.kubernetes.io/instance"));
            // An Application outside Argo CD's own namespace is written `NAMESPACE_NAME`.
            tracked.is_some_and(|it| it == name || it.split_once('_') == namespace.zip(Some(name)))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Staleness::*, *};
    use crate::manifest::GroupKind;

    fn object(kind: &str, name: &str, spec: Value, mut metadata: Value) -> (ObjectId, Live) {
        metadata["namespace"] = "ns".into();
        let id = ObjectId::new(GroupKind::new("example.com", kind), Some("ns"), name);
        (id, Live(json!({"metadata": metadata, "spec": spec})))
    }

    fn kustomization(name: &str, parent: &str, spec: Value) -> (ObjectId, Live) {
        let labels = json!({"kustomize.toolkit.fluxcd.io/name": parent, "kustomize.toolkit.fluxcd.io/namespace": "ns"});
        object("Kustomization", name, spec, json!({"labels": labels}))
    }

    fn root(kind: &str, children: &[(ObjectId, Live)]) -> Translated {
        Translated {
            declared_by: Some(DeclaredBy::new(kind, "ns", "root")),
            tool_objects: Some(
                children.iter().map(|(id, live)| (id.clone(), spec_digest(&live.0))).collect(),
            ),
            ..Translated::default()
        }
    }

    #[track_caller]
    fn check(release: &Translated, live: &[(ObjectId, Live)], expected: &[(&str, Staleness)]) {
        let stale = stale_tool_objects(&[(&"deploy".parse().unwrap(), release)], live);
        assert_eq!(stale.iter().map(|it| (&*it.id.name, it.state)).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn what_differs_or_has_left_git_is_listed_with_all_below_it() {
        let child = |name, spec| kustomization(name, "root", spec);
        let git = [
            child("changed", json!({"path": "new"})),
            child("paused-in-git", json!({"suspend": true})),
            child("paused-live", json!({})),
            child("same", json!({"path": "a"})),
        ];
        let live = [
            kustomization("grandchild", "dropped", json!({})),
            kustomization("foreign", "another-root", json!({})),
            child("changed", json!({"path": "old"})),
            child("dropped", json!({})),
            child("paused-in-git", json!({})),
            child("paused-live", json!({"suspend": true})),
            child("same", json!({"path": "a", "force": false})),
            object("Kustomization", "root", json!({}), json!({"deletionTimestamp": "2026-01-01T00:00:00Z"})),
        ];
        let expected = [
            ("changed", Differs),
            ("dropped", LeftGit),
            ("grandchild", LeftGit),
            ("paused-in-git", Differs),
            ("root", Terminating),
        ];
        check(&root("Kustomization", &git), &live, &expected);
    }

    #[test]
    fn nothing_has_left_a_parent_that_did_not_render_or_is_another_repositorys() {
        let live = [kustomization("dropped", "root", json!({})), kustomization("kept", "root", json!({}))];
        check(&Translated { tool_objects: None, ..root("Kustomization", &[]) }, &live, &[]);

        let entry = |children| Translated {
            declared_by: None,
            suspended_with: vec![kustomization("root", "", json!({})).0],
            ..root("Kustomization", children)
        };
        check(&entry(&[]), &live, &[]);
        check(&entry(&live[1..]), &live, &[("dropped", LeftGit)]);
    }

    #[test]
    fn argo_cds_objects_are_followed_by_their_tracking_marks_and_owners() {
        let tracked =
            |by: &str| json!({"annotations": {"argocd.argoproj.io/tracking-id": format!("{by}:a/b:c/d")}});
        let owned = json!({"ownerReferences": [{"kind": "ApplicationSet", "name": "set"}]});
        let live = [
            object("Application", "foreign", json!({}), tracked("other_root")),
            object("Application", "generated", json!({}), owned),
            object(
                "Application",
                "labelled",
                json!({}),
                json!({"labels": {"app.kubernetes.io/instance": "root"}}),
            ),
            object("ApplicationSet", "set", json!({}), tracked("ns_root")),
        ];
        let expected = [("generated", LeftGit), ("labelled", LeftGit), ("set", LeftGit)];
        check(&root("Application", &[]), &live, &expected);
    }
}
