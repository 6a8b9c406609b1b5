//! Watching a list of Secrets that a tree was resolved with, such as Argo CD's clusters.

use std::{collections::BTreeSet, ops::ControlFlow};

use serde_json::Value;

use crate::{
    cluster::{Change, Client, Query, kinds},
    compat::ListQuery,
    manifest::Live,
};

#[derive(Clone)]
pub struct ListedSecrets {
    query: Query,
    versions: BTreeSet<String>,
}

fn version(secret: &Value) -> String {
    secret["metadata"]["resourceVersion"].to_string()
}

impl ListedSecrets {
    pub(super) fn new<'a>(query: &ListQuery, secrets: impl Iterator<Item = &'a Value>) -> Self {
        let all = Query::new(&kinds::secrets(), query.namespace.as_deref());
        Self {
            query: all.labelled(&query.selector).metadata_only(),
            versions: secrets.map(version).collect(),
        }
    }

    /// Ends once the list is no longer as it was found.
    pub async fn change(self, client: Client) {
        let ends = |change: Change<String>| match change {
            Change::Listed(versions, _) if BTreeSet::from_iter(versions.clone()) == self.versions => {
                ControlFlow::Continue(())
            }
            Change::Failed(_) => ControlFlow::Continue(()),
            _ => ControlFlow::Break(()),
        };
        client.follow(&self.query, None, |secret: Live| version(&secret.0), ends).await;
    }
}
