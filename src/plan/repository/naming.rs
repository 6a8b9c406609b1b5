//! Which stored repository a command's SOURCE stands for, and what it takes over from that one's daemon.

use std::collections::BTreeMap;

use crate::{
    config::{self, RepositoryName},
    plan::{Follows, RepositoryRecord, some_of},
    release::Identity,
};

/// The records of all repositories in a state namespace.
pub type Catalog = BTreeMap<RepositoryName, RepositoryRecord>;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Naming {
    /// The config lists the repository, so its name and settings are those that a daemon would have.
    #[default]
    Configured,
    /// A SOURCE that no config lists. `expected` is the repository that `--release` names.
    Source { expected: Option<RepositoryName> },
}

impl Naming {
    /// Whether other repositories' records matter, given the one stored under the derived name.
    pub fn searches(
        &self,
        policy: &config::Repository,
        own: &Identity,
        record: Option<&RepositoryRecord>,
    ) -> bool {
        let Self::Source { expected } = self else { return false };
        let is_derived = expected.as_ref().is_none_or(|name| *name == own.name);
        policy.name.is_none() && !(is_derived && record.is_some_and(|record| is_at(record, own)))
    }

    /// Only a daemon's repository is found by origin and path. One that `sync --name` made, such as a preview
    /// environment, must not be taken over by a later `sync` of the same URL.
    pub fn choose(
        &self,
        policy: &config::Repository,
        own: &Identity,
        catalog: &Catalog,
    ) -> Result<RepositoryName, String> {
        let Self::Source { expected } = self else { return Ok(own.name.clone()) };
        let fits = |(name, record): &(&RepositoryName, &RepositoryRecord)| {
            record.follows.as_ref().is_some_and(|follows| has_same_namespace(follows, policy))
                && is_at(record, own)
                && expected.as_ref().is_none_or(|it| it == *name)
        };
        let searches = self.searches(policy, own, catalog.get(&own.name));
        let found: Vec<_> = catalog.iter().filter(|_| searches).filter(fits).map(|(name, _)| name).collect();
        match (&found[..], expected) {
            ([], Some(expected)) if *expected != own.name => {
                Err(format!("--release names the repository {expected}, and this SOURCE is {}", own.name))
            }
            ([], _) => Ok(own.name.clone()),
            ([only], _) => Ok((*only).clone()),
            _ => Err(format!(
                "daemons deploy this origin and path as {}; pick one with --name",
                some_of(&found)
            )),
        }
    }

    /// Without the daemon's defaults, a fix from a checkout would deploy a second copy somewhere else.
    pub fn complete(
        &self,
        policy: &config::Repository,
        name: &RepositoryName,
        own: &Identity,
        record: &RepositoryRecord,
    ) -> config::Repository {
        let mut policy = policy.clone();
        if *name != own.name {
            policy.name = Some(name.clone());
        }
        if let (Self::Source { .. }, Some(follows)) = (self, &record.follows) {
            policy.namespace = policy.namespace.or(follows.namespace.clone());
            policy.cluster = policy.cluster.or(follows.cluster.clone());
        }
        policy
    }
}

/// With another `-n`, the command means another deployment, and would move the daemon's objects there.
/// An earlier moorline's daemon has not recorded its namespace, so its repository takes `--name`.
fn has_same_namespace(follows: &Follows, policy: &config::Repository) -> bool {
    follows
        .namespace
        .as_ref()
        .is_some_and(|theirs| policy.namespace.as_ref().is_none_or(|ours| ours == theirs))
}

fn is_at(record: &RepositoryRecord, identity: &Identity) -> bool {
    record.origin == identity.origin && record.path == identity.path
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each of `stored` is a name, a path, and whether a daemon has run it.
    fn choose(naming: &Naming, stored: &[(&str, &str, bool)]) -> String {
        let policy = config::Repository { url: "https://example.com/deploy".into(), ..Default::default() };
        let (name, origin) = ("deploy".parse().unwrap(), "example.com/deploy".to_owned());
        let own = Identity { name, origin, path: String::new(), is_folder: false, local: None };
        let entry = |(name, path, daemon): &(&str, &str, bool)| {
            let record = json!({"origin": own.origin, "path": path, "follows": daemon.then(|| json!({"namespace": "shop"}))});
            (name.parse().unwrap(), serde_json::from_value(record).unwrap())
        };
        let chosen = naming.choose(&policy, &own, &stored.iter().map(entry).collect());
        chosen.map_or_else(|error| error.to_string(), |name| name.to_string())
    }

    #[test]
    fn a_source_is_its_own_repository_if_that_exists_and_otherwise_the_one_that_a_daemon_runs() {
        let (any, prod) =
            (Naming::Source { expected: None }, Naming::Source { expected: "prod".parse().ok() });
        assert_eq!(choose(&any, &[("prod", "", true), ("other", "other", true)]), "prod");
        assert_eq!(choose(&any, &[("prod", "", true), ("deploy", "elsewhere", true)]), "prod");
        assert_eq!(choose(&any, &[("prod", "", true), ("deploy", "", false)]), "deploy");
        assert_eq!(choose(&prod, &[("prod", "", true), ("deploy", "", false)]), "prod");
        assert_eq!(choose(&any, &[("preview", "", false)]), "deploy");
        assert_eq!(choose(&Naming::Configured, &[("prod", "", true)]), "deploy");
        assert!(choose(&any, &[("a", "", true), ("b", "", true)]).contains("as a, b;"));
        assert!(choose(&prod, &[("prod", "other", true)]).contains("this SOURCE is deploy"));
    }
}
