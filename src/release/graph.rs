//! Checks across one repository's releases: repeated names, unknown dependencies and cycles.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::Arc,
};

use super::{Broken, Dependency, Found, Release};
use crate::config::{ReleaseName, RepositoryName};

/// Sorts the releases by name, and moves those that fail a check to `broken`.
pub fn check(found: &mut Found, repository: &RepositoryName) {
    found.releases.sort_by(|a, b| a.name.cmp(&b.name));
    let mut errors = repeated_names(found);
    errors.extend(unknown_dependencies(found, repository));
    errors.extend(cycles(&found.releases, repository));
    found.broken.extend(errors);
    let broken: HashSet<_> = found.broken.iter().filter_map(|broken| broken.name.as_ref()).collect();
    found.releases.retain(|release| !broken.contains(&release.name));

    // Merge the errors of each release into one entry.
    found.broken.sort_by(|a, b| a.name.cmp(&b.name));
    found.broken.dedup_by(|later, first| {
        let same = later.name.is_some() && later.name == first.name;
        if same {
            first.error += &format!("\n{}", later.error);
        }
        same
    });
}

fn location(release: &Release) -> String {
    release.origin.as_ref().map(ToString::to_string).unwrap_or_default()
}

fn broken_release(release: &Release, cause: String) -> Broken {
    Broken { name: Some(release.name.clone()), error: format!("{}: {cause}", location(release)) }
}

fn local_dependencies<'a>(
    release: &'a Release,
    repository: &RepositoryName,
) -> impl Iterator<Item = &'a ReleaseName> {
    release.spec.depends_on.iter().filter_map(|dependency| match dependency {
        Dependency::Release(other) if other.is_in(repository) => Some(&other.name),
        _ => None,
    })
}

fn repeated_names(found: &Found) -> Vec<Broken> {
    let duplicates = found.releases.chunk_by(|a, b| a.name == b.name).filter(|same| same.len() > 1);
    let describe = |same: &[Arc<Release>]| {
        let cause = format!(
            "release {} is declared twice, here and at {}; rename one",
            same[0].name,
            location(&same[1])
        );
        broken_release(&same[0], cause)
    };
    duplicates.map(describe).collect()
}

fn unknown_dependencies(found: &Found, repository: &RepositoryName) -> Vec<Broken> {
    let broken = found.broken.iter().filter_map(|broken| broken.name.as_ref());
    let names: HashSet<&ReleaseName> =
        found.releases.iter().map(|release| &release.name).chain(broken).collect();
    let mut errors = Vec::new();
    for release in &found.releases {
        let Some(unknown) = local_dependencies(release, repository).find(|name| !names.contains(name)) else {
            continue;
        };
        let near = names.iter().map(|name| (strsim::damerau_levenshtein(name, unknown), name));
        let advice = match near.filter(|(distance, name)| *distance <= 2 && ***name != release.name).min() {
            Some((_, name)) => format!("did you mean {name}?"),
            None => "write REPOSITORY/NAME for a release of another".to_owned(),
        };
        errors.push(broken_release(
            release,
            format!("dependsOn {unknown}, which is no release of this repository; {advice}"),
        ));
    }
    errors
}

fn cycles(releases: &[Arc<Release>], repository: &RepositoryName) -> Vec<Broken> {
    let index = |name: &ReleaseName| releases.binary_search_by(|release| release.name.cmp(name)).ok();
    let edges: Vec<Vec<usize>> = releases
        .iter()
        .map(|release| local_dependencies(release, repository).filter_map(index).collect())
        .collect();
    let describe = |start: usize| {
        let path = shortest_cycle(&edges, start)?;
        let names: Vec<&str> = path.into_iter().map(|step| &*releases[step].name).collect();
        Some(broken_release(&releases[start], format!("dependsOn forms a cycle: {}", names.join(" -> "))))
    };
    unsortable(&edges).filter_map(describe).collect()
}

/// The nodes that a topological sort cannot place: those on a cycle, and those that a cycle depends on.
fn unsortable(edges: &[Vec<usize>]) -> impl Iterator<Item = usize> {
    let mut dependants = vec![0usize; edges.len()];
    edges.iter().flatten().for_each(|&needed| dependants[needed] += 1);
    let mut free: Vec<usize> = (0..edges.len()).filter(|&node| dependants[node] == 0).collect();
    while let Some(node) = free.pop() {
        for &needed in &edges[node] {
            dependants[needed] -= 1;
            if dependants[needed] == 0 {
                free.push(needed);
            }
        }
    }
    (0..edges.len()).filter(move |&node| dependants[node] > 0)
}

/// The shortest path from `start` to itself.
fn shortest_cycle(edges: &[Vec<usize>], start: usize) -> Option<Vec<usize>> {
    let mut came_from = HashMap::new();
    let mut queue = VecDeque::from([start]);
    while !came_from.contains_key(&start) {
        let node = queue.pop_front()?;
        for &next in &edges[node] {
            came_from.entry(next).or_insert_with(|| {
                queue.push_back(next);
                node
            });
        }
    }
    let mut path = vec![start];
    while path.len() == 1 || path.last() != Some(&start) {
        path.push(*came_from.get(path.last()?)?);
    }
    path.reverse();
    Some(path)
}
