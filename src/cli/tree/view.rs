//! What `tree` says of each release, as text and as JSON.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    config::ReleaseId,
    desired::OfflineRelease,
    manifest::{Object, Origin},
    plan::ServedKinds,
    release::Dependency,
    report::{Page, ShownNames, style},
};

pub struct ReleaseView<'a> {
    release: &'a OfflineRelease,
    depends_on: Vec<String>,
    /// Or why they are unknown.
    objects: Result<BTreeSet<ObjectView<'a>>, String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct ObjectView<'a> {
    kind: &'a str,
    namespace: Option<&'a str>,
    name: &'a str,
    api_version: &'a str,
    applied: bool,
}

impl<'a> ReleaseView<'a> {
    /// `assumed_kinds` tell which objects have a namespace, where no cluster has.
    pub fn new(release: &'a OfflineRelease, assumed_kinds: &dyn ServedKinds) -> Self {
        let view = |object: &'a Object, applied| {
            let served =
                release.discovery.as_ref().and_then(|served| ServedKinds::describe(&**served, &object.kind));
            let is_namespaced =
                served.or_else(|| assumed_kinds.describe(&object.kind)).is_none_or(|it| it.namespaced);
            ObjectView {
                kind: &object.kind.kind,
                namespace: is_namespaced
                    .then(|| object.namespace.as_deref().unwrap_or(&release.target.namespace)),
                name: &object.name,
                api_version: &object.api_version,
                applied,
            }
        };
        let objects = match (&release.rendered, release.left_out.keys().next()) {
            (Err(error), _) => Err(error.to_string()),
            (Ok(_), Some(file)) => Err(format!(
                "{file} has its kinds or names encrypted; encrypt it with --encrypted-regex '^(data|stringData)$'"
            )),
            (Ok(rendered), None) => {
                let follows_flux = release.spec.translated.as_ref().is_some_and(|it| it.has_no_hooks);
                let is_applied = |object: &Object| {
                    !follows_flux || object.markers.flux.apply != crate::manifest::FluxApply::Never
                };
                let own = rendered.objects.iter().map(|object| view(object, is_applied(object)));
                Ok(own.chain(release.unapplied.iter().map(|object| view(object, false))).collect())
            }
        };
        let full_name = |dependency: &Dependency| {
            let Dependency::Release(named) = dependency else { return None };
            let repository = named.repository.as_ref().unwrap_or(&release.id.repository).clone();
            Some(ReleaseId { repository, name: (&named.name).into() }.to_string())
        };
        Self { release, depends_on: release.spec.depends_on.iter().filter_map(full_name).collect(), objects }
    }

    fn parent(&self) -> Option<ReleaseId> {
        let name = self.release.spec.translated.as_ref()?.parent.as_ref()?;
        Some(ReleaseId { repository: self.release.id.repository.clone(), name: name.into() })
    }

    pub fn is_known(&self) -> bool {
        self.objects.is_ok()
    }
}

pub fn json(views: &[ReleaseView]) -> Value {
    let release = |view: &ReleaseView| {
        let ReleaseView { release, depends_on, objects } = view;
        let declared_by =
            |_: &Origin| json!({"kind": "Release", "namespace": null, "name": release.id.name.release()});
        let translated = release.spec.translated.as_ref();

        json!({
            "name": release.id,
            "parent": view.parent(),
            "namespace": release.target.namespace,
            "dependsOn": depends_on,
            "declaredBy": translated.map_or_else(|| json!(release.origin.as_ref().map(declared_by)), |it| json!(it.declared_by)),
            "objects": objects.as_ref().ok(),
            "unknown": objects.as_ref().err(),
        })
    };
    json!({"releases": views.iter().map(release).collect::<Vec<_>>()})
}

/// Each release stands indented under the one that declares it.
pub fn text(views: &[ReleaseView], names: &ShownNames) -> Page {
    let listed: BTreeSet<_> = views.iter().map(|view| &view.release.id).collect();
    let mut children = BTreeMap::<_, Vec<_>>::new();
    for view in views.iter().rev() {
        children.entry(view.parent().filter(|parent| listed.contains(parent))).or_default().push(view);
    }
    let mut under = |parent, depth| children.remove(&parent).into_iter().flatten().map(move |it| (it, depth));
    let (mut page, mut pending) = (Page::default(), under(None, 0).collect::<Vec<_>>());
    while let Some((view, depth)) = pending.pop() {
        view.describe(&mut page, &"    ".repeat(depth), names);
        pending.extend(under(Some(view.release.id.clone()), depth + 1));
    }
    page
}

impl ReleaseView<'_> {
    fn describe(&self, page: &mut Page, indent: &str, names: &ShownNames) {
        let Self { release, depends_on, objects } = self;
        let mut facts = vec![format!("namespace {}", release.target.namespace)];
        facts.extend(release.target.cluster.iter().map(|cluster| format!("cluster {cluster}")));
        facts.extend(release.origin.iter().map(|origin| format!("declared in {origin}")));
        facts.extend((!depends_on.is_empty()).then(|| format!("depends on {}", depends_on.join(" and "))));
        page.gap();
        page.span(style::STRONG, &format!("{indent}{}", names.of(&release.id)));
        page.line(style::FAINT, &names.in_text(&format!(" ({})", facts.join(", "))));
        match objects {
            Err(why) => page.labelled(style::WARNING, &format!("{indent}  unknown:"), why),
            Ok(objects) => {
                for ObjectView { kind, namespace, name, applied, .. } in objects {
                    let namespace = namespace.map_or_else(String::new, |namespace| format!("{namespace}/"));
                    let line = format!("{indent}  {kind}/{namespace}{name}");
                    match applied {
                        true => page.line(style::PLAIN, &line),
                        false => page.line(style::FAINT, &format!("{line} (not applied)")),
                    }
                }
            }
        }
    }
}
