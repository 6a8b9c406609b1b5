//! What a release's `drift.ignore` says of one object.

use serde_json::Value;

use super::{field_set, managers::manager_of};
use crate::{
    manifest::{Live, ObjectId},
    release::IgnoreRule,
};

pub struct Ignored {
    pub managers: Vec<String>,
    paths: Vec<String>,
}

impl Ignored {
    pub fn of(rules: &[IgnoreRule], id: &ObjectId) -> Self {
        let matching = || rules.iter().filter(|rule| rule.matches(id));
        Self {
            managers: matching().flat_map(|rule| rule.managers.clone()).collect(),
            paths: matching().flat_map(|rule| rule.paths.clone()).collect(),
        }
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
