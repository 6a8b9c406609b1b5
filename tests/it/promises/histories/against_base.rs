//! On a history with no drift, `diff --base` lists the steps that `sync` then takes.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::git::Git;
use super::objects::HOOK;
use super::place::*;
use super::site::{Site, start_planes};
use crate::promises::{cores, run_all, setting};
use crate::support::*;

const DEFAULT_HISTORIES: u64 = 6;
const COMMITS: usize = 6;

/// What a step does, to what, and for which release.
type Summary = (String, Place, String);

fn summaries(output: &Output) -> BTreeSet<Summary> {
    output
        .steps()
        .into_iter()
        .map(|step| (step.action.clone(), Place::of_step(&step), step.release))
        .collect()
}

/// Edits that leave every release valid, since a broken one leaves the cluster at an older commit.
fn edit(git: &mut Git, random: &mut Rng) -> Vec<String> {
    let mut edits: Vec<_> = (0..3).filter_map(|_| git.edit(BASE, random)).collect();
    edits.push(git.mend(BASE));
    // These are rendered under `.Release.IsInstall`, which the manual says that `--base` cannot follow.
    for chart in git.releases.values_mut().filter_map(|release| release.chart.as_mut()) {
        chart.hooks.retain(|_, hook| annotation(hook, HOOK) != "pre-install");
    }
    edits
}

/// Deletes what was held or kept, since a commit cannot know of objects that an earlier one left behind.
fn remove_drift(site: &Site, git: &Git) {
    site.pass(&["sync", "--approve"], &[BASE]).run().exits(0);
    for (place, object) in site.settled().into_iter().filter(|(place, _)| !git.wants(BASE, place)) {
        site.api(place.cluster).delete(place.kind(), &site.world.namespace, name_of(&object));
    }
    site.settled();
    site.pass(&["sync"], &[BASE]).run().exits(0);
}

/// Gives the actions that occurred.
fn run(seed: u64) -> BTreeSet<String> {
    let (site, mut random) = (Site::new(), Rng::with_seed(seed));
    let (repo, mut git) = (site.repo(BASE), Git::new(&mut random));
    git.releases.retain(|id, _| id.repository == BASE);
    git.push(BASE, repo);
    remove_drift(&site, &git);

    let mut actions = BTreeSet::new();
    for _ in 0..COMMITS {
        let edits = edit(&mut git, &mut random);
        git.push(BASE, repo);
        let arguments = ["diff", ".", "--base", "HEAD~1", "-o", "json", "-n", &site.world.namespace];
        let previewed = offline(&repo.work).args(&arguments).run();
        let synced = site.pass(&["sync"], &[BASE]).run();

        assert_eq!(
            summaries(&previewed),
            summaries(&synced),
            "seed {seed}: {edits:#?}\n{previewed}\n{synced}"
        );
        actions.extend(synced.steps().into_iter().map(|step| step.action));
        remove_drift(&site, &git);
    }
    actions
}

#[test]
fn with_no_drift_diff_base_lists_the_steps_that_sync_takes() {
    let (first, count) = (setting("MOORLINE_SEED", 1), setting("MOORLINE_HISTORIES", DEFAULT_HISTORIES));
    let seeds: Vec<_> = (first..first + count).collect();
    start_planes();

    let results = run_all(&seeds, cores(), |seed| run(*seed));

    let failed: Vec<_> = seeds.iter().zip(&results).filter(|(_, it)| it.is_none()).map(|it| it.0).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    let seen: BTreeSet<_> = results.into_iter().flatten().flatten().collect();
    if first == 1 && count >= DEFAULT_HISTORIES {
        for action in ["create", "update", "move", "delete", "keep", "hold", "hook"] {
            assert!(seen.contains(action), "no history had a step {action}, only {seen:?}");
        }
    }
}
