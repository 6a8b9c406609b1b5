//! Releases that declare releases, and whether the tool that they were written for still runs.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use super::Declared;
use crate::{
    config::{ReleaseName, Tool, UnitName},
    manifest::{ObjectId, limits},
    release::Translated,
};

/// Empty for a repository of Releases.
#[derive(Clone, Default, PartialEq)]
pub struct TreeFacts {
    /// Every release that is declared, also one that is broken.
    pub nodes: BTreeMap<ReleaseName, Arc<Translated>>,
    /// Those whose children are unknown.
    pub unrendered: BTreeSet<ReleaseName>,
    /// Those that render to no object at all.
    pub empty: BTreeSet<ReleaseName>,
    /// Those whose deletes all wait for approval. So do those of a release that they no longer declare.
    pub confirming: BTreeSet<ReleaseName>,
    /// The units that such a release no longer declares.
    pub unconfirmed: BTreeSet<UnitName>,
    /// One whose own pass may succeed though its children are unknown. They may want any object.
    pub unresolved: Option<String>,
    /// The units that git may or may not declare, each with the release that would tell.
    pub undetermined: BTreeMap<UnitName, ReleaseName>,
    /// The units that have left git because a release above them now renders to nothing.
    pub emptied: BTreeSet<UnitName>,
}

impl TreeFacts {
    /// A child has left git only if its parent rendered without it. `parents` is what the units have stored.
    pub fn settle(
        &mut self,
        units: &mut BTreeMap<UnitName, Declared>,
        parents: &BTreeMap<ReleaseName, ReleaseName>,
    ) {
        for (unit, declared) in units.iter_mut().filter(|(_, declared)| declared.is_removed()) {
            let above = std::iter::successors(parents.get(&unit.release()), |name| parents.get(*name));
            let nearest = above.take(limits::TREE_DEPTH).find(|name| self.nodes.contains_key(*name));
            let is_root = |name: &ReleaseName| self.nodes.get(name).is_some_and(|node| node.parent.is_none());
            let would_tell = |name: &&ReleaseName| match nearest {
                _ if self.unresolved.is_some() => true,
                Some(nearest) => *name == nearest,
                None => is_root(name),
            };
            if let Some(unrendered) = self.unrendered.iter().find(would_tell) {
                *declared = Declared::Unknown;
                self.undetermined.insert(unit.clone(), unrendered.clone());
            } else if self
                .empty
                .iter()
                .any(|name| nearest.map_or_else(|| is_root(name), |nearest| name == nearest))
            {
                self.emptied.insert(unit.clone());
            } else if nearest.is_some_and(|nearest| self.confirming.contains(nearest)) {
                self.unconfirmed.insert(unit.clone());
            }
        }
    }

    /// `--release`, where the name of a declaring object stands for its release. An error if several have it.
    pub fn resolve(&self, typed: &[UnitName]) -> Result<Vec<UnitName>, String> {
        let resolve = |typed: &UnitName| {
            let has_name = |name: &&ReleaseName| {
                self.nodes[*name].declared_by.as_ref().is_some_and(|object| object.name == **typed)
            };
            match self.nodes.keys().filter(has_name).collect::<Vec<_>>()[..] {
                _ if self.nodes.contains_key(&typed.release()) => Ok(typed.clone()),
                [] => Ok(typed.clone()),
                [only] => Ok(only.into()),
                ref several => {
                    let shown: Vec<_> = several.iter().map(|name| self.shown(name)).collect();
                    Err(format!("{typed} could be {}; give the full name", crate::plan::some_of(&shown)))
                }
            }
        };
        typed.iter().map(resolve).collect()
    }

    /// As people know it.
    pub fn shown(&self, name: &ReleaseName) -> String {
        let declared_by = self.nodes.get(name).and_then(|node| node.declared_by.as_ref());
        declared_by.map_or_else(|| format!("release {name}"), ToString::to_string)
    }
}

/// Why the old tool counts as active. Until it has stopped, moorline writes none of the repository's objects.
#[derive(Clone, Debug, PartialEq)]
pub enum ActiveTool {
    /// Its controllers that have replicas, and those that only have Pods left. An operator comes first.
    Controllers {
        tool: Tool,
        running: Vec<ObjectId>,
        stopping: Vec<ObjectId>,
    },
    Unreadable {
        tool: Tool,
        cause: String,
    },
}

impl ActiveTool {
    pub fn tool(&self) -> Tool {
        match self {
            Self::Controllers { tool, .. } | Self::Unreadable { tool, .. } => *tool,
        }
    }
}

impl fmt::Display for ActiveTool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unreadable { tool, cause } => {
                write!(
                    f,
                    "{tool} may be active, so moorline writes nothing: its controllers cannot be read: {cause}"
                )
            }
            Self::Controllers { tool, running, stopping } if running.is_empty() => {
                write!(f, "{tool} is still stopping, so moorline writes nothing: Pods are left of ")?;
                f.write_str(&crate::plan::some_of(stopping))
            }
            Self::Controllers { tool, running, .. } => {
                write!(f, "{tool} is active, so moorline writes nothing. To take over, stop it:")?;
                running.iter().try_for_each(|ObjectId { kind, namespace, name }| {
                    let (kind, namespace) =
                        (kind.kind.to_lowercase(), namespace.as_deref().unwrap_or_default());
                    write!(f, "\n  kubectl scale --namespace {namespace} {kind}/{name} --replicas 0")
                })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `root` declares `apps`, which has declared `shop`, and that `db`. Git now has only the first two.
    fn settled(edit: impl FnOnce(&mut TreeFacts)) -> (bool, TreeFacts) {
        let name = |text: &str| text.parse::<ReleaseName>().unwrap();
        let node = |parent: Option<&str>| {
            Arc::new(Translated { parent: parent.map(name), ..Translated::new(Tool::Flux) })
        };
        let nodes = [
            (name("root"), node(None)),
            (name("apps"), node(Some("root"))),
            (name("other"), node(Some("root"))),
        ];
        let mut facts = TreeFacts { nodes: nodes.into(), ..TreeFacts::default() };
        edit(&mut facts);
        let mut units = BTreeMap::from([("db".parse().unwrap(), Declared::Removed)]);
        facts.settle(&mut units, &[(name("db"), name("shop")), (name("shop"), name("apps"))].into());
        (units.values().all(Declared::is_removed), facts)
    }

    #[test]
    fn a_child_has_left_only_if_the_nearest_release_above_it_has_rendered() {
        let fails = |name: &'static str| {
            move |facts: &mut TreeFacts| _ = facts.unrendered.insert(name.parse().unwrap())
        };
        assert!(settled(|_| {}).0);
        assert!(!settled(fails("apps")).0);
        assert!(settled(fails("other")).0);
    }

    #[test]
    fn a_child_may_have_moved_to_a_release_that_is_still_rendering() {
        let (is_removed, _) = settled(|facts| {
            facts.unrendered.insert("other".parse().unwrap());
            facts.unresolved = Some("other".to_owned());
        });
        assert!(!is_removed);
    }

    #[test]
    fn the_children_of_a_release_that_renders_to_nothing_are_marked() {
        let (is_removed, facts) = settled(|facts| _ = facts.empty.insert("apps".parse().unwrap()));
        assert!(is_removed && facts.emptied.len() == 1);
    }
}
