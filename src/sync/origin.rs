//! Whether a source is the repository that the stored state speaks of.

use super::{Error, Options, Session, round::Layout};
use crate::{
    config::{self, Reference},
    release::Found,
    source::{self, Identity, Resolved, Snapshot},
    state::{Follows, RepositoryRecord},
};

impl Session {
    /// Checks that this source may stand for the repository, and brings its record up to date.
    pub(super) async fn take_note(
        &self,
        policy: &config::Repository,
        snapshot: &Snapshot,
        found: &Found,
        options: &Options,
    ) -> Result<Layout, Error> {
        let identity = source::identify(policy)?;
        let mut state = self.repository.lock().await;
        let record = &state.record;
        let (known, origin) =
            (describe(&record.origin, &record.path), describe(&identity.origin, &identity.path));
        if !record.origin.is_empty() && known != origin && policy.name.is_none() {
            return Err(Error::NameTaken { name: self.name.clone(), known, found: origin });
        }
        let differs = |follows: &&Follows| {
            !self.services.daemon && !is_followed(follows, record, policy, &identity, snapshot)
        };
        let follows = record.follows.as_ref().filter(differs);
        if let Some(follows) = follows.filter(|_| !options.overrides && !options.preview) {
            let reference = follows.reference.as_ref().map_or("HEAD".to_owned(), Reference::to_string);
            return Err(Error::Foreign {
                name: self.name.clone(),
                follows: format!("{known} at {reference}"),
            });
        }
        let declared = found.declared;
        let layout = Layout {
            origin,
            declared,
            undeclared: record.declares && !declared,
            foreign: follows.is_some() && options.overrides,
        };
        if !options.preview && !layout.foreign {
            let record = &mut state.record;
            (record.origin, record.path) = (identity.origin, identity.path);
            record.declares |= declared;
            // Only a range needs its digest remembered; storing a branch's would cost a write per commit.
            let is_range = matches!(policy.reference, Some(Reference::Range(_)));
            record.resolved = snapshot.resolved.clone().map(|resolved| Resolved {
                digest: if is_range { resolved.digest } else { String::new() },
                ..resolved
            });
            if self.services.daemon {
                record.follows = Some(Follows {
                    local: identity.local,
                    reference: policy.reference.clone(),
                    namespace: policy.namespace.clone(),
                    cluster: policy.cluster.clone(),
                });
            }
            self.save_repository(&mut state).await?;
        }
        Ok(layout)
    }
}

fn describe(origin: &str, path: &str) -> String {
    if path.is_empty() { origin.to_owned() } else { format!("{origin} (path {path})") }
}

/// Whether a command reads the repository where its daemon does.
fn is_followed(
    follows: &Follows,
    record: &RepositoryRecord,
    policy: &config::Repository,
    identity: &Identity,
    snapshot: &Snapshot,
) -> bool {
    let version = |resolved: &Option<Resolved>| resolved.as_ref().map(|resolved| resolved.version.clone());
    follows.local == identity.local
        && (record.origin == identity.origin && record.path == identity.path)
        && (follows.reference == policy.reference || version(&record.resolved) == version(&snapshot.resolved))
}
