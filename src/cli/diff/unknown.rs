//! Changes whose steps no render without keys and cluster can show.

use crate::{
    desired::{Offline, OfflineRelease},
    report::UnknownReason,
};

pub fn unknowns(
    old: Option<&OfflineRelease>,
    new: Option<&OfflineRelease>,
    head: &Offline,
) -> Vec<UnknownReason> {
    // That is an error of its own.
    if new.is_some_and(|new| new.rendered.is_err()) {
        return Vec::new();
    }
    if let Some(Err(error)) = old.map(|old| &old.rendered) {
        return vec![UnknownReason::BaseUnrendered(error.to_string())];
    }
    let mut found = Vec::new();
    if let Some(old) = old {
        found.extend(removed_files(old, new, head));
    }
    if let Some(new) = new {
        found.extend(written_files(old, new));
    }
    if old.zip(new).is_some_and(|(old, new)| {
        old.spec.values_from() != new.spec.values_from() || old.spec.vars_from != new.spec.vars_from
    }) {
        found.push(UnknownReason::ValuesFromChanged);
    }
    found
}

/// A file that is only renamed, or passes to another release, deletes nothing.
fn removed_files(old: &OfflineRelease, new: Option<&OfflineRelease>, head: &Offline) -> Vec<UnknownReason> {
    let alike = || head.releases.iter().filter(|release| release.target == old.target);
    let removed = old.left_out.iter().filter(|(file, digest)| {
        !new.is_some_and(|new| new.left_out.contains_key(*file))
            && !alike().flat_map(|release| release.left_out.values()).any(|other| other == *digest)
    });
    removed.map(|(file, _)| UnknownReason::FileRemoved(file.clone())).collect()
}

fn written_files(old: Option<&OfflineRelease>, new: &OfflineRelease) -> Vec<UnknownReason> {
    let alike = old.filter(|old| {
        let (before, now) = (&old.spec, &new.spec);
        (&old.target, &before.patches, &before.components, &before.images, &before.vars)
            == (&new.target, &now.patches, &now.components, &now.images, &now.vars)
    });
    let written = new.left_out.iter().filter_map(|(file, digest)| {
        let earlier = old.and_then(|old| old.left_out.get(file));
        let is_same = alike.is_some_and(|old| match earlier {
            Some(earlier) => earlier == digest,
            None => old.left_out.values().any(|renamed| renamed == digest),
        });
        let change = if earlier.is_some() { UnknownReason::FileChanged } else { UnknownReason::FileAdded };
        (!is_same).then(|| change(file.clone()))
    });
    written.collect()
}
