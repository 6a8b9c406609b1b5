//! What the oracle remembers from one command to the next.

use std::collections::{BTreeMap, BTreeSet};

use super::{Command, Run};
use crate::promises::histories::Tally;
use crate::promises::histories::git::{Git, Release};
use crate::promises::histories::place::*;
use crate::support::*;

type Uid = String;

#[derive(Default)]
pub struct Oracle {
    pub tally: Tally,
    /// As last pushed.
    pub(super) git: Git,
    /// Those of both repositories, in order, by hash.
    pub(super) commits: Vec<(String, Git)>,
    /// The index of the commit that each pinned release was rolled back to.
    pub(super) pins: BTreeMap<ReleaseId, usize>,
    /// Objects that moorline created: for which release, and the index of the newest commit at the time.
    pub(super) created: BTreeMap<Uid, (ReleaseId, usize)>,
    pub(super) ever_labelled: BTreeSet<Uid>,
    /// Deletes that were reported as held, and have not been wanted since.
    pub(super) held: BTreeMap<Uid, Place>,
    /// The most that an `approve` of each release could cover now.
    approvable: BTreeMap<ReleaseId, BTreeSet<Uid>>,
    approved: BTreeSet<Uid>,
    /// The releases that `approve` was given for.
    pub(super) ever_approved: BTreeSet<ReleaseId>,
    /// What each repository declared, from the last commit that was wholly deployed onwards.
    pub(super) declared: BTreeSet<(Name, Place)>,
    /// As each repository's last sync found it, unless that was spoilt.
    pub(super) synced: BTreeMap<Name, Git>,
    /// Repositories whose last sync was spoilt, so that what they hold was not reported.
    pub(super) spoilt: BTreeSet<Name>,
    /// Each dependant that was deployed with the dependency that git still gives it, or last gave it.
    pub(super) dependencies: BTreeMap<ReleaseId, ReleaseId>,
    /// Every pair of dependant and dependency that was ever pushed.
    pub(super) past_dependencies: BTreeSet<(ReleaseId, ReleaseId)>,
    /// Releases that their last sync left Ready, with nothing done to them since.
    pub(super) ready: BTreeSet<ReleaseId>,
    /// Repositories that have not been synced since their status objects were deleted.
    pub(super) without_status: BTreeSet<Name>,
}

impl Oracle {
    pub fn note_commit(&mut self, repository: Name, hash: String, git: &Git) {
        self.git = git.clone();
        self.commits.push((hash, git.clone()));
        for (id, release) in git.of(repository) {
            self.declared.extend(release.placed().map(|(place, _)| (repository, place)));
            self.past_dependencies.extend(release.depends_on.map(|dependency| (id, dependency)));
            if self.dependencies.get(&id) != release.depends_on.as_ref() {
                self.dependencies.remove(&id);
            }
        }
        self.held.retain(|_, place| !git.wants(repository, place));
        self.ready.retain(|id| id.repository != repository);
    }

    pub fn note_status_deleted(&mut self) {
        self.without_status = REPOSITORIES.into();
        self.ready.clear();
        self.tally.count("deletions of the status objects");
    }

    pub(super) fn note_approval(&mut self, id: ReleaseId) {
        self.ever_approved.insert(id);
        self.approved.extend(self.approvable.remove(&id).unwrap_or_default());
    }

    pub fn commit_named(&self, hash: &str) -> usize {
        self.commits.iter().position(|(own, _)| own == hash).expect("a commit that was pushed")
    }

    pub fn pinned(&self) -> impl Iterator<Item = ReleaseId> {
        self.pins.keys().copied()
    }

    /// The releases that may have something to approve.
    pub fn holding(&self) -> impl Iterator<Item = ReleaseId> {
        self.approvable.keys().copied()
    }

    /// Whether one repository wants an object that the other wants or has.
    pub fn repositories_compete(&self, live: &Live) -> bool {
        [(BASE, APPS), (APPS, BASE)].into_iter().any(|(one, other)| {
            let pinned = self.pinned().filter(|id| id.repository == one).filter_map(|id| self.pin(id));
            let mut wanted = self.git.of(one).map(|it| it.1).chain(pinned).flat_map(Release::placed);
            wanted.any(|(place, _)| {
                self.git.wants(other, &place)
                    || live.get(&place).and_then(owner).is_some_and(|id| id.repository == other)
            })
        })
    }

    /// The revision that a release is pinned to.
    pub(super) fn pin(&self, id: ReleaseId) -> Option<&Release> {
        self.pins.get(&id).map(|commit| &self.commits[*commit].1.releases[&id])
    }

    pub(super) fn is_approved(&self, run: &Run, object: &Value) -> bool {
        run.approves_all() || self.approved.contains(&uid_of(object))
    }

    pub(super) fn remember(&mut self, run: &Run) {
        for (place, object) in &run.after {
            let Some(id) = owner(object) else { continue };
            self.ever_labelled.insert(uid_of(object));
            if run.survivor(place).is_none() {
                // A replacement continues the object that it replaced.
                let first = match run.before.get(place) {
                    Some(old) => self.created.get(&uid_of(old)).copied(),
                    // What a rollback creates is newer than every revision so far.
                    None if matches!(run.command, Command::Rollback { .. }) => Some((id, self.commits.len())),
                    None => Some((id, self.commits.len() - 1)),
                };
                self.created.extend(first.map(|first| (uid_of(object), first)));
            }
        }
        self.pins.retain(|id, _| run.stored_after.contains(id));
        self.remember_holds(run);
        match &run.command {
            Command::Sync { repositories, .. } => {
                repositories.iter().for_each(|it| self.remember_sync(run, it))
            }
            Command::Approve(id) | Command::Resume(id) | Command::Rollback { id, .. } => {
                self.ready.remove(id);
            }
        }
    }

    fn remember_holds(&mut self, run: &Run) {
        let labelled = |uid: &Uid, place: &Place| {
            run.after.get(place).is_some_and(|it| uid_of(it) == *uid && owner(it).is_some())
        };
        self.held.retain(|uid, place| labelled(uid, place));
        if run.is_sync() {
            self.approvable.retain(|id, _| !run.repositories().contains(&id.repository));
        }
        for step in run.steps().iter().filter(|step| step.action == "hold") {
            let (place, id) = (Place::of_step(step), ReleaseId::parse(&step.release).unwrap());
            let Some(object) = run.after.get(&place) else { continue };
            self.approvable.entry(id).or_default().insert(uid_of(object));
            if !self.git.wants(id.repository, &place) && !run.is_spoilt() {
                self.held.insert(uid_of(object), place);
            }
        }
    }

    fn remember_sync(&mut self, run: &Run, repository: Name) {
        self.ready.retain(|id| id.repository != repository);
        if run.is_spoilt() {
            self.spoilt.insert(repository);
            return;
        }
        self.spoilt.remove(repository);
        self.synced.insert(repository, self.git.clone());
        self.without_status.remove(repository);
        if run.output.code == Some(0) {
            self.declared.retain(|(own, place)| *own != repository || self.git.wants(repository, place));
        }
        for (id, release) in self.git.of(repository).filter(|(id, _)| run.report(*id)["phase"] == "Ready") {
            self.ready.insert(id);
            self.dependencies.extend(release.depends_on.map(|dependency| (id, dependency)));
        }
    }
}
