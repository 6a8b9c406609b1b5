//! Resolving a name that a user typed to a release.

use std::collections::BTreeSet;

use super::Error;
use crate::{
    cluster::Client,
    config::{Namespace, ReleaseId},
    plan::some_of,
    state::{ReleaseState, Store},
    status::list_releases,
};

/// Whether `typed` is the release's full name or its bare one.
pub fn matches_name(release: &ReleaseId, typed: &str) -> bool {
    match typed.split_once('/') {
        Some((repository, name)) => (&*release.repository, &*release.name) == (repository, name),
        None => &*release.name == typed,
    }
}

pub fn pick(
    known: &BTreeSet<ReleaseId>,
    typed: &str,
    state_namespace: &Namespace,
) -> Result<ReleaseId, Error> {
    let matching: Vec<_> = known.iter().filter(|release| matches_name(release, typed)).collect();
    let bare = typed.rsplit('/').next().unwrap_or(typed);
    let similar = known.iter().min_by_key(|release| strsim::damerau_levenshtein(&release.name, bare));
    let hint = match similar.filter(|release| strsim::damerau_levenshtein(&release.name, bare) <= 2) {
        Some(release) => format!("did you mean {release}?"),
        None if known.is_empty() => "it has none; check --context and --state-namespace".to_owned(),
        None => "`moorline status` lists them".to_owned(),
    };
    match matching[..] {
        [only] => Ok(only.clone()),
        [] => Err(Error::usage(format!(
            "there is no release {typed} in the state namespace {state_namespace}: {hint}"
        ))),
        _ => Err(Error::usage(format!("{typed} could be {}; give the full name", some_of(&matching)))),
    }
}

/// A release with its stored state, which is empty if it has never got as far as a write.
pub async fn stored(
    client: &Client,
    state_namespace: &Namespace,
    typed: &str,
) -> Result<(ReleaseId, ReleaseState), Error> {
    let mut known = BTreeSet::new();
    for (repository, names) in Store::names(client, state_namespace).await? {
        known.extend(names.into_iter().map(|name| ReleaseId { repository: repository.clone(), name }));
    }
    if !known.iter().any(|release| matches_name(release, typed)) {
        known.extend(list_releases(client, state_namespace, None).await.unwrap_or_default().into_keys());
    }
    let release = pick(&known, typed, state_namespace)?;
    let store = Store::new(client.clone(), state_namespace.clone(), release.repository.clone());
    let state = store.load_release(&release.name).await?;
    Ok((release, state))
}
