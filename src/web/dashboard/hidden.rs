//! Taking the names of releases that a user may not see out of those that they may.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::{Captures, Regex};
use serde_json::Value;

use crate::{
    config::{ReleaseId, RepositoryName},
    status::ReleaseObject,
};

const PLACEHOLDER: &str = "(hidden)";
/// The fields of a report that hold sentences.
const PROSE: [&str; 6] = ["message", "gate", "waits", "warnings", "reason", "unverified"];

#[expect(clippy::unwrap_used, reason = "the tests compile it")]
static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\w@/-]+(\.[\w@/-]+)*").unwrap());
#[expect(clippy::unwrap_used, reason = "the tests compile it")]
static AFTER_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^((, | and )[\w@-]+( more)?)* has never rendered").unwrap());

/// Full names: of hidden units, and of releases that have no other.
#[derive(Default)]
pub struct Hidden(BTreeSet<String>);

fn names(unit: &ReleaseId) -> [String; 2] {
    [unit.to_string(), format!("{}/{}", unit.repository, unit.name.release())]
}

impl Hidden {
    pub fn new<'a>(all: impl Iterator<Item = &'a ReleaseId>, visible: &BTreeSet<ReleaseId>) -> Self {
        let shown: BTreeSet<_> = visible.iter().flat_map(names).collect();
        Self(all.flat_map(names).filter(|name| !shown.contains(name)).collect())
    }

    /// For the answer to an action on these units, which the user may have no right to `get`.
    pub fn except(mut self, units: &[ReleaseId]) -> Self {
        for name in units.iter().flat_map(names) {
            self.0.remove(&name);
        }
        self
    }

    /// Messages give a release from Flux or Argo CD as the object that declares it.
    pub fn with_objects(mut self, objects: BTreeSet<String>) -> Self {
        self.0.extend(objects);
        self
    }

    pub fn has_any_of(&self, repository: &RepositoryName) -> bool {
        let prefix = format!("{repository}/");
        self.0.range(prefix.clone()..).next().is_some_and(|name| name.starts_with(&prefix))
    }

    pub fn remove_from_status(&self, id: &ReleaseId, object: &mut ReleaseObject) {
        object.summary.depends_on.retain(|other| !self.0.contains(&other.to_string()));
        let status = &mut object.status;
        status.parent.take_if(|parent| self.has(&id.repository, parent));
        let reasons = status.holds.iter_mut().map(|hold| &mut hold.reason);
        let conditions = status.conditions.iter_mut().map(|condition| &mut condition.message);
        let unhealthy = status.unhealthy.iter_mut().map(|object| &mut object.message);
        for text in
            reasons.chain(conditions).chain(unhealthy).chain(&mut status.waits).chain([&mut status.message])
        {
            *text = self.remove_from_text(&id.repository, text);
        }
    }

    /// For the JSON of a command.
    pub fn remove_from_report(&self, repository: &RepositoryName, json: &mut Value) {
        self.walk(repository, "", json);
    }

    /// Messages give a release of the same repository by its bare name. That may also be the name of one of
    /// the user's own objects, so it counts only where moorline's messages put a release.
    pub fn remove_from_text(&self, repository: &RepositoryName, text: &str) -> String {
        if self.0.is_empty() {
            return text.to_owned();
        }
        let mut expects_name = false;
        let replace = |found: &Captures| {
            let (word, rest) = (&found[0], &text[found.get_match().end()..]);
            let is_hidden = self.has(repository, word)
                && (expects_name || word.contains(['/', '@']) || AFTER_NAME.is_match(rest));
            let list_goes_on = word == "and" || rest.starts_with(", ") || rest.starts_with(" and ");
            expects_name = matches!(word, "release" | "dependsOn" | "from" | "what" | "while")
                || (expects_name && list_goes_on);
            (if is_hidden { PLACEHOLDER } else { word }).to_owned()
        };
        WORD.replace_all(text, replace).into_owned()
    }

    fn has(&self, repository: &RepositoryName, name: &str) -> bool {
        self.0.contains(name) || self.0.contains(&format!("{repository}/{name}"))
    }

    fn walk(&self, repository: &RepositoryName, field: &str, json: &mut Value) {
        match json {
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(key, value)| self.walk(repository, key, value))
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.walk(repository, field, item)),
            Value::String(name) if field == "from" && self.has(repository, name) => {
                *name = PLACEHOLDER.into()
            }
            Value::String(text) if PROSE.contains(&field) => *text = self.remove_from_text(repository, text),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::plan::{Gate, HoldReason, StaleWait};

    fn hidden() -> (Hidden, RepositoryName) {
        let ids =
            |names: &str| names.split(' ').map(|name| name.parse().unwrap()).collect::<BTreeSet<ReleaseId>>();
        let all = ids("deploy/shop@eu deploy/shop@us deploy/pay deploy/ledger@eu other/vault");
        (Hidden::new(all.iter(), &ids("deploy/shop@eu")), "deploy".parse().unwrap())
    }

    #[test]
    fn the_messages_that_name_another_release_lose_that_name() {
        let (hidden, repository) = hidden();
        let names = || vec!["pay".parse().unwrap(), "ledger@eu".parse().unwrap()];
        for message in [
            Gate::Dependency { on: "release pay".into(), why: "see `moorline status deploy/pay`".into() }
                .to_string(),
            Gate::InUse(vec!["release other/vault".into(), "release ledger".into()]).to_string(),
            HoldReason::AwaitsReleases { releases: names(), then: None }.to_string(),
            StaleWait::Successor("pay".parse().unwrap()).to_string(),
            StaleWait::Unknown("pay".into()).to_string(),
            "move ConfigMap/a (from pay)".to_owned(),
            "the rollout has stopped at shop@us".to_owned(),
        ] {
            let shown = hidden.remove_from_text(&repository, &message);
            assert!(["pay", "ledger", "vault", "@us"].iter().all(|name| !shown.contains(name)), "{shown}");
        }
    }

    #[test]
    fn the_object_that_declares_a_hidden_release_is_hidden_too() {
        let (hidden, repository) = hidden();
        let hidden = hidden.with_objects(["Kustomization/team-b/pay.eu".to_owned()].into());
        let shown =
            hidden.remove_from_text(&repository, "waiting for Kustomization/team-b/pay.eu: not Ready.");
        assert_eq!(shown, "waiting for (hidden): not Ready.");
    }

    #[test]
    fn the_user_s_own_names_stay() {
        let (hidden, repository) = hidden();
        let own =
            "Deployment/shop/pay: container pay is not ready; see release shop, shop@eu and deploy/shop";
        assert_eq!(hidden.remove_from_text(&repository, own), own);
        let mut report = json!({"steps": [{"name": "pay", "from": "pay"}], "waits": ["for release pay"]});
        hidden.remove_from_report(&repository, &mut report);
        assert_eq!(
            report,
            json!({"steps": [{"name": "pay", "from": "(hidden)"}], "waits": ["for release (hidden)"]})
        );
    }
}
