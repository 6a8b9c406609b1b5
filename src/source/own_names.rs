//! The URLs and branches by which Flux's or Argo CD's objects may name the repository that they are in.

use super::{Error, Sources, address::Address, git, identify, location::Location};
use crate::config::{self, Reference};

/// For a checkout that does not know its remote's default branch, as in most CI jobs.
const USUAL_DEFAULTS: [&str; 2] = ["main", "master"];

#[derive(Clone, Default)]
pub struct OwnNames {
    origins: Vec<String>,
    references: Vec<String>,
}

impl Sources {
    /// Its own address, its default branch, and the ref that is read.
    pub async fn own_names(&self, repository: &config::Repository) -> Result<OwnNames, Error> {
        let mut names = OwnNames { origins: vec![identify(repository)?.origin], references: Vec::new() };
        match Location::of(repository)? {
            Location::Git { address: Address::Local(root), .. } | Location::Folder { root, .. } => {
                names.origins.push(Address::Local(root.clone()).origin());
                names.references = local_branches(&root, repository.reference.is_none())?;
            }
            Location::Git { .. } => {
                let at_head =
                    config::Repository { reference: None, trusted_keys: Vec::new(), ..repository.clone() };
                match self.fetch(&at_head, None).await {
                    Ok(snapshot) => {
                        names.references.extend(snapshot.resolved.map(|resolved| resolved.version))
                    }
                    Err(error) if error.is_transient() => return Err(error),
                    // A repository need not have a default branch.
                    Err(_) => {}
                }
            }
        }
        Ok(names.with(repository))
    }
}

fn local_branches(root: &std::path::Path, reads_head: bool) -> Result<Vec<String>, Error> {
    let Some(checkout) = git::discover(root)? else { return Ok(USUAL_DEFAULTS.map(str::to_owned).into()) };
    let target = |name: &str| {
        let reference = checkout.find_reference(name).ok()?;
        Some(str::from_utf8(reference.symbolic_target_bytes()?).ok()?.replace("refs/remotes/origin/", ""))
    };
    let default = target(if checkout.is_bare() { "HEAD" } else { "refs/remotes/origin/HEAD" });
    let defaults = default.map_or_else(|| USUAL_DEFAULTS.map(str::to_owned).into(), |branch| vec![branch]);
    Ok(defaults.into_iter().chain(target("HEAD").filter(|_| reads_head)).collect())
}

impl OwnNames {
    /// With the repository's ref and aliases.
    pub fn with(&self, repository: &config::Repository) -> Self {
        let mut names = self.clone();
        names.references.extend(repository.reference.iter().map(Reference::to_string));
        for alias in &repository.aliases {
            names.origins.extend(Address::parse(&alias.url).ok().map(|address| address.origin()));
            names.references.extend(alias.branch.clone());
        }
        names
    }

    pub fn cover(&self, url: &str, reference: Option<&str>) -> bool {
        let is_own_reference = |text: &str| {
            matches!(text, "" | "HEAD") || self.references.iter().any(|own| short(own) == short(text))
        };
        let origin = Address::parse(url).map(|address| address.origin());
        origin.is_ok_and(|origin| self.origins.iter().any(|own| own.eq_ignore_ascii_case(&origin)))
            && reference.is_none_or(is_own_reference)
    }
}

fn short(reference: &str) -> &str {
    ["refs/heads/", "refs/tags/"]
        .iter()
        .find_map(|prefix| reference.strip_prefix(prefix))
        .unwrap_or(reference)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_branch_of_the_same_repository_is_not_the_commit_at_hand() {
        let aliases = vec!["git@example.com:Team/deploy.git#prod".parse().unwrap()];
        let names = OwnNames::default().with(&config::Repository { aliases, ..Default::default() });
        assert!(names.cover("https://example.com/team/deploy", Some("refs/heads/prod")));
        assert!(names.cover("ssh://git@example.com/Team/deploy", None));
        assert!(!names.cover("https://example.com/team/deploy", Some("refs/heads/test")));
        assert!(!names.cover("https://example.com/team/deploy-2", None));
    }
}
