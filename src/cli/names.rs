//! Resolving a name that a user typed to a release.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::Error;
use crate::{
    cluster::Client,
    config::{Namespace, ReleaseId, UnitName},
    plan::some_of,
    state::{ReleaseState, Store},
    status::list_releases,
};

/// Whether `typed` is the full or the bare name of this unit, or of its release.
pub fn matches_name(unit: &ReleaseId, typed: &str) -> bool {
    let (repository, name) = typed.split_once('/').unwrap_or((&unit.repository, typed));
    &*unit.repository == repository && name.parse::<UnitName>().is_ok_and(|name| name.covers(&unit.name))
}

/// What a typed name stands for.
pub struct Selection<T = ()> {
    /// The name in full.
    pub named: ReleaseId,
    /// Never empty.
    pub units: BTreeMap<ReleaseId, T>,
}

impl<T> Selection<T> {
    pub fn map<U>(self, change: impl Fn(T) -> U) -> Selection<U> {
        Selection {
            named: self.named,
            units: self.units.into_iter().map(|(id, it)| (id, change(it))).collect(),
        }
    }
}

/// Where the known releases were listed.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    StateNamespace(&'a Namespace),
    Server,
}

pub fn pick(known: &BTreeSet<ReleaseId>, typed: &str, place: Place) -> Result<Selection, Error> {
    let matching: Vec<_> = known.iter().filter(|release| matches_name(release, typed)).collect();
    let bare = typed.rsplit('/').next().unwrap_or(typed);
    let distance = |unit: &&ReleaseId| {
        strsim::damerau_levenshtein(if bare.contains('@') { &unit.name } else { unit.name.parts().0 }, bare)
    };
    let (place, if_empty) = match place {
        Place::StateNamespace(name) => {
            (format!("in the state namespace {name}"), "it has none; check --context and --state-namespace")
        }
        Place::Server => ("that the server shows you".to_owned(), "it shows none; check your rights"),
    };
    let hint = match known.iter().min_by_key(distance).filter(|unit| distance(unit) <= 2) {
        Some(release) => format!("did you mean {release}?"),
        None if known.is_empty() => if_empty.to_owned(),
        None => "`moorline status` lists them".to_owned(),
    };
    let in_full =
        |unit: &&ReleaseId| Some(ReleaseId { repository: unit.repository.clone(), name: bare.parse().ok()? });
    let mut named: Vec<_> = matching.iter().filter_map(in_full).collect();
    named.dedup();
    match &named[..] {
        [only] => Ok(Selection {
            named: only.clone(),
            units: matching.into_iter().map(|unit| (unit.clone(), ())).collect(),
        }),
        [] => Err(Error::usage(format!("there is no release {typed} {place}: {hint}"))),
        _ => Err(Error::usage(format!("{typed} could be {}; give the full name", some_of(&named)))),
    }
}

/// Each unit with its stored state, which is empty if it has never got as far as a write.
pub async fn stored(
    client: &Client,
    state_namespace: &Namespace,
    typed: &str,
) -> Result<Selection<ReleaseState>, Error> {
    let mut known = BTreeSet::new();
    for (repository, names) in Store::names(client, state_namespace).await? {
        known.extend(names.into_iter().map(|name| ReleaseId { repository: repository.clone(), name }));
    }
    // A fleet may have units that nothing is stored of yet.
    if !known.iter().any(|release| matches_name(release, typed) && release.name.cluster().is_none()) {
        known.extend(list_releases(client, state_namespace, None).await.unwrap_or_default().into_keys());
    }
    let Selection { named, units } = pick(&known, typed, Place::StateNamespace(state_namespace))?;
    let store = Store::new(client.clone(), state_namespace.clone(), named.repository.clone());
    let states = try_join_all(units.keys().map(|unit| store.load_release(&unit.name))).await?;
    Ok(Selection { named, units: units.into_keys().zip(states).collect() })
}
