//! A small synchronous client for the API server, on untyped JSON.
//!
//! A `kind` is a built-in one such as `"ConfigMap"`, one of moorline's, or `"group/version/Kind"`. The
//! namespace is ignored for cluster-scoped kinds; an empty one lists across all.

use std::collections::HashMap;
use std::sync::Arc;

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::http::{CLIENT, RUNTIME, Reply, send};
use super::wait::{eventually, eventually_some};

/// Where a bare kind is looked for.
const KNOWN_VERSIONS: [&str; 15] = [
    "v1",
    "apps/v1",
    "batch/v1",
    "rbac.authorization.k8s.io/v1",
    "apiextensions.k8s.io/v1",
    "coordination.k8s.io/v1",
    "autoscaling/v2",
    "networking.k8s.io/v1",
    "policy/v1",
    "storage.k8s.io/v1",
    "scheduling.k8s.io/v1",
    "discovery.k8s.io/v1",
    "admissionregistration.k8s.io/v1",
    "apiregistration.k8s.io/v1",
    "moorline.dev/v1",
];

#[derive(Clone)]
struct Resource {
    root: String,
    plural: String,
    namespaced: bool,
}

#[derive(Clone)]
pub struct Api {
    url: String,
    token: String,
    resources: Arc<Mutex<HashMap<String, Resource>>>,
}

impl Api {
    pub fn new(url: &str, token: &str) -> Api {
        Api { url: url.to_owned(), token: token.to_owned(), resources: Arc::default() }
    }

    /// The start of any request, for what the methods below do not cover.
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        CLIENT.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> Reply {
        send(self.request(Method::GET, path)).unwrap()
    }

    pub fn try_patch(&self, path: &str, flavour: &str, body: &Value) -> reqwest::Result<Reply> {
        let request =
            self.request(Method::PATCH, path).header("content-type", format!("application/{flavour}"));
        send(request.body(body.to_string()))
    }

    /// `None` also when the kind is not served.
    #[track_caller]
    pub fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        let reply = self.read(&format!("{}/{name}", self.collection(kind, namespace)?));
        (reply.status != 404).then_some(reply).map(Reply::success).as_ref().map(Reply::json)
    }

    #[track_caller]
    pub fn list(&self, kind: &str, namespace: &str, label_selector: &str) -> Vec<Value> {
        let selector: String = url::form_urlencoded::byte_serialize(label_selector.as_bytes()).collect();
        let reply = self.read(&format!("{}?labelSelector={selector}", self.served(kind, namespace)));
        serde_json::from_value(reply.success().json()["items"].take()).unwrap()
    }

    /// A forced server-side apply. `namespace` serves if the object names none.
    #[track_caller]
    pub fn apply(&self, manager: &str, namespace: &str, object: &Value) -> Value {
        let applied = self.try_apply(manager, namespace, object).success().json();
        if object["kind"] == "CustomResourceDefinition" {
            eventually("the CRD to be established", || {
                let live = self.get("CustomResourceDefinition", "", name_of(object));
                live.is_some_and(|live| condition(&live, "Established")["status"] == "True")
            });
        }
        applied
    }

    #[track_caller]
    pub fn try_apply(&self, manager: &str, namespace: &str, object: &Value) -> Reply {
        let collection = self.collection_of(object, namespace);
        let path = format!("{collection}/{}?fieldManager={manager}&force=true", name_of(object));
        self.try_patch(&path, "apply-patch+yaml", object).unwrap()
    }

    /// A plain create, as Helm 3 and most controllers make.
    #[track_caller]
    pub fn create(&self, manager: &str, namespace: &str, object: &Value) -> Value {
        let path = format!("{}?fieldManager={manager}", self.collection_of(object, namespace));
        send(self.request(Method::POST, &path).json(object)).unwrap().success().json()
    }

    /// A JSON patch if `patch` is an array, and otherwise a merge patch. `name` may end in a subresource,
    /// as in `"web/status"`.
    #[track_caller]
    pub fn patch(&self, manager: &str, kind: &str, namespace: &str, name: &str, patch: &Value) -> Value {
        let path = format!("{}/{name}?fieldManager={manager}", self.served(kind, namespace));
        let flavour = if patch.is_array() { "json-patch+json" } else { "merge-patch+json" };
        self.try_patch(&path, flavour, patch).unwrap().success().json()
    }

    /// Asks for the deletion, with background propagation, and does not wait for it.
    #[track_caller]
    pub fn delete(&self, kind: &str, namespace: &str, name: &str) {
        let path = format!("{}/{name}", self.served(kind, namespace));
        let options = json!({"propagationPolicy": "Background"});
        send(self.request(Method::DELETE, &path).json(&options)).unwrap().success();
    }

    /// Reports each event until the server ends the watch. What exists already arrives first, as `ADDED`.
    pub fn watch(&self, path: &str, mut report: impl FnMut(&str, &Value)) -> reqwest::Result<()> {
        // Without a version, the server waits for progress reports that this etcd does not send.
        let request = self.request(Method::GET, &format!("{path}?watch=true&resourceVersion=0"));
        let mut response = RUNTIME.block_on(async { request.send().await })?.error_for_status()?;
        let mut pending = Vec::new();
        while let Some(chunk) = RUNTIME.block_on(response.chunk())? {
            pending.extend_from_slice(&chunk);
            while let Some(end) = pending.iter().position(|byte| *byte == b'\n') {
                let event: Value = serde_json::from_slice(pending.drain(..=end).as_slice()).unwrap();
                report(event["type"].as_str().unwrap(), &event["object"]);
            }
        }
        Ok(())
    }

    #[track_caller]
    fn collection_of(&self, object: &Value, namespace: &str) -> String {
        let kind = format!("{}/{}", object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
        self.served(&kind, object["metadata"]["namespace"].as_str().unwrap_or(namespace))
    }

    #[track_caller]
    fn served(&self, kind: &str, namespace: &str) -> String {
        eventually_some(&format!("{kind} to be served"), || self.collection(kind, namespace))
    }

    fn collection(&self, kind: &str, namespace: &str) -> Option<String> {
        let known = self.resources.lock().get(kind).cloned();
        let resource = known.or_else(|| match kind.rsplit_once('/') {
            Some((version, kind)) => self.discover(version, kind),
            None => {
                let found = KNOWN_VERSIONS.iter().find_map(|version| self.discover(version, kind));
                // Otherwise a misspelt kind would pass for an absent object.
                let ours = ["Release", "Repository"].contains(&kind);
                assert!(found.is_some() || ours, "{kind} is not built in: write group/version/{kind}");
                found
            }
        })?;
        self.resources.lock().insert(kind.to_owned(), resource.clone());
        let Resource { root, plural, namespaced } = resource;
        Some(if namespaced && !namespace.is_empty() {
            format!("{root}/namespaces/{namespace}/{plural}")
        } else {
            format!("{root}/{plural}")
        })
    }

    fn discover(&self, version: &str, kind: &str) -> Option<Resource> {
        let root = if version == "v1" { "/api/v1".to_owned() } else { format!("/apis/{version}") };
        let listing = Some(self.read(&root)).filter(Reply::is_success)?.json();
        listing["resources"].as_array()?.iter().find_map(|resource| {
            let plural = resource["name"].as_str()?;
            (resource["kind"] == kind && !plural.contains('/')).then(|| Resource {
                root: root.clone(),
                plural: plural.to_owned(),
                namespaced: resource["namespaced"] == true,
            })
        })
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("an object with a name")
}

/// The status condition of that type, or null.
pub fn condition(object: &Value, kind: &str) -> Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}
