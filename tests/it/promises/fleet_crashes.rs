//! A staged rollout, spoilt at each of its requests to the cluster that holds the state and the canary.

use super::{
    Context, cores,
    crashes::{Mishap, QUICK_MISHAPS},
    run_all, setting,
};
use crate::{
    fleets::{CANARY, Fleet, stages},
    support::*,
};

fn soaking(soak: &str) -> Value {
    stages(json!({"soak": soak}), json!({"maxParallel": 1}))
}

/// A fleet at the old commit, with the new one pushed. Its soak outlasts every run.
fn stage() -> (Fleet, FaultProxy) {
    let mut fleet = Fleet::new();
    fleet.declare(soaking("0s"), "old").sync().exits(0);
    fleet.declare(soaking("1h"), "new");
    let proxy = fleet.proxy(CANARY);
    (fleet, proxy)
}

fn count_requests() -> usize {
    let (fleet, proxy) = stage();
    proxy.run(fleet.moorline(&["sync"])).exits(1);
    assert_eq!(fleet.versions(), ["new", "old", "old"]);
    proxy.requests().len()
}

/// When the soak ends by the stored state, if it has begun.
fn soak_end(fleet: &Fleet) -> Option<String> {
    let preview = fleet.run(&["diff", "--release", "shop@eu"]).exits(1).text();
    Some(preview.split_once("to soak until ")?.1.lines().next()?.to_owned())
}

fn run_case(&(request, mishap): &(usize, Mishap)) {
    let (fleet, proxy) = stage();
    proxy.at(request, mishap.fault());
    let spoilt = proxy.run(fleet.moorline(&["sync"]));
    let _context = Context(format!("{mishap:?} at {:?}\n{spoilt}", proxy.requests().get(request - 1)));
    proxy.clear();
    assert_ne!(spoilt.code, Some(0));
    assert_eq!(fleet.versions()[1..], ["old", "old"], "a stage was skipped");

    let begun = soak_end(&fleet);
    fleet.sync().exits(1);
    assert_eq!(fleet.versions(), ["new", "old", "old"]);
    let end = soak_end(&fleet).expect("a soak");
    assert!(begun.is_none_or(|begun| begun == end), "the soak started afresh");

    fleet.declare(soaking("0s"), "new").sync().exits(0);
    assert_eq!(fleet.versions(), ["new"; 3]);
}

#[track_caller]
fn run_cases(cases: &[(usize, Mishap)]) {
    let results = run_all(cases, cores(), run_case);
    let failed: Vec<_> = cases.iter().zip(results).filter(|(_, result)| result.is_none()).collect();
    assert!(failed.is_empty(), "{} of {} cases failed: {failed:?}", failed.len(), cases.len());
    println!("{} cases", cases.len());
}

#[test]
fn a_sample_of_spoilt_rollouts_skips_no_stage_and_keeps_its_soak() {
    let (requests, mut random) = (count_requests(), fastrand::Rng::with_seed(setting("MOORLINE_SEED", 1)));
    // The writes are in the later half.
    let mishaps = [Mishap::KillBefore, Mishap::KillAfter, Mishap::ResetAfter];
    run_cases(&mishaps.map(|mishap| (random.usize(requests / 2..=requests), mishap)));
}

#[test]
#[ignore = "takes minutes"]
fn whole_sweep_of_spoilt_rollouts_skips_no_stage_and_keeps_its_soak() {
    let only = std::env::var("MOORLINE_MISHAP").unwrap_or_default();
    let mishaps = QUICK_MISHAPS.into_iter().filter(|it| format!("{it:?}").contains(&only));
    let requests = count_requests();
    run_cases(
        &mishaps.flat_map(|mishap| (1..=requests).map(move |request| (request, mishap))).collect::<Vec<_>>(),
    );
}
