//! Who waits for whom in a tree of releases, such that no two wait for each other.

use std::collections::{BTreeMap, VecDeque, btree_map::Entry};

use crate::config::ReleaseName;

#[derive(Clone, Default)]
pub struct Links {
    /// As messages name the release.
    pub shown: String,
    pub parent: Option<ReleaseName>,
    pub depends_on: Vec<ReleaseName>,
    pub awaits: Vec<ReleaseName>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Milestone {
    Applied,
    Ready,
}

type Step<'a> = (&'a ReleaseName, Milestone);

/// What each step needs first.
#[derive(Default)]
struct Graph<'a>(BTreeMap<Step<'a>, Vec<Step<'a>>>);

/// For each release, those that it can await, or else the cycle that its `dependsOn` closes.
///
/// Flux lets a release await a child that depends on it, as both are Ready from earlier commits. That wait is left out.
pub fn link(all: &BTreeMap<ReleaseName, Links>) -> BTreeMap<ReleaseName, Result<Vec<ReleaseName>, String>> {
    use Milestone::{Applied, Ready};
    let (mut graph, mut results) = (Graph::default(), BTreeMap::new());
    for (name, links) in all {
        graph.0.insert((name, Ready), vec![(name, Applied)]);
        graph.0.insert((name, Applied), links.parent.iter().map(|parent| (parent, Applied)).collect());
    }
    for (name, links) in all {
        let added = links.depends_on.iter().try_for_each(|other| graph.add((name, Applied), (other, Ready)));
        let describe = |mut path: Vec<&ReleaseName>| {
            path.dedup();
            let shown = path.iter().filter_map(|name| all.get(name)).map(|links| &*links.shown);
            let shown: Vec<_> = [&*links.shown].into_iter().chain(shown).collect();
            format!("these wait for each other in a cycle: {}", shown.join(" -> "))
        };
        results.insert(name.clone(), added.map(|()| Vec::new()).map_err(describe));
    }
    for (name, links) in all {
        if let Some(Ok(awaited)) = results.get_mut(name) {
            awaited.extend(
                links.awaits.iter().filter(|it| graph.add((name, Ready), (it, Ready)).is_ok()).cloned(),
            );
        }
    }
    results
}

impl<'a> Graph<'a> {
    /// If `needed` already waits for `step`, gives the releases by way of which it does.
    fn add(&mut self, step: Step<'a>, needed: Step<'a>) -> Result<(), Vec<&'a ReleaseName>> {
        let (mut came_from, mut queue) = (BTreeMap::from([(needed, None)]), VecDeque::from([needed]));
        while let Some(next) = queue.pop_front() {
            if next == step {
                let back = std::iter::successors(Some(step), |it| came_from.get(it).copied().flatten());
                let mut path: Vec<_> = back.map(|(name, _)| name).collect();
                path.reverse();
                return Err(path);
            }
            for further in self.0.get(&next).into_iter().flatten() {
                if let Entry::Vacant(entry) = came_from.entry(*further) {
                    entry.insert(Some(next));
                    queue.push_back(*further);
                }
            }
        }
        self.0.entry(step).or_default().push(needed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each is a name, its parent, what it depends on, and what it awaits.
    fn linked(releases: &[[&str; 4]]) -> Vec<Result<String, String>> {
        let names =
            |text: &str| text.split_whitespace().map(|name| name.parse().unwrap()).collect::<Vec<_>>();
        let entry = |[name, parent, depends_on, awaits]: &[&str; 4]| {
            let (parent, depends_on, awaits) = (names(parent).pop(), names(depends_on), names(awaits));
            (name.parse().unwrap(), Links { shown: name.to_string(), parent, depends_on, awaits })
        };
        let join = |names: Vec<ReleaseName>| names.iter().map(|name| &**name).collect::<Vec<_>>().join(" ");
        link(&releases.iter().map(entry).collect()).into_values().map(|result| result.map(join)).collect()
    }

    #[test]
    fn a_parent_does_not_await_a_child_that_depends_on_it() {
        let results = linked(&[["a", "", "", "b c"], ["b", "a", "a", ""], ["c", "a", "", ""]]);
        assert_eq!(results[0], Ok("c".to_owned()));
    }

    #[test]
    fn a_cycle_is_an_error_with_its_path() {
        let results = linked(&[["a", "", "b", ""], ["b", "", "c", ""], ["c", "a", "", ""]]);
        assert_eq!(results[1], Err("these wait for each other in a cycle: b -> c -> a -> b".to_owned()));
        assert_eq!(
            linked(&[["a", "", "a", ""]])[0],
            Err("these wait for each other in a cycle: a -> a".to_owned())
        );
    }
}
