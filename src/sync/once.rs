//! One round from start to end, for a command.

use std::sync::Arc;

use chrono::Utc;

use super::{Error, Options, Request, Services, Session, other_repository::Announcement};
use crate::{
    config::{self, Reference, ReleaseName, RepositoryName},
    source::{self, Snapshot},
    state::{Failure, Holder, Lease, Missing, Outcome, Part, Patience},
};

/// `diff` and `sync`.
pub async fn once(
    services: &Arc<Services>,
    repository: &config::Repository,
    options: Options,
) -> Result<Vec<Outcome>, Error> {
    let name = source::identify(repository)?.name;
    let announcement = options.side_by_side.announce(&name);
    let interrupted = || Error::Declined("interrupted".to_owned());
    let stop = options.stop.clone();
    // Nothing is written before the source is read: one that cannot be must leave the cluster untouched.
    let fetch = async {
        let keeps_version = matches!(repository.reference, Some(Reference::Range(_))) && !options.refresh;
        let recorded =
            if keeps_version { Session::open(services, &name, None).await?.resolved().await } else { None };
        Ok::<_, Error>(services.sources.fetch(repository, recorded.as_ref()).await?)
    };
    if options.preview {
        let both = async { tokio::join!(fetch, Session::open(services, &name, None)) };
        let (snapshot, session) = stop.run_until_cancelled(both).await.ok_or_else(interrupted)?;
        let snapshot = snapshot?;
        return converge(&session?, repository, snapshot, options, announcement).await;
    }
    let patience = if options.overrides { Patience::Borrow } else { Patience::Brief };
    let acquire = async {
        let look = async { Ok(Missing::find(&services.home, &services.instance).await) };
        let (snapshot, missing) = tokio::try_join!(fetch, look)?;
        missing?.create().await?;
        Ok::<_, Error>((
            snapshot,
            Lease::new(&services.home, &services.instance, &name, Holder::Command).acquire(patience).await?,
        ))
    };
    let (snapshot, held) = stop.run_until_cancelled(acquire).await.ok_or_else(interrupted)??;
    let outcomes = async {
        converge(
            &Session::open(services, &name, Some(&held.fence)).await?,
            repository,
            snapshot,
            options,
            announcement,
        )
        .await
    }
    .await;
    held.release().await;
    outcomes
}

async fn converge(
    session: &Arc<Session>,
    repository: &config::Repository,
    snapshot: Snapshot,
    options: Options,
    announcement: Announcement,
) -> Result<Vec<Outcome>, Error> {
    let (commit, is_whole) = (snapshot.commit.clone(), options.only.is_empty());
    let round = session.begin(repository, Some(snapshot), options).await?;
    announcement.begin(&round);
    round.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let mut outcomes = session.pass_all(&round).await?;
    if !round.layout.foreign {
        // The commit stands on the Repository only once every release has seen it.
        let fetched = (is_whole && !round.options.stop.is_cancelled()).then(|| (&commit, Utc::now()));
        let (identity, problem) = (source::identify(repository)?, round.problems.first().map(String::as_str));
        let published =
            session.board.publish_repository(&identity, repository.reference.as_ref(), fetched, problem);
        if let Err(error) = published.await {
            tracing::warn!("cannot write the Repository object: {error}");
        }
    }
    // A file too broken to name its release is reported under the repository's name.
    let mut nameless = Outcome::new(
        session.id(&ReleaseName::from(&session.name)),
        Some(commit.id).filter(|id| !id.is_empty()),
    );
    let reported = |problem: &&String| {
        outcomes.iter().flat_map(|outcome| &outcome.errors).any(|error| error.message == **problem)
    };
    round
        .problems
        .iter()
        .filter(|problem| !reported(problem))
        .for_each(|problem| nameless.fail(Failure::new(Part::Render, problem, false)));
    outcomes.extend(Some(nameless).filter(|nameless| !nameless.errors.is_empty()));
    Ok(outcomes)
}

/// Does a request's work where no daemon will, from the stored state alone.
pub async fn carry_out(
    services: &Arc<Services>,
    repository: &RepositoryName,
    policy: Option<&config::Repository>,
    request: &Request,
    options: Options,
) -> Result<Vec<Outcome>, Error> {
    let policy = policy.cloned().unwrap_or_default();
    if options.preview {
        return act(&Session::open(services, repository, None).await?, &policy, request, options).await;
    }
    let lease = Lease::new(&services.home, &services.instance, repository, Holder::Command);
    let acquired = options.stop.run_until_cancelled(lease.acquire(Patience::Brief)).await;
    let held = acquired.ok_or_else(|| Error::Declined("interrupted".to_owned()))??;
    let work = async {
        let session = Session::open(services, repository, Some(&held.fence)).await?;
        let outcomes = act(&session, &policy, request, options).await?;
        let is_gone = matches!(request, Request::Uninstall { release: None, .. })
            && outcomes.iter().all(|outcome| outcome.removed);
        if is_gone {
            erase(&session).await?;
        }
        Ok((outcomes, is_gone))
    };
    let result: Result<_, Error> = work.await;
    if matches!(result, Ok((_, true))) {
        held.remove().await
    } else {
        held.release().await
    }
    Ok(result?.0)
}

async fn act(
    session: &Arc<Session>,
    policy: &config::Repository,
    request: &Request,
    options: Options,
) -> Result<Vec<Outcome>, Error> {
    if !session.repository.lock().await.exists() && session.slots.lock().is_empty() {
        return Err(Error::NoSuchRepository(session.name.clone()));
    }
    let only = session.take(request, options.preview).await?;
    if only.is_empty() {
        return Ok(Vec::new());
    }
    let round = session.begin(policy, None, Options { only, ..options }).await?;
    session.pass_all(&round).await
}

/// With no daemon to install it again, an uninstalled repository leaves nothing behind.
async fn erase(session: &Session) -> Result<(), Error> {
    let slots = session.slots.lock().clone();
    for (name, slot) in slots {
        session.board.withdraw(Some(&name)).await?;
        session.store.remove(&name, &mut slot.worker.lock().await.state).await?;
    }
    session.board.withdraw(None).await?;
    Ok(session.store.remove_repository().await?)
}
