//! Random histories of commits, manual edits and failures, with the promises checked at every sync.

mod model;

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use model::{Git, KINDS, PRUNE, meddle};

use super::snapshot::*;
use super::{Context, cores, run_all, setting};
use crate::support::*;

const COMMITS: usize = 8;

/// How often each thing happened, so that a run in which nothing does cannot pass.
type Tally = BTreeMap<String, usize>;

struct History {
    world: World,
    proxy: FaultProxy,
    git: Git,
    random: Rng,
    story: Context,
    tally: Tally,
}

impl History {
    fn run(seed: &u64) -> Tally {
        let (world, mut random) = (World::new(), Rng::with_seed(*seed));
        let (proxy, git) = (FaultProxy::start(&world), Git::new(&mut random));
        let story = Context(format!("the history of MOORLINE_SEED={seed}:"));
        let mut history = History { world, proxy, git, random, story, tally: Tally::new() };
        history.git.push(&history.world.repo);
        history.preview_and_sync(false);
        (0..COMMITS).for_each(|_| history.step());
        history.tally
    }

    fn tell(&mut self, event: impl IntoIterator<Item = String>) {
        event.into_iter().for_each(|event| self.story.0 += &format!("\n  {event}"));
    }

    fn count(&mut self, what: &str) {
        *self.tally.entry(what.to_owned()).or_default() += 1;
    }

    fn step(&mut self) {
        if self.random.u8(..3) > 0 {
            self.git.mend();
            self.tell(Some("mend".to_owned()));
        }
        for _ in 0..self.random.u8(1..7) {
            let edit = self.git.edit(&mut self.random);
            self.tell(edit);
        }
        self.git.push(&self.world.repo);
        for _ in 0..self.random.u8(..3) {
            let edit = meddle(&self.world, &self.settled(), &mut self.random);
            self.tell(edit);
        }
        let approves = self.random.u8(..4) == 0;
        let spoils = self.random.u8(..3) == 0;
        if spoils {
            self.spoilt_sync(approves);
        }
        // Half of the time, the next commit arrives on top of what the failure left.
        if !spoils || self.random.bool() {
            self.preview_and_sync(approves);
        }
    }

    /// The namespace, once the controllers have let go of claims that were deleted.
    fn settled(&self) -> Snapshot {
        eventually_some("deletes to finish", || {
            let live = snapshot(&self.world, &KINDS);
            live.values().all(|object| object["metadata"]["deletionTimestamp"].is_null()).then_some(live)
        })
    }

    fn sync(&self, approves: bool) -> Invocation {
        self.world.on_repo("sync").args(&["-o", "json"]).args(if approves { &["--approve"] } else { &[] })
    }

    /// `diff` takes no approval, but a dry run does.
    fn preview(&self, approves: bool) -> Output {
        if approves { self.sync(true).arg("--dry-run").run() } else { self.world.diff() }
    }

    fn spoilt_sync(&mut self, approves: bool) {
        let faults = [
            ("a kill before", Fault::KillBefore),
            ("a kill after", Fault::KillAfter),
            ("a kill after", Fault::KillAfter),
            ("a lost answer to", Fault::ResetAfter),
            ("500 from", Fault::Status(500)),
            ("403 from", Fault::Status(403)),
        ];
        let ((name, fault), request) = (self.random.choice(faults).unwrap(), self.random.usize(8..50));
        self.tell(Some(format!("SYNC with {name} request {request}, approving: {approves}")));
        self.proxy.clear();
        match fault {
            Fault::Status(_) => self.proxy.always(move |passing| passing.number >= request, fault),
            _ => self.proxy.at(request, fault),
        }
        let before = self.settled();
        let output = self.proxy.run(self.sync(approves));
        let _context = Context(output.to_string());
        assert!(matches!(output.code, None | Some(0..=2)));
        self.assert_nothing_lost(&before, &self.settled(), approves);
        if self.proxy.faults() > 0 {
            self.count("spoilt syncs");
        }
    }

    fn preview_and_sync(&mut self, approves: bool) {
        self.tell(Some(format!("SYNC, approving: {approves}")));
        let (before, mark) = (self.settled(), self.world.mark());
        let preview = self.preview(approves);
        self.world.calls_since(mark).writes().assert_none();
        let sync = self.sync(approves).run();
        let _context = Context(format!("{preview}\n{sync}"));
        let after = self.settled();

        assert_eq!(writes_made(&self.world, mark), writes_foretold(&preview), "made, and foretold");
        assert_eq!(preview.code == Some(2), sync.code == Some(2), "only one of them failed");
        // A release that fails still lists its earlier holds, which a preview does not look at.
        let with_holds = sync.code != Some(2);
        assert_eq!(steps(&sync, with_holds), steps(&preview, with_holds), "taken, and foretold");
        self.assert_nothing_lost(&before, &after, approves);
        let is_taken = |key: &str| before.get(key).and_then(|it| label(it, "instance")) == Some("elsewhere");
        if self.git.is_sound(is_taken) {
            self.assert_equals_git(&after, &sync);
            self.count("syncs of a sound commit");
        } else {
            assert_eq!(sync.code, Some(2));
            self.count("syncs of a broken commit");
        }
        let again = self.world.diff_with(&["--full"]);
        assert!(steps(&again, false).is_empty(), "planning again finds more\n{again}");
        assert_no_stray_state(&self.world);
        sync.steps().iter().for_each(|step| self.count(&step.action));
    }

    fn is_ours(&self, object: &Value) -> bool {
        label(object, "instance") == Some(&self.world.state_namespace)
    }

    fn assert_nothing_lost(&self, before: &Snapshot, after: &Snapshot, approves: bool) {
        for (key, old) in before {
            let (wanting, now) = (self.git.wanting(key), after.get(key).filter(|now| uid(now) == uid(old)));
            let marker = &old["metadata"]["annotations"][PRUNE];
            let is_adoptable = label(old, "instance").is_none() && !wanting.is_empty();
            if !self.is_ours(old) && !is_adoptable {
                let content = |object: &Value| {
                    ["/data", "/metadata/labels"].map(|field| object.pointer(field).cloned())
                };
                assert_eq!(now.map(content), Some(content(old)), "{key} is not ours, and was touched");
            } else if now.is_none() && !wanting.is_empty() {
                let changes = wanting.iter().any(|(_, wanted)| wanted["data"] != old["data"]);
                assert!(key == "ConfigMap/fixed" && changes, "{key} is wanted, and was deleted");
            } else if now.is_none() {
                assert!(marker != "never", "{key} is to be kept, and was deleted");
                assert!(!self.git.is_unreadable(), "{key} was deleted while a file is broken");
                let holds_data = key.starts_with("PersistentVolumeClaim/") && marker != "always";
                assert!(approves || !holds_data, "{key} was deleted without approval");
            }
        }
    }

    /// Apart from what is held.
    fn assert_equals_git(&self, live: &Snapshot, sync: &Output) {
        let held = sync.steps().into_iter().filter(|step| step.action == "hold");
        let held: BTreeSet<_> = held.map(|step| format!("{}/{}", step.kind, step.name)).collect();
        assert_eq!(sync.code, Some(i32::from(!held.is_empty())));
        for (name, release) in &self.git.releases {
            for (key, wanted) in release.objects.iter().filter(|(key, _)| !held.contains(*key)) {
                let found = live.get(key).unwrap_or(&Value::Null);
                let is_equal = contains(found, wanted)
                    && label(found, "release") == Some(name)
                    && found["metadata"]["annotations"]["example.com/extra"].is_null();
                assert!(is_equal, "{name} wants {wanted}, and the cluster has {found}");
            }
        }
        for (key, _) in live.iter().filter(|(key, object)| self.is_ours(object) && !held.contains(*key)) {
            assert!(!self.git.wanting(key).is_empty(), "{key} is an orphan");
        }
    }
}

fn steps(output: &Output, with_holds: bool) -> BTreeSet<String> {
    let steps = output.steps().into_iter().filter(|step| with_holds || step.action != "hold");
    steps.map(|step| format!("{}: {} {}/{}", step.release, step.action, step.kind, step.name)).collect()
}

fn writes_foretold(preview: &Output) -> BTreeSet<String> {
    let mut writes = BTreeSet::new();
    for step in preview.steps() {
        let effects: &[&str] = match &*step.action {
            "hold" => &[],
            "create" => &["created"],
            "delete" => &["deleted"],
            "replace" => &["deleted", "created"],
            _ => &["changed"],
        };
        writes.extend(effects.iter().map(|it| format!("{it} {}s/{}", step.kind.to_lowercase(), step.name)));
    }
    writes
}

/// From the API server's audit log.
fn writes_made(world: &World, since: Mark) -> BTreeSet<String> {
    let calls = world.managed_writes_since(since).matching(|call| call.code.is_some_and(|code| code < 300));
    // An object that is replaced may be given its labels first.
    let is_replaced =
        |call: &Call| !calls.verb("delete").resource(&call.resource).named(&call.name).is_empty();
    let effect = |call: &Call| {
        let effect = match call.code {
            _ if call.verb == "delete" => "deleted",
            Some(201) => "created",
            _ if is_replaced(call) => return None,
            _ => "changed",
        };
        Some(format!("{effect} {}/{}", call.resource, call.name))
    };
    calls.iter().filter_map(effect).collect()
}

#[test]
fn over_random_histories_diff_foretells_sync_and_nothing_wanted_or_foreign_is_lost() {
    let (first, count) = (setting("MOORLINE_SEED", 1), setting("MOORLINE_HISTORIES", 4));
    let seeds: Vec<_> = (first..first + count).collect();

    let results = run_all(&seeds, cores(), History::run);

    let mut tally = Tally::new();
    for (what, times) in results.iter().flatten().flatten() {
        *tally.entry(what.clone()).or_default() += times;
    }
    println!("{count} histories of {COMMITS} commits: {tally:#?}");
    let failed: Vec<_> = seeds.iter().zip(&results).filter(|(_, it)| it.is_none()).map(|it| it.0).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    for what in ["create", "update", "move", "delete", "hold", "spoilt syncs"] {
        assert!(count < 4 || tally.contains_key(what), "no history had any of: {what}");
    }
}
