//! Random histories of two repositories on two clusters, with the promises checked after every command.

mod against_base;
mod edits;
mod episodes;
mod git;
mod history;
mod meddling;
mod objects;
mod oracle;
mod place;
mod site;

use std::collections::BTreeMap;
use std::time::Instant;

use history::History;

use super::{cores, run_all, setting};

const DEFAULT_HISTORIES: u64 = 8;

/// What the default seeds must come to, so that no rule passes because its case never arose.
const EXERCISED: [&str; 30] = [
    "step: create",
    "step: update",
    "step: move",
    "step: replace",
    "step: delete",
    "step: keep",
    "step: hold",
    "step: hook",
    "syncs of a broken commit",
    "syncs of a sound commit",
    "syncs of both repositories",
    "syncs that wrote to both clusters",
    "syncs of a pinned release",
    "spoilt syncs",
    "mass deletes held over two clusters",
    "releases that stayed for another repository's",
    "releases that stayed with the status objects gone",
    "revisions that waited for a Secret",
    "approvals of an object that was then made again",
    "hooks that stayed after leaving the render",
    "hooks that stayed after succeeding",
    "hooks deleted by their policy",
    "hooks kept at an uninstall",
    "hooks held at an uninstall",
    "hooks deleted by an approved uninstall",
    "CRDs that outlived their chart",
    "rollbacks that succeeded",
    "rollbacks that replaced an object",
    "rollbacks that failed",
    "resumes",
];

/// How often each thing happened.
#[derive(Default)]
struct Tally(BTreeMap<String, usize>);

impl Tally {
    fn count(&mut self, what: &str) {
        self.count_if(true, what);
    }

    fn count_if(&mut self, happened: bool, what: &str) {
        if happened {
            *self.0.entry(what.to_owned()).or_default() += 1;
        }
    }
}

#[test]
fn over_random_histories_diff_foretells_sync_and_nothing_wanted_or_foreign_is_lost() {
    let (first, count) = (setting("MOORLINE_SEED", 1), setting("MOORLINE_HISTORIES", DEFAULT_HISTORIES));
    let seeds: Vec<_> = (first..first + count).collect();
    site::start_planes();

    let results = run_all(&seeds, cores(), |seed| {
        let started = Instant::now();
        let tally = History::run(*seed);
        println!("seed {seed} passed in {:.1?}", started.elapsed());
        tally
    });

    let mut total = BTreeMap::<&str, usize>::new();
    for (what, times) in results.iter().flatten().flat_map(|tally| &tally.0) {
        *total.entry(what).or_default() += times;
    }
    println!("what the histories that passed exercised: {total:#?}");
    let failed: Vec<_> = seeds.iter().zip(&results).filter(|(_, it)| it.is_none()).map(|it| it.0).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    if first == 1 && count >= DEFAULT_HISTORIES {
        let missing: Vec<_> = EXERCISED.iter().filter(|what| !total.contains_key(*what)).collect();
        assert!(missing.is_empty(), "no history had any of: {missing:?}");
    }
}
