//! Asking the API server whose token this is, and what a user may do.

use std::collections::BTreeMap;

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Client, Error, Resource, client::Request};
use crate::config::Username;

/// A user as the cluster's authorizers see one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub username: Username,
    #[serde(default)]
    pub uid: String,
    #[serde(default)]
    pub groups: Vec<String>,
    #[serde(default)]
    pub extra: BTreeMap<String, Vec<String>>,
}

/// What a SubjectAccessReview asks about.
pub struct AccessQuery<'a> {
    pub verb: &'a str,
    pub resource: &'a Resource,
    pub namespace: &'a str,
    /// `None` asks about every object in the namespace.
    pub name: Option<&'a str>,
}

impl Client {
    /// `None` if the cluster does not accept the token.
    pub async fn review_token(&self, token: &str) -> Result<Option<User>, Error> {
        let reviews = Resource::cluster_scoped("authentication.k8s.io/v1", "TokenReview", "tokenreviews");
        let status = self.review(&reviews, json!({"token": token})).await?;
        Ok((status["authenticated"] == true).then(|| User::deserialize(&status["user"])).transpose()?)
    }

    pub async fn review_access(&self, user: &User, query: &AccessQuery<'_>) -> Result<bool, Error> {
        let reviews = Resource::cluster_scoped(
            "authorization.k8s.io/v1",
            "SubjectAccessReview",
            "subjectaccessreviews",
        );
        let spec = json!({
            "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra,
            "resourceAttributes": {
                "verb": query.verb, "group": query.resource.kind.group, "resource": query.resource.plural,
                "namespace": query.namespace, "name": query.name,
            },
        });
        Ok(self.review(&reviews, spec).await?["allowed"] == true)
    }

    /// Returns the review's status. It stores nothing, so it needs no Lease.
    async fn review(&self, reviews: &Resource, spec: Value) -> Result<Value, Error> {
        let review = json!({"apiVersion": reviews.api_version, "kind": reviews.kind.kind, "spec": spec});
        let body = Some(("application/json", review.to_string().into()));
        let request = Request { method: Method::POST, body, ..Request::get(reviews.collection_path(None)) };
        let response = self.unfenced().send(&request).await?;
        Ok(serde_json::from_slice::<Value>(&response.body)?["status"].take())
    }
}
