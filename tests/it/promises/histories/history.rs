//! Runs one history: pushes its commits, gives its commands, and hands each result to the oracle.

use fastrand::Rng;

use super::Tally;
use super::episodes::EPISODES;
use super::git::Git;
use super::objects::pick;
use super::oracle::{Command, Oracle, Revisions, Run};
use super::place::*;
use super::site::Site;
use crate::promises::Context;
use crate::support::*;

/// Random commits, before and after the history's one episode.
const COMMITS: usize = 4;

pub struct History {
    pub site: Site,
    /// As edited. Each edit is pushed before the next command.
    pub git: Git,
    pub random: Rng,
    pub oracle: Oracle,
    /// For the next sync alone, and not for its previews.
    pub is_helm_slow: bool,
    proxy: FaultProxy,
    story: Context,
}

impl History {
    pub fn run(seed: u64) -> Tally {
        let (site, mut random) = (Site::new(), Rng::with_seed(seed));
        let (proxy, git) = (FaultProxy::start(&site.world), Git::new(&mut random));
        let story = Context(format!("the history of MOORLINE_SEED={seed}:"));
        let mut history =
            History { site, git, random, oracle: Oracle::default(), is_helm_slow: false, proxy, story };
        for (id, release) in history.git.releases.clone() {
            let (objects, dependency) = (release.objects.keys(), release.depends_on);
            history.tell(format!(
                "{id:?} on {} has {objects:?}, and depends on {dependency:?}",
                release.cluster
            ));
        }
        history.deploy(&REPOSITORIES, false);
        // The seeds of the default run play their episode first, where nothing can stand in its way.
        let (round, episode) =
            (seed.saturating_sub(1) as usize / EPISODES.len(), seed as usize % EPISODES.len());
        let before = round % COMMITS;
        (0..before).for_each(|_| history.step());
        EPISODES[episode](&mut history);
        (before..COMMITS).for_each(|_| history.step());
        history.oracle.tally
    }

    pub fn tell(&mut self, event: impl Into<Option<String>>) {
        if let Some(event) = event.into() {
            self.story.0 += &format!("\n  {event}");
        }
    }

    /// One random commit to one repository or to both, and what follows it.
    fn step(&mut self) {
        let repositories =
            *self.random.choice(&[&REPOSITORIES[..], &[BASE], &[APPS], &REPOSITORIES]).unwrap();
        for repository in repositories {
            if self.random.u8(..4) > 0 {
                self.mend(repository);
            }
            for _ in 0..self.random.u8(1..6) {
                let edit = self.git.edit(repository, &mut self.random);
                self.tell(edit);
            }
        }
        self.push(repositories);
        for _ in 0..self.random.u8(..3) {
            let edit = self.site.meddle(&self.site.settled(), &mut self.random);
            self.tell(edit);
        }
        if self.random.u8(..8) == 0 {
            self.delete_status_objects();
        }
        let approves = self.random.u8(..4) == 0;
        if self.random.u8(..4) == 0 {
            self.spoilt_sync(repositories, approves);
            // Half of the time, the next commit arrives on top of what the failure left.
            if self.random.bool() {
                return;
            }
        }
        self.sync(repositories, approves);
        self.any_command(repositories);
    }

    fn any_command(&mut self, repositories: &[Name]) {
        let is_synced = |id: &ReleaseId| repositories.contains(&id.repository);
        let pinned = pick(&mut self.random, self.oracle.pinned().filter(is_synced));
        let holding = pick(&mut self.random, self.oracle.holding().filter(is_synced));
        let stored = pick(&mut self.random, self.site.stored().into_iter().filter(is_synced));
        match (self.random.u8(..6), pinned, holding, stored) {
            (0..3, Some(id), ..) => self.resume(id),
            (2..4, _, Some(id), _) => self.approve(id),
            (4.., .., Some(id)) => self.roll_back(id, false),
            _ => {}
        }
    }

    pub fn mend(&mut self, repository: Name) {
        let told = self.git.mend(repository);
        self.tell(told);
    }

    pub fn delete_status_objects(&mut self) {
        let told = self.site.delete_status_objects();
        self.tell(told);
        self.oracle.note_status_deleted();
    }

    pub fn deploy(&mut self, repositories: &[Name], approves: bool) {
        self.push(repositories);
        self.sync(repositories, approves);
    }

    fn push(&mut self, repositories: &[Name]) {
        for repository in repositories {
            let commit = self.git.push(repository, self.site.repo(repository));
            self.oracle.note_commit(repository, commit, &self.git);
        }
    }

    /// Runs a command, and gathers what the clusters and their audit logs say that it did.
    fn observe(&self, command: Command, before: Live, start: impl FnOnce() -> Output) -> Run {
        let (stored, mark) = (self.site.stored(), self.site.mark());
        let output = start();
        let writes = self.site.writes_since(mark);
        let (after, stored_after) = (self.site.settled(), self.site.stored());
        Run { command, before, after, stored, stored_after, writes, output }
    }

    fn sync_command(&self, repositories: &[Name], approves: bool) -> Invocation {
        self.site.pass(if approves { &["sync", "--approve"] } else { &["sync"] }, repositories)
    }

    /// Previews and syncs.
    pub fn sync(&mut self, repositories: &[Name], approves: bool) {
        let before = self.site.settled();
        // Side by side, either could get an object that both are after, and no preview can know which.
        if repositories.len() > 1 && self.oracle.repositories_compete(&before) {
            return repositories.iter().for_each(|repository| self.sync(&[repository], approves));
        }
        self.tell(format!("SYNC {repositories:?}, approving: {approves}"));
        let (sync, mark) = (self.sync_command(repositories, approves), self.site.mark());
        // `diff` takes no approval, but a dry run does.
        let preview =
            if approves { sync.clone().arg("--dry-run") } else { self.site.pass(&["diff"], repositories) };
        let preview = preview.run();
        self.site.assert_no_write_since(mark);
        let command = Command::Sync { repositories: repositories.to_vec(), approves, is_spoilt: false };
        let sync = if std::mem::take(&mut self.is_helm_slow) { self.site.with_slow_helm(sync) } else { sync };
        let run = self.observe(command, before, || sync.run());
        let _context = Context(format!("the preview:\n{}\nand the sync:\n{run}", Run::summary(&preview)));
        let again = self.site.pass(&["diff", "--full"], repositories).run();
        self.oracle.judge_sync(&run, &preview, &again);
        repositories.iter().for_each(|repository| self.site.assert_no_stray_state(repository));
    }

    fn spoilt_sync(&mut self, repositories: &[Name], approves: bool) {
        let faults = [
            ("a kill before", Fault::KillBefore),
            ("a kill after", Fault::KillAfter),
            ("a kill after", Fault::KillAfter),
            ("a lost answer to", Fault::ResetAfter),
            ("500 from", Fault::Status(500)),
            ("403 from", Fault::Status(403)),
        ];
        let (name, fault) = self.random.choice(faults).unwrap();
        let request = self.random.usize(8..30) * repositories.len();
        self.tell(format!("SYNC {repositories:?} with {name} request {request}, approving: {approves}"));
        self.proxy.clear();
        match fault {
            Fault::Status(_) => self.proxy.always(move |passing| passing.number >= request, fault),
            _ => self.proxy.at(request, fault),
        }
        let command = Command::Sync { repositories: repositories.to_vec(), approves, is_spoilt: true };
        let sync = self.sync_command(repositories, approves);
        let run = self.observe(command, self.site.settled(), || self.proxy.run(sync));
        let _context = Context(run.to_string());
        self.oracle.judge_spoilt_sync(&run);
        self.oracle.tally.count_if(self.proxy.faults() > 0, "spoilt syncs");
    }

    fn give(&mut self, command: Command, args: &[&str]) -> Run {
        self.tell(format!("{} {}", args[0].to_uppercase(), args[1..].join(" ")));
        self.observe(command, self.site.settled(), || self.site.moorline(args).run())
    }

    pub fn approve(&mut self, id: ReleaseId) {
        let run = self.give(Command::Approve(id), &["approve", &id.text(), "--yes"]);
        let _context = Context(run.to_string());
        self.oracle.judge_approval(&run, id);
    }

    pub fn approve_while_deletes_are_refused(&mut self, id: ReleaseId) {
        self.tell(format!("APPROVE {id:?} with 403 for every delete"));
        self.proxy.clear();
        let namespace = format!("/namespaces/{}/", self.site.world.namespace);
        self.proxy
            .always(move |it| it.method == "DELETE" && it.path.contains(&namespace), Fault::Status(403));
        let approve = self.site.moorline(&["approve", &id.text(), "--yes"]);
        let run = self.observe(Command::Approve(id), self.site.settled(), || self.proxy.run(approve));
        let _context = Context(run.to_string());
        self.oracle.judge_approval(&run, id);
    }

    pub fn resume(&mut self, id: ReleaseId) {
        let run = self.give(Command::Resume(id), &["resume", &id.text()]);
        let _context = Context(run.to_string());
        self.oracle.judge_resume(&run, id);
    }

    /// To the revision before the one in force, or else to any other. Does nothing if there is none.
    pub fn roll_back(&mut self, id: ReleaseId, to_previous: bool) {
        let history = |site: &Site| Revisions::read(&site.moorline(&["history", &id.text()]).run().exits(0));
        let earlier = history(&self.site);
        let mut others = earlier.once_deployed();
        let chosen = if to_previous { others.pop() } else { self.random.choice(others) };
        let Some((number, commit)) = chosen else { return };
        let command = Command::Rollback { id, commit: self.oracle.commit_named(&commit) };
        let run = self.give(command, &["rollback", &id.text(), &number.to_string()]);
        let later = history(&self.site);
        let _context = Context(format!("{run}\nthe history before: {earlier}\nand after: {later}"));
        self.oracle.judge_rollback(&run, number, &earlier, &later);
    }
}
