//! Storing what a person asks, and doing its work where no daemon will.

use std::sync::Arc;

use chrono::Utc;
use futures::future::join_all;

use crate::{
    config::{self, RepositoryName, UnitName, Username},
    plan::{Flags, Memory, Outcome, Request, Stored, Suspension},
    state::{self, Holder, Lease, WaitPolicy},
    sync::{Error, Options, Services, Session},
};

/// Stops the passes under way on the releases concerned, and stores the request's effect. Gives those
/// releases, for which the caller then begins a round.
pub async fn store_request(
    session: &Session,
    request: &Request,
    by: Option<&Username>,
) -> Result<Vec<UnitName>, Error> {
    let all = session.releases();
    if let Some(name) = request.release() {
        request.check_dependants(&session.id(name), &all).map_err(Error::Declined)?;
    }
    let before = session.blanket_suspension().await;
    let after = request.blanket_suspension(before.as_ref(), by, Utc::now());
    // It begins first and ends last, so that a request which is cut short can be made again.
    if after.is_some() && after != before {
        session.set_blanket_suspension(after.clone()).await?;
    }
    let blanket = after.as_ref().or(before.as_ref());
    let names = all.iter().map(|release| &release.sibling.name);
    let edits: Vec<_> =
        names.filter_map(|name| Some(edit(session, name, request.for_unit(name)?, blanket, by))).collect();
    let edited: Vec<_> =
        join_all(edits).await.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?;
    if after.is_none() && before.is_some() {
        session.set_blanket_suspension(None).await?;
    }
    match request.release() {
        Some(release) if edited.is_empty() => Err(Error::NoSuchRelease(session.id(release))),
        _ => Ok(edited),
    }
}

async fn edit(
    session: &Session,
    name: &UnitName,
    request: &Request,
    blanket: Option<&Suspension>,
    by: Option<&Username>,
) -> Result<Option<UnitName>, Error> {
    if matches!(request, Request::Refresh { .. }) {
        session.forget_sources(name).await;
        return Ok(Some(name.clone()));
    }
    let change = |stored: &mut Stored, memory: &mut Memory| {
        // A release that has never got as far as a write has nothing to approve, restore or remove.
        if !stored.exists() && !matches!(request, Request::Suspend { .. }) {
            return Ok(false);
        }
        request.edit(&session.id(name), &mut stored.record, memory, blanket, by, Utc::now()).map(|()| true)
    };
    match session.edit(name, change).await {
        // It writes nothing as it is, and its pass says why. The other releases take the request.
        Err(Error::State(state::Error::Damaged(_))) if request.release().is_none() => Ok(Some(name.clone())),
        edited => Ok(edited?.then(|| name.clone())),
    }
}

/// Those of `all` that `resume --all` goes to. While any is under `suspend --all`, those alone, since in
/// another the request would lift every pin.
pub async fn repositories_to_resume(
    services: &Services,
    all: Vec<RepositoryName>,
) -> Result<Vec<RepositoryName>, state::Error> {
    let mut suspended = state::read_catalog(&services.home, &services.instance).await?;
    suspended.retain(|_, record| record.suspension.is_some());
    Ok(if suspended.is_empty() { all } else { suspended.into_keys().collect() })
}

/// Does a request's work in this process, from the stored state alone.
pub async fn carry_out(
    services: &Arc<Services>,
    repository: &RepositoryName,
    policy: Option<&config::Repository>,
    request: &Request,
    options: Options,
) -> Result<Vec<Outcome>, Error> {
    let policy = policy.cloned().unwrap_or_default();
    if options.flags.preview {
        return run(&Session::open(services, repository, None).await?, &policy, request, options).await;
    }
    let lease = Lease::new(&services.home, &services.instance, repository, Holder::Command);
    let acquired = options.stop.run_until_cancelled(lease.acquire(WaitPolicy::Bounded)).await;
    let held = acquired.ok_or_else(|| Error::Declined("interrupted".to_owned()))??;
    let work = async {
        let session = Session::open(services, repository, Some(&held.fence)).await?;
        let outcomes = run(&session, &policy, request, options).await?;
        // With no daemon to install it again, an uninstalled repository leaves nothing behind.
        let is_gone = matches!(request, Request::Uninstall { release: None, .. })
            && outcomes.iter().all(|it| it.removed);
        if is_gone {
            session.erase().await?;
        }
        Ok((outcomes, is_gone))
    };
    let result: Result<_, Error> = work.await;
    if matches!(result, Ok((_, true)) | Err(Error::NoSuchRepository(_))) {
        held.remove().await;
    } else {
        held.release().await;
    }
    Ok(result?.0)
}

async fn run(
    session: &Arc<Session>,
    policy: &config::Repository,
    request: &Request,
    options: Options,
) -> Result<Vec<Outcome>, Error> {
    if !session.has_state().await {
        return Err(Error::NoSuchRepository(session.name.clone()));
    }
    session.check_request(policy, request).await?;
    let only = store_request(session, request, None).await?;
    if only.is_empty() {
        return Ok(Vec::new());
    }
    let options = Options { flags: Flags { only, ..options.flags }, ..options };
    session.pass_all(&session.begin(policy, None, options).await?).await
}
