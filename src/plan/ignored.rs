//! What a release's `drift.ignore` says of one object.

use serde_json::Value;

use super::{
    field_set,
    managers::{deploy_tool, manager_of},
};
use crate::{
    manifest::{FluxApply, FluxMarkers, Live, ObjectId},
    release::{IgnoreRule, KeptFields, Translated},
};

/// Pointers to all of it that git has, short of its identity and its metadata.
fn whole_object(body: &Value) -> Vec<String> {
    let fields = body.as_object().into_iter().flat_map(|fields| fields.keys());
    fields
        .filter(|field| !["apiVersion", "kind", "metadata"].contains(&field.as_str()))
        .map(|it| format!("/{it}"))
        .collect()
}

pub struct Ignored {
    managers: Vec<String>,
    /// What these managers have added stays, but git's fields prevail over theirs.
    additions_of: Vec<String>,
    paths: Vec<String>,
}

impl Ignored {
    pub fn of(rules: &[IgnoreRule], id: &ObjectId) -> Self {
        let matching = || rules.iter().filter(|rule| rule.matches(id));
        Self {
            additions_of: Vec::new(),
            managers: matching().flat_map(|rule| rule.managers.clone()).collect(),
            paths: matching().flat_map(|rule| rule.paths.clone()).collect(),
        }
    }

    /// Adds what the old tool would leave as it is. `is_changed` if git has changed the object since it was applied.
    pub fn with_rules_of(
        mut self,
        translated: &Translated,
        id: &ObjectId,
        body: &Value,
        live: &Live,
        is_changed: bool,
    ) -> Self {
        let applies =
            |rule: &&KeptFields| !(rule.only_against_drift && is_changed) && rule.target.matches(id, body);
        for rule in translated.kept_fields.iter().filter(applies) {
            self.managers.extend_from_slice(&rule.managers);
            // A pointer goes by position, so a field counts wherever either side has it.
            let picked = rule.jq_paths.iter().flat_map(|path| [body, &live.0].map(|it| path.pointers(it)));
            self.paths.extend(picked.flatten().filter(|pointer| !pointer.is_empty()));
            self.paths.extend(rule.paths.iter().flat_map(|path| match path.is_empty() {
                true => whole_object(body),
                false => vec![path.clone()],
            }));
        }
        let merges =
            translated.has_no_hooks && FluxMarkers::read(&body["metadata"]).apply == FluxApply::Merge;
        if merges || translated.is_argo_cds() {
            let managers = live.managed_fields().iter().map(manager_of);
            self.additions_of.extend(managers.filter(|name| deploy_tool(name).is_none()).map(str::to_owned));
        }
        self
    }

    /// The managers whose fields are no leftovers.
    pub fn keeping_additions(&self) -> Vec<String> {
        self.managers.iter().chain(&self.additions_of).cloned().collect()
    }

    /// The fields to [`carry`](super::carry). Of the managers' fields, an apply threatens only those in `body`.
    pub fn pointers(&self, body: &Value, live: &Live) -> Vec<String> {
        if self.managers.is_empty() {
            return self.paths.clone();
        }
        let entries = live.managed_fields().iter();
        let theirs = entries.filter(|entry| self.managers.iter().any(|name| name == manager_of(entry)));
        let all = field_set::union(live.managed_fields());
        // Whoever writes `resources: {}` owns that field, but nothing that is later put into it.
        let is_whole = |path: &&Vec<String>| {
            let is_empty_map = field_set::value_in(&live.0, path)
                .and_then(Value::as_object)
                .is_some_and(|fields| fields.is_empty());
            !is_empty_map && field_set::get(&all, path).is_some_and(field_set::is_leaf)
        };
        let owned = field_set::leaves(&field_set::union(theirs));
        let owned = owned.iter().filter(is_whole).filter_map(|path| field_set::pointer_in(body, path));
        self.paths.iter().cloned().chain(owned).collect()
    }
}
