//! Whether a checkout differs from its HEAD.

use std::path::Path;

use git2::{IndexEntryExtendedFlag, Repository, Status, StatusEntry, StatusOptions};

use crate::manifest::RepoPath;

/// Every file that is checked costs a system call, on each command and each poll.
const MAX_FILES_CHECKED: usize = 5000;

/// Untracked files count, and ignored ones do not. A release can read files outside `path`, so those count
/// too, unless the checkout is large. Writes nothing.
pub fn has_uncommitted_edits(checkout: &Repository, path: &RepoPath) -> Result<bool, git2::Error> {
    let index = checkout.index()?;
    let mut options = StatusOptions::new();
    options.include_untracked(true).include_ignored(false);
    if index.len() > MAX_FILES_CHECKED && path.parent().is_some() {
        options.pathspec(path.as_str()).disable_pathspec_match(true).recurse_untracked_dirs(true);
    }
    // libgit2 reports the files that a sparse checkout leaves out as deleted.
    let is_sparse = |entry: &StatusEntry| {
        let file = String::from_utf8_lossy(entry.path_bytes());
        entry.status() == Status::WT_DELETED
            && index.get_path(Path::new(&*file), 0).is_some_and(|known| {
                IndexEntryExtendedFlag::from_bits_truncate(known.flags_extended).is_skip_worktree()
            })
    };
    Ok(checkout.statuses(Some(&mut options))?.iter().any(|entry| !is_sparse(&entry)))
}
