//! Stands in for a node: binds Pods, writes the status a kubelet would, serves logs, and binds volume claims.
//!
//! The real controllers carry that status up to Deployments and Jobs. No Pod gets an IP address, so no Service
//! has endpoints and the API server never dials beyond loopback.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::api::{Api, condition, name_of};
use super::http::{Request, Response, Scheme, Server, response, send};
use super::process::last_lines;

/// An image's name decides its Pod's fate, whatever its registry and tag.
pub mod image {
    /// Like any other name: runs and is ready, or succeeds if the Pod runs to completion.
    pub const GOOD: &str = "registry.invalid/app:1";
    pub const GOOD_V2: &str = "registry.invalid/app:2";
    /// Stays in `ImagePullBackOff`.
    pub const MISSING: &str = "registry.invalid/missing:1";
    /// Stays in `CrashLoopBackOff`.
    pub const CRASH_LOOP: &str = "registry.invalid/crash-loop:1";
    /// Exits with 1: the Pod fails if it is never restarted, and otherwise crash-loops.
    pub const EXIT_1: &str = "registry.invalid/exit-1:1";
    /// Runs, but neither finishes nor turns ready until its gate is opened. Each tag has its own gate.
    pub const GATED: &str = "registry.invalid/gated:1";
}

/// A claim of a storage class with this in its name stays Pending. Every other is Bound at once.
pub const UNAVAILABLE_STORAGE: &str = "unavailable";

const NODE: &str = "stand-in";

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Ready,
    Succeeded,
    Unready,
    PullFailure,
    CrashLoop,
    Failed,
}

pub struct Kubelet {
    node: Arc<Node>,
    _logs: Server,
}

struct Node {
    api: Api,
    /// Namespace and image.
    open_gates: Mutex<HashSet<(String, String)>>,
}

impl Kubelet {
    pub(super) fn start(api: Api) -> Kubelet {
        let node = Arc::new(Node { api: api.clone(), open_gates: Mutex::default() });
        let reader = api.clone();
        let logs = Server::start(Scheme::Https, move |request| serve_log(reader.clone(), request));
        let registration = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": NODE, "labels": {"kubernetes.io/os": "linux", "kubernetes.io/hostname": NODE}},
            "status": {
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": logs.port}},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        api.create("kubelet", "", &registration);
        follow(Arc::downgrade(&node), "/api/v1/pods", Node::tend_pod);
        follow(Arc::downgrade(&node), "/api/v1/persistentvolumeclaims", Node::tend_claim);
        Kubelet { node, _logs: logs }
    }

    /// Lets present and future Pods of a gated image in that namespace go on.
    pub fn open_gate(&self, namespace: &str, image: &str) {
        self.node.open_gates.lock().insert((namespace.to_owned(), image.to_owned()));
        for pod in self.node.api.list("Pod", namespace, "") {
            self.node.tend_pod(&pod).unwrap();
        }
    }
}

/// Tends every object of a kind, across restarts of the API server, until the node is dropped.
fn follow(node: Weak<Node>, path: &'static str, tend: fn(&Node, &Value) -> reqwest::Result<()>) {
    std::thread::spawn(move || {
        while let Some(api) = node.upgrade().map(|node| node.api.clone()) {
            // A write that is lost or conflicts is made again for the next event, or the next watch.
            let _ = api.watch(path, |change, object| {
                if let ("ADDED" | "MODIFIED", Some(node)) = (change, node.upgrade()) {
                    let _ = tend(&node, object);
                }
            });
            std::thread::sleep(Duration::from_millis(200));
        }
    });
}

impl Node {
    fn tend_pod(&self, pod: &Value) -> reqwest::Result<()> {
        let path = path_of("pods", pod);
        let uid = &pod["metadata"]["uid"];
        if !pod["metadata"]["deletionTimestamp"].is_null() {
            if pod["metadata"]["deletionGracePeriodSeconds"] != 0 {
                let now = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                send(self.api.request(Method::DELETE, &path).json(&now))?;
            }
        } else if pod["spec"]["nodeName"].is_null() {
            let binding = json!({"metadata": {"name": name_of(pod), "uid": uid}, "target": {"name": NODE}});
            send(self.api.request(Method::POST, &format!("{path}/binding")).json(&binding))?;
        } else if !matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) {
            let status = self.pod_status(pod);
            if outline(&status) != outline(&pod["status"]) {
                self.write_status(&path, uid, status)?;
            }
        }
        Ok(())
    }

    fn tend_claim(&self, claim: &Value) -> reqwest::Result<()> {
        let spec = &claim["spec"];
        let class = spec["storageClassName"].as_str().unwrap_or_default();
        if claim["status"]["phase"] == "Bound" || class.contains(UNAVAILABLE_STORAGE) {
            return Ok(());
        }
        let capacity = &spec["resources"]["requests"];
        let status = json!({"phase": "Bound", "accessModes": spec["accessModes"], "capacity": capacity});
        self.write_status(&path_of("persistentvolumeclaims", claim), &claim["metadata"]["uid"], status)
    }

    fn write_status(&self, path: &str, uid: &Value, status: Value) -> reqwest::Result<()> {
        let patch = json!({"metadata": {"uid": uid}, "status": status});
        self.api
            .try_patch(&format!("{path}/status?fieldManager=kubelet"), "merge-patch+json", &patch)
            .map(drop)
    }

    fn fate(&self, pod: &Value, image: &str) -> Fate {
        let restart = &pod["spec"]["restartPolicy"];
        let gate = (pod["metadata"]["namespace"].as_str().unwrap().to_owned(), image.to_owned());
        match image.rsplit('/').next().and_then(|name| name.split([':', '@']).next()) {
            Some("missing") => Fate::PullFailure,
            Some("exit-1") if restart == "Never" => Fate::Failed,
            Some("exit-1" | "crash-loop") => Fate::CrashLoop,
            Some("gated") if !self.open_gates.lock().contains(&gate) => Fate::Unready,
            _ if restart == "Always" => Fate::Ready,
            _ => Fate::Succeeded,
        }
    }

    fn pod_status(&self, pod: &Value) -> Value {
        let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        let (fates, containers): (Vec<_>, Vec<_>) = items(&pod["spec"]["containers"])
            .map(|container| {
                let fate = self.fate(pod, container["image"].as_str().unwrap_or_default());
                (fate, container_status(container, fate, &now))
            })
            .unzip();
        let ended = fates.iter().all(|fate| matches!(fate, Fate::Succeeded | Fate::Failed));
        let phase = match ended {
            true if fates.contains(&Fate::Failed) => "Failed",
            true => "Succeeded",
            false if fates.contains(&Fate::PullFailure) => "Pending",
            false => "Running",
        };
        let ready = if fates.iter().all(|fate| *fate == Fate::Ready) { "True" } else { "False" };
        let conditions =
            [("PodScheduled", "True"), ("Initialized", "True"), ("ContainersReady", ready), ("Ready", ready)]
                .map(|(kind, status)| json!({"type": kind, "status": status, "lastTransitionTime": now}));
        json!({"phase": phase, "startTime": now, "conditions": conditions, "containerStatuses": containers})
    }
}

fn container_status(container: &Value, fate: Fate, now: &str) -> Value {
    let exit = |code: u8, reason: &str| json!({"terminated": {"exitCode": code, "reason": reason, "startedAt": now, "finishedAt": now}});
    let waiting = |reason: &str, message: &str| json!({"waiting": {"reason": reason, "message": message}});
    let state = match fate {
        Fate::Ready | Fate::Unready => json!({"running": {"startedAt": now}}),
        Fate::Succeeded => exit(0, "Completed"),
        Fate::Failed => exit(1, "Error"),
        Fate::PullFailure => {
            waiting("ImagePullBackOff", &format!("Back-off pulling image {}", container["image"]))
        }
        Fate::CrashLoop => waiting("CrashLoopBackOff", "back-off 5m0s restarting failed container"),
    };
    let crashing = fate == Fate::CrashLoop;
    json!({
        "name": container["name"],
        "image": container["image"],
        "imageID": "",
        "ready": fate == Fate::Ready,
        "started": matches!(fate, Fate::Ready | Fate::Unready),
        // More than a Job's default backoffLimit.
        "restartCount": if crashing { 7 } else { 0 },
        "state": state,
        "lastState": if crashing { exit(1, "Error") } else { json!({}) },
    })
}

/// A Pod's status without its times, to tell whether it needs writing.
fn outline(status: &Value) -> Value {
    let containers: Vec<_> =
        items(&status["containerStatuses"]).map(|status| [&status["image"], &status["ready"]]).collect();
    json!([status["phase"], condition(&json!({"status": status}), "Ready")["status"], containers])
}

/// A container's log is the value of its `LOG` variable, or else a line that names it.
async fn serve_log(api: Api, request: Request) -> io::Result<Response> {
    let segments: Vec<_> = request.uri().path().split('/').collect();
    let ["", "containerLogs", namespace, pod, name] = segments[..] else {
        return Ok(response(404, "only logs are served"));
    };
    let found = api.request(Method::GET, &format!("/api/v1/namespaces/{namespace}/pods/{pod}")).send().await;
    let pod: Value = found.map_err(io::Error::other)?.json().await.map_err(io::Error::other)?;
    let log = items(&pod["spec"]["containers"])
        .filter(|container| container["name"] == name)
        .flat_map(|container| items(&container["env"]))
        .find(|variable| variable["name"] == "LOG")
        .and_then(|variable| variable["value"].as_str())
        .map_or_else(|| format!("{name} started\n"), |log| format!("{}\n", log.trim_end()));
    let tail = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes())
        .find_map(|(key, value)| value.parse().ok().filter(|_| key == "tailLines"));
    Ok(response(200, last_lines(&log, tail.unwrap_or(usize::MAX))))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn path_of(plural: &str, object: &Value) -> String {
    let namespace = object["metadata"]["namespace"].as_str().unwrap();
    format!("/api/v1/namespaces/{namespace}/{plural}/{}", name_of(object))
}
