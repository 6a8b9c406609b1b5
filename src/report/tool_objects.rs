//! The objects of Flux or Argo CD that must be put right before that tool runs again.

use super::{Page, page::cell, style};
use crate::plan::{StaleToolObject, Staleness};

pub(super) fn table(page: &mut Page, objects: &[StaleToolObject]) {
    let row = |object: &StaleToolObject| {
        let (state, cure) = match object.state {
            Staleness::Differs => ("differs from git", "apply what `moorline render --tool-objects` prints"),
            Staleness::LeftGit => ("left git", "remove its finalizers, then delete it"),
            Staleness::Terminating => ("terminating", "remove its finalizers"),
        };
        [cell(&object.id), cell(&object.repository), (style::WARNING, state.to_owned()), cell(cure)]
    };
    page.table(["OLD TOOL'S OBJECT", "REPOSITORY", "STATE", "BEFORE GOING BACK"], objects.iter().map(row));
}
