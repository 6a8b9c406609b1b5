//! Removes a test's most numerous objects from a shared plane.
//!
//! moorline lists a kind across all namespaces, and the API server decodes every object to match its labels. So
//! what one test leaves behind slows down each run of all later ones.

use std::sync::Arc;

use http::Method;

use super::{Plane, web};

const COLLECTIONS: [(&str, &str); 5] = [
    ("api/v1", "configmaps"),
    ("api/v1", "secrets"),
    ("api/v1", "services"),
    ("apis/apps/v1", "deployments"),
    ("apis/batch/v1", "jobs"),
];

pub struct Cleanup {
    pub plane: Arc<Plane>,
    pub namespace: String,
    pub state_namespace: String,
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        // A private plane ends with its test.
        if Arc::strong_count(&self.plane) == 1 {
            return;
        }
        let own = COLLECTIONS.map(|(root, plural)| {
            let options = "labelSelector=moorline.dev/instance&propagationPolicy=Background";
            format!("/{root}/namespaces/{}/{plural}?{options}", self.namespace)
        });
        let state = format!("/api/v1/namespaces/{}/secrets", self.state_namespace);
        for path in own.into_iter().chain([state]) {
            let _ = web::send(self.plane.api.request(Method::DELETE, &path));
        }
    }
}
