//! One change, spoilt at each of its requests in each way, and then finished or reverted.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Instant;

use futures::executor::block_on;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::snapshot::*;
use super::{Context, cores, run_all, setting};
use crate::support::*;

const KINDS: [&str; 3] = ["ConfigMap", "Secret", "Deployment"];
/// Both commits want these, or keep them.
const SURVIVORS: [&str; 6] = [
    "ConfigMap/steady",
    "ConfigMap/changed",
    "ConfigMap/moved",
    "ConfigMap/kept",
    "Deployment/web",
    "ConfigMap/foreign",
];
const REPLACED: &str = "ConfigMap/replaced";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mishap {
    KillBefore,
    KillAfter,
    TooManyRequests,
    ServerError,
    Reset,
    ResetAfter,
    Hang,
}

pub const QUICK_MISHAPS: [Mishap; 6] = [
    Mishap::KillBefore,
    Mishap::KillAfter,
    Mishap::TooManyRequests,
    Mishap::ServerError,
    Mishap::Reset,
    Mishap::ResetAfter,
];

impl Mishap {
    pub fn fault(self) -> Fault {
        match self {
            Self::KillBefore => Fault::KillBefore,
            Self::KillAfter => Fault::KillAfter,
            Self::TooManyRequests => Fault::Status(429),
            Self::ServerError => Fault::Status(500),
            Self::Reset => Fault::Reset,
            Self::ResetAfter => Fault::ResetAfter,
            Self::Hang => Fault::Hang,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Commit {
    Old,
    New,
}

impl Commit {
    fn releases(self) -> [(&'static str, Vec<Value>); 2] {
        let value = if self == Self::Old { "old" } else { "new" };
        let fixed = config_map("replaced", value).with("/immutable", true);
        let web = deployment("web", &format!("web:{value}")).with("/spec/replicas", 0);
        let mut front = vec![config_map("steady", "1"), web];
        let mut back = vec![config_map("changed", value), fixed.annotated("moorline.dev/replace", "true")];
        if self == Self::Old {
            let kept = config_map("kept", "1").annotated("moorline.dev/prune", "never");
            front.extend([config_map("moved", "1"), object("v1", "Secret", "pruned"), kept]);
        } else {
            back.extend([config_map("moved", "1"), config_map("created", "1")]);
        }
        [("front", front), ("back", back)]
    }

    fn push(self, world: &World) {
        for (name, objects) in self.releases() {
            world.repo.put_release(name, &objects);
        }
        // Drift repair must not be what hides a lost write.
        world.repo.put("back/moorline.yaml", &[release("back", json!({"drift": {"mode": "report"}}))]);
        world.repo.push("Deploy");
    }

    /// The namespace holds what git says, what is kept and the foreign object, and nothing else.
    #[track_caller]
    fn assert_deployed(self, live: &Snapshot) {
        let mut owners =
            BTreeMap::from(["ConfigMap/foreign", "ConfigMap/kept"].map(|key| (key.into(), None)));
        for (release, objects) in self.releases() {
            for wanted in objects {
                let found = live.get(&key(&wanted));
                assert!(found.is_some_and(|found| contains(found, &wanted)), "{wanted} is {found:?}");
                owners.insert(key(&wanted), Some(release));
            }
        }
        let found = live.iter().map(|(key, object)| (key.clone(), label(object, "release")));
        assert_eq!(found.collect::<BTreeMap<_, _>>(), owners);
    }
}

#[derive(Clone, Copy, Debug)]
struct Case {
    request: usize,
    mishap: Mishap,
    then: Commit,
}

/// How the spoilt run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Killed,
    Finished,
    GaveUp,
    /// Releases run side by side, so a run may need a request or two fewer than the one that was counted.
    NotReached,
}

/// A cluster at the old commit, with the new one pushed.
fn stage() -> (World, FaultProxy) {
    let world = World::new();
    world.apply(&config_map("foreign", "1"));
    Commit::Old.push(&world);
    world.sync().exits(0);
    Commit::New.push(&world);
    let proxy = FaultProxy::start(&world);
    (world, proxy)
}

fn count_requests() -> usize {
    let (world, proxy) = stage();
    proxy.run(world.on_repo("sync").args(&["-o", "json"])).exits(0).has_steps(&[
        "create ConfigMap/created",
        "update ConfigMap/changed",
        "update Deployment/web",
        "move ConfigMap/moved",
        "replace ConfigMap/replaced",
        "delete Secret/pruned",
        "keep ConfigMap/kept",
    ]);
    proxy.requests().len()
}

/// Many cases may sit out a hang together, but only a few work at once.
fn take_turn() -> SemaphorePermit<'static> {
    static TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(2 * cores()));
    block_on(TURNS.acquire()).unwrap()
}

impl Case {
    fn run(&self) -> Ending {
        let turn = take_turn();
        let (world, proxy) = stage();
        let at_first = snapshot(&world, &KINDS);

        proxy.at(self.request, self.mishap.fault());
        let turn = (self.mishap != Mishap::Hang).then_some(turn);
        let spoilt = proxy.run(world.on_repo("sync"));
        let _turn = turn.unwrap_or_else(take_turn);
        let _context = Context(format!("{self:?} at {:?}\n{spoilt}", proxy.requests().get(self.request - 1)));
        let meanwhile = snapshot(&world, &KINDS);
        let ending = match spoilt.code {
            Some(0) if proxy.faults() == 0 => Ending::NotReached,
            Some(0) => Ending::Finished,
            Some(1 | 2) if proxy.faults() > 0 => Ending::GaveUp,
            None if matches!(self.mishap, Mishap::KillBefore | Mishap::KillAfter) => Ending::Killed,
            _ => panic!("the run ended in a way that the fault does not explain"),
        };
        if spoilt.code == Some(0) {
            Commit::New.assert_deployed(&meanwhile);
        }

        if self.then == Commit::Old {
            Commit::Old.push(&world);
        }
        world.sync().exits(0);

        let at_last = snapshot(&world, &KINDS);
        self.then.assert_deployed(&at_last);
        for key in SURVIVORS {
            assert_eq!(uid(&at_last[key]), uid(&at_first[key]), "{key} was made anew");
        }
        for (key, object) in &at_last {
            let earlier = meanwhile.get(key).filter(|old| key != REPLACED || old["data"] == object["data"]);
            assert!(earlier.is_none_or(|old| uid(old) == uid(object)), "{key} was made anew");
        }
        assert_no_stray_state(&world);
        for (release, objects) in self.then.releases() {
            assert_eq!(inventory(&world, release), objects.iter().map(key).collect(), "in {release}");
        }
        ending
    }
}

fn cases(requests: usize, mishap: Mishap) -> impl Iterator<Item = Case> {
    (1..=requests)
        .flat_map(move |request| [Commit::New, Commit::Old].map(|then| Case { request, mishap, then }))
}

#[track_caller]
fn conclude(cases: &[Case], endings: &[Option<Ending>]) {
    let mut counts = BTreeMap::<_, usize>::new();
    for (case, ending) in cases.iter().zip(endings) {
        *counts.entry((case.mishap, *ending)).or_default() += 1;
    }
    for ((mishap, ending), count) in counts {
        println!("{mishap:?}: {count} {}", ending.map_or("FAILED".to_owned(), |it| format!("{it:?}")));
    }
    let failed: Vec<_> =
        cases.iter().zip(endings).filter(|(_, ending)| ending.is_none()).map(|(case, _)| case).collect();
    assert!(failed.is_empty(), "{} of {} cases failed: {failed:?}", failed.len(), cases.len());
    let missed = endings.iter().filter(|ending| **ending == Some(Ending::NotReached)).count();
    assert!(missed * 4 <= cases.len(), "{missed} of {} faults were never met", cases.len());
}

/// Hangs are left to the whole sweep, as each lasts until a request's deadline.
#[test]
fn a_sample_of_spoilt_runs_is_finished_or_reverted_without_loss() {
    let (requests, mut random) = (count_requests(), fastrand::Rng::with_seed(setting("MOORLINE_SEED", 1)));
    // Most of what can go wrong lies in the later two thirds, where the writes are.
    let some = |mishap| random.choose_multiple(cases(requests, mishap).skip(requests * 2 / 3), 2);
    let sample: Vec<_> = QUICK_MISHAPS.into_iter().flat_map(some).collect();
    conclude(&sample, &run_all(&sample, cores(), Case::run));
}

#[test]
#[ignore = "takes minutes"]
fn whole_sweep_of_spoilt_runs_is_finished_or_reverted_without_loss() {
    let (started, requests) = (Instant::now(), count_requests());
    let only = std::env::var("MOORLINE_MISHAP").unwrap_or_default();
    let mishaps =
        QUICK_MISHAPS.into_iter().chain([Mishap::Hang]).filter(|it| format!("{it:?}").contains(&only));
    let mut all: Vec<_> = mishaps.flat_map(|mishap| cases(requests, mishap)).collect();
    assert!(!all.is_empty(), "no mishap has {only} in its name");
    // This spreads the hangs among the rest.
    all.sort_by_key(|case| case.request);

    let endings = run_all(&all, 8 * cores(), Case::run);

    println!("{requests} requests, {} cases, {:.0?}", all.len(), started.elapsed());
    conclude(&all, &endings);
}
