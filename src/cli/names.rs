//! Resolving a name that a user typed to a release.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::Error;
use crate::{
    cluster::Client,
    config::{Namespace, ReleaseId, ReleaseName, UnitName},
    plan::some_of,
    release::DeclaredBy,
    state::{ReleaseState, Store},
    status::{Releases, list_releases},
};

/// The units to choose from, each with the object that declares it.
pub type Known = BTreeMap<ReleaseId, Option<DeclaredBy>>;

pub fn known_from(releases: Releases) -> Known {
    releases.into_iter().map(|(id, object)| (id, object.status.declared_by)).collect()
}

/// Whether `typed` is the full or the bare name of this unit, of its release, or of the object that declares it.
pub fn matches_name(unit: &ReleaseId, declared_by: Option<&DeclaredBy>, typed: &str) -> bool {
    let is_of_object = |name| declared_by.is_some_and(|object| object.name == name);
    matches_exactly(unit, typed) || name_within(unit, typed).is_some_and(is_of_object)
}

fn matches_exactly(unit: &ReleaseId, typed: &str) -> bool {
    let typed = DeclaredBy::typed_as_name(typed);
    let name = name_within(unit, &typed).and_then(|name| name.parse::<UnitName>().ok());
    name.is_some_and(|name| name.covers(&unit.name))
}

/// `None` if `typed` names another repository.
fn name_within<'a>(unit: &ReleaseId, typed: &'a str) -> Option<&'a str> {
    match typed.split_once('/') {
        Some((repository, name)) => (&*unit.repository == repository).then_some(name),
        None => Some(typed),
    }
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

/// A release's own name comes before that of an object which declares another.
pub fn pick(known: &Known, typed: &str, place: Place) -> Result<Selection, Error> {
    let mut matching: Vec<_> = known.keys().filter(|unit| matches_exactly(unit, typed)).collect();
    if matching.is_empty() {
        matching.extend(known.keys().filter(|unit| matches_name(unit, known[*unit].as_ref(), typed)));
    }
    let names = crate::report::ShownNames::new(known.iter().map(|(id, object)| (id, object.as_ref())));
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
    let hint = match known.keys().min_by_key(distance).filter(|unit| distance(unit) <= 2) {
        Some(release) => format!("did you mean {release}?"),
        None if known.is_empty() => if_empty.to_owned(),
        None => "`moorline status` lists them".to_owned(),
    };
    let in_full = |unit: &&ReleaseId| match bare.contains('@') {
        true => (*unit).clone(),
        false => ReleaseId { repository: unit.repository.clone(), name: (&unit.name.release()).into() },
    };
    let mut named: Vec<_> = matching.iter().map(in_full).collect();
    named.dedup();
    match &named[..] {
        [only] => Ok(Selection {
            named: only.clone(),
            units: matching.into_iter().map(|unit| (unit.clone(), ())).collect(),
        }),
        [] => Err(Error::usage(format!("there is no release {typed} {place}: {hint}"))),
        several => {
            let shown: Vec<_> = several.iter().map(|release| names.of(release)).collect();
            Err(Error::usage(format!("{typed} could be {}; give the full name", some_of(&shown))))
        }
    }
}

/// Whether the unit's NAME is what an object of the typed name would give, whatever its digest.
fn may_be_declared_by(unit: &ReleaseId, typed: &str) -> bool {
    let Some(((_, digest), name)) = unit.name.rsplit_once('-').zip(name_within(unit, typed)) else {
        return false;
    };
    unit.name.is_of(&ReleaseName::with_suffix(name, digest))
}

/// Each unit with its stored state, which is empty if it has never got as far as a write.
pub async fn stored(
    client: &Client,
    state_namespace: &Namespace,
    typed: &str,
) -> Result<Selection<ReleaseState>, Error> {
    let mut known = Known::new();
    for (repository, names) in Store::names(client, state_namespace).await? {
        known
            .extend(names.into_iter().map(|name| (ReleaseId { repository: repository.clone(), name }, None)));
    }
    // A fleet may have units that nothing is stored of yet.
    if !known.keys().any(|release| matches_exactly(release, typed) && release.name.cluster().is_none()) {
        // A cluster without the status CRDs has only the state to say what declares a release.
        for (unit, declared_by) in known.iter_mut().filter(|(unit, _)| may_be_declared_by(unit, typed)) {
            let store = Store::new(client.clone(), state_namespace.clone(), unit.repository.clone());
            let state = store.load_release(&unit.name).await?;
            *declared_by = state.stored.record.spec.translated.as_ref().and_then(|it| it.declared_by.clone());
        }
        known.extend(known_from(list_releases(client, state_namespace, None).await.unwrap_or_default()));
    }
    let Selection { named, units } = pick(&known, typed, Place::StateNamespace(state_namespace))?;
    let store = Store::new(client.clone(), state_namespace.clone(), named.repository.clone());
    let states = try_join_all(units.keys().map(|unit| store.load_release(&unit.name))).await?;
    Ok(Selection { named, units: units.into_keys().zip(states).collect() })
}
