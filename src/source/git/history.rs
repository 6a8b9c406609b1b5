//! Whether one commit is in the history of another.

use std::sync::Arc;

use git2::Repository;

use super::{
    Request, discover, failure,
    mirror::{ALL_REFS, Mirror},
    refs::{Target, is_commit_id},
    transport::rewritten,
};
use crate::{
    manifest::Hasher,
    source::{Context, Error, address::Address, job::Job},
};

/// The question is nearly always about two recent commits.
const RECENT_COMMITS: i32 = 50;

/// A commit that the repository does not have is in no history.
pub fn contains(
    context: &Arc<Context>,
    job: &Job,
    request: &Request,
    head: &str,
    ancestor: &str,
) -> Result<bool, Error> {
    if !is_commit_id(head) || !is_commit_id(ancestor) {
        return Ok(false);
    }
    if head.starts_with(ancestor) {
        return Ok(true);
    }
    let descends = |repository: &Repository, commit: &str, from: &str| {
        let id = |prefix| repository.find_commit_by_prefix(prefix).map(|commit| commit.id());
        let (Ok(commit), Ok(from)) = (id(commit), id(from)) else { return Ok(false) };
        repository.graph_descendant_of(commit, from).map_err(|error| failure(&request.address, error))
    };
    let remote = match rewritten(&request.address)? {
        Address::Local(path) => {
            return discover(&path)?.map_or(Ok(false), |it| descends(&it, head, ancestor));
        }
        Address::Remote(remote) => remote,
    };

    let key = Hasher::default().add("history").add(request.address.key()).finish();
    let cached = context.cache.find(key).and_then(|folder| Repository::open_bare(folder).ok());
    if let Some(all) = cached.filter(|all| all.find_commit_by_prefix(head).is_ok())
        && let Ok(answer) = descends(&all, head, ancestor)
    {
        return Ok(answer);
    }

    let mirror = Mirror::new(context, job, &remote);
    let mut followed = None;
    let draft = mirror.empty_draft()?;
    let recent = mirror.download(&draft, |connection| match connection.refs.select(request) {
        Ok(Target::Ref { name, .. }) => connection.download(&[followed.insert(name)], RECENT_COMMITS),
        _ => Ok(()),
    });
    match recent {
        Ok(((), recent)) if descends(&recent, head, ancestor)? => return Ok(true),
        Ok(((), recent)) if descends(&recent, ancestor, head)? => return Ok(false),
        Ok(_) | Err(Error::Git { .. }) => {}
        Err(error) => return Err(error),
    }

    let draft = mirror.empty_draft()?;
    let refspecs: Vec<_> = ALL_REFS.into_iter().chain(followed.as_deref()).collect();
    let ((), all) = mirror.download(&draft, |connection| connection.download(&refspecs, 0))?;
    let answer = descends(&all, head, ancestor);
    context.cache.publish(draft, key);
    answer
}
