//! Whether a deployed commit contains the awaited one. Git is asked first, in the working directory's
//! checkout and then at its origin. If git cannot tell, a commit that the daemon saw earlier counts.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    config::{Repository, RepositoryName},
    source::{Containment, Sources, identify},
    status::{Repositories, RepositoryObject, StatusObject},
};

/// How long to wait for the origin when the daemon's list of earlier commits can answer instead.
const ORIGIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Where to look for a commit's history.
#[derive(Clone, Copy, PartialEq)]
enum Lookup {
    Checkout,
    CheckoutAndOrigin,
}

pub struct Ancestry<'a> {
    sources: &'a Sources,
    commit: &'a str,
    checkout: Repository,
    /// Git's definite answers, by deployed commit.
    answers: BTreeMap<String, bool>,
    /// Why the origin gave no answer in the last round.
    failure: Option<String>,
}

impl<'a> Ancestry<'a> {
    pub fn new(sources: &'a Sources, commit: &'a str) -> Self {
        let checkout = Repository { url: ".".to_owned(), ..Repository::default() };
        Self { sources, commit, checkout, answers: BTreeMap::new(), failure: None }
    }

    pub async fn with_commit(&mut self, all: &Repositories) -> BTreeSet<RepositoryName> {
        self.failure = None;
        // Asking the origin about another repository's commit costs a whole clone, so only repositories with
        // the checkout's origin are asked about. If none has it, any of them may be a mirror.
        let own = identify(&self.checkout).ok().map(|identity| identity.origin);
        let own = own.filter(|own| all.values().any(|it| it.summary.origin == *own));
        let mut with_commit = BTreeSet::new();
        for (name, repository) in all {
            let may_be_ours = own.as_ref().is_none_or(|own| *own == repository.summary.origin);
            let lookup = if may_be_ours { Lookup::CheckoutAndOrigin } else { Lookup::Checkout };
            if self.has_commit(repository, lookup).await {
                with_commit.insert(name.clone());
            }
        }
        with_commit
    }

    /// A clause for the timeout message, if the origin could not be asked.
    pub fn failure_note(&self) -> String {
        let note = |why| format!("; the checkout's origin could not say if that contains it: {why}");
        self.failure.as_ref().map(note).unwrap_or_default()
    }

    async fn has_commit(
        &mut self,
        StatusObject { summary, status, .. }: &RepositoryObject,
        lookup: Lookup,
    ) -> bool {
        let Some(head) = status.commit.as_ref().map(|commit| &commit.id) else { return false };
        if head.starts_with(self.commit) {
            return true;
        } else if let Some(known) = self.answers.get(head) {
            return *known;
        }
        let was_seen = status.earlier_commits.iter().any(|seen| seen.starts_with(self.commit));
        let mut answer =
            self.sources.contains(&self.checkout, head, self.commit).await.unwrap_or(Containment::Unknown);
        if answer == Containment::Unknown && lookup == Lookup::CheckoutAndOrigin {
            let reference = summary.reference.as_ref().and_then(|text| text.parse().ok());
            let asked = self.sources.origin_contains(&self.checkout, reference, head, self.commit);
            let result = if was_seen {
                tokio::time::timeout(ORIGIN_TIMEOUT, asked).await.ok()
            } else {
                Some(asked.await)
            };
            match result {
                Some(Ok(theirs)) => answer = theirs,
                Some(Err(error)) if !was_seen => self.failure = Some(error.to_string()),
                _ => {}
            }
        }
        match answer {
            Containment::Unknown => was_seen,
            sure => *self.answers.entry(head.clone()).or_insert(sure == Containment::Yes),
        }
    }
}
