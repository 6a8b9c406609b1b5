//! A Kubernetes control plane on loopback: etcd, the API server and, unless it is light, the controllers.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;

use super::api::Api;
use super::audit::Audit;
use super::http::{CLIENT, get, send};
use super::kubelet::Kubelet;
use super::manifests::yaml;
use super::pki::{PKI, new_key};
use super::process::{Process, Signal, free_port, scratch, write_file};
use super::tools;

/// How many users of each sort a plane can hand out. The token file is read only at start.
const USERS: usize = 4096;

/// The servers' heaps are small, and at Go's default they spend much of their time collecting garbage.
const LESS_COLLECTING: [(&str, &str); 2] = [("GOGC", "400"), ("GOMEMLIMIT", "2GiB")];

#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub token: String,
}

pub struct Plane {
    pub url: String,
    /// Has every right, and stays out of the audit log.
    pub api: Api,
    pub audit: Audit,
    // Fields drop in order: each part stops before what it stands on.
    kubelet: Option<Kubelet>,
    controllers: Option<Process>,
    api_server: Mutex<Option<Process>>,
    _etcd: Process,
    etcd_url: String,
    port: u16,
    has_controllers: bool,
    secret: String,
    users_taken: AtomicUsize,
    folder: TempDir,
}

impl Plane {
    /// The plane that most tests share.
    pub fn shared() -> Arc<Plane> {
        static SHARED: LazyLock<Arc<Plane>> = LazyLock::new(Plane::start);
        SHARED.clone()
    }

    /// A shared light plane, to stand for another cluster.
    pub fn second() -> Arc<Plane> {
        static SECOND: LazyLock<Arc<Plane>> = LazyLock::new(Plane::start_light);
        SECOND.clone()
    }

    /// A fresh plane with controllers and the kubelet's stand-in.
    pub fn start() -> Arc<Plane> {
        let mut plane = Plane::boot(true);
        plane.kubelet = Some(Kubelet::start(plane.api.clone()));
        plane.controllers = Some(plane.start_controllers());
        Arc::new(plane)
    }

    /// A fresh plane with no controllers: no Pod is made, nothing is collected, and no Namespace ever goes.
    pub fn start_light() -> Arc<Plane> {
        Arc::new(Plane::boot(false))
    }

    /// A user with every right, whose requests are nobody else's in the audit log.
    pub fn new_admin(&self) -> User {
        self.new_user_of_sort("admin")
    }

    /// A user with no rights until a binding gives some.
    pub fn new_user(&self) -> User {
        self.new_user_of_sort("user")
    }

    /// An existing ServiceAccount, with a fresh token.
    pub fn service_account(&self, namespace: &str, name: &str) -> User {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let request = self.api.request(Method::POST, &path).json(&json!({"spec": {}}));
        let issued = send(request).unwrap().success().json();
        User {
            name: format!("system:serviceaccount:{namespace}:{name}"),
            token: issued["status"]["token"].as_str().unwrap().to_owned(),
        }
    }

    pub fn kubeconfig(&self, user: &User) -> PathBuf {
        write_kubeconfig(self.folder.path(), &self.url, user)
    }

    pub fn kubelet(&self) -> &Kubelet {
        self.kubelet.as_ref().expect("a light plane has no kubelet")
    }

    /// Kills the API server. Use it only on a plane of your own.
    pub fn stop_api_server(&self) {
        self.api_server.lock().take();
        self.audit.abandon_open_requests();
    }

    /// SIGSTOP: its connections stay open, and nothing answers. Use it only on a plane of your own.
    pub fn freeze_api_server(&self) {
        self.api_server.lock().as_mut().unwrap().signal(Signal::STOP);
    }

    pub fn thaw_api_server(&self) {
        self.api_server.lock().as_mut().unwrap().signal(Signal::CONT);
    }

    pub fn restart_api_server(&self) {
        self.stop_api_server();
        self.start_api_server();
    }

    /// Discards etcd's history, so that old resource versions expire.
    pub fn compact(&self) {
        let call = |method: &str, body| {
            send(CLIENT.post(format!("{}/v3/kv/{method}", self.etcd_url)).json(&body))
                .unwrap()
                .success()
                .json()
        };
        let newest = call("range", json!({"key": BASE64_STANDARD.encode("/")}));
        call("compaction", json!({"revision": newest["header"]["revision"], "physical": true}));
    }

    /// Starts the API server on its old port, and waits until it is ready.
    pub fn start_api_server(&self) {
        let file = |flag: &str, name: &str| format!("--{flag}={}", self.folder.path().join(name).display());
        // With no controllers there are no default accounts for Pods to use.
        let no_accounts = if self.has_controllers { "" } else { ",ServiceAccount" };
        let mut server = Process::spawn(tools::API_SERVER.command().envs(LESS_COLLECTING).args([
            &format!("--etcd-servers={}", self.etcd_url),
            &format!("--secure-port={}", self.port),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            // Webhooks and APIServices then resolve to endpoints, of which there are none, and not to cluster IPs.
            "--enable-aggregator-routing",
            "--kubelet-preferred-address-types=InternalIP",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--allow-privileged",
            "--authorization-mode=RBAC",
            "--profiling=false",
            // These list every kind once a minute, for metrics that nobody reads.
            "--etcd-count-metric-poll-period=0",
            &format!("--disable-admission-plugins=TaintNodesByCondition{no_accounts}"),
            &format!("--tls-cert-file={}", PKI.cert_file.display()),
            &format!("--tls-private-key-file={}", PKI.key_file.display()),
            &format!("--service-account-issuer={}", self.url),
            &file("service-account-key-file", "accounts.pub"),
            &file("service-account-signing-key-file", "accounts.key"),
            &file("token-auth-file", "tokens.csv"),
            &file("cert-dir", "certs"),
            &file("audit-policy-file", "audit-policy.yaml"),
            &file("audit-log-path", "audit.log"),
            "--audit-log-maxsize=100000",
        ]));
        let answers = |path| send(self.api.request(Method::GET, path)).is_ok_and(|reply| reply.is_success());
        server.wait_until_serving("kube-apiserver", || {
            answers("/readyz") && answers("/api/v1/namespaces/default")
        });
        *self.api_server.lock() = Some(server);
    }

    fn boot(has_controllers: bool) -> Plane {
        let folder = scratch("plane");
        let secret = new_secret();
        write_server_files(folder.path(), &secret);
        let (etcd, etcd_url) = start_etcd(folder.path());
        let port = free_port();
        let url = format!("https://127.0.0.1:{port}");
        let plane = Plane {
            api: Api::new(&url, &user("rig", &secret).token),
            audit: Audit::new(write_file(folder.path().join("audit.log"), "")),
            url,
            kubelet: None,
            controllers: None,
            api_server: Mutex::new(None),
            _etcd: etcd,
            etcd_url,
            port,
            has_controllers,
            secret,
            users_taken: AtomicUsize::new(0),
            folder,
        };
        plane.start_api_server();
        plane
    }

    fn start_controllers(&self) -> Process {
        let kubeconfig = self.kubeconfig(&user("rig", &self.secret));
        let mut controllers =
            Process::spawn(tools::CONTROLLER_MANAGER.command().envs(LESS_COLLECTING).args([
                &format!("--kubeconfig={}", kubeconfig.display()),
                &format!("--root-ca-file={}", PKI.ca_file.display()),
                &format!("--service-account-private-key-file={}/accounts.key", self.folder.path().display()),
                &format!("--flex-volume-plugin-dir={}/volumes", self.folder.path().display()),
                "--secure-port=0",
                "--leader-elect=false",
                "--kube-api-qps=500",
                "--kube-api-burst=1000",
                // The stand-in sends no heartbeats, and binds claims itself.
                "--controllers=*,-node-lifecycle-controller,-persistentvolume-binder-controller",
            ]));
        controllers.wait_until_serving("kube-controller-manager", || {
            self.api.get("ServiceAccount", "default", "default").is_some()
        });
        controllers
    }

    fn new_user_of_sort(&self, sort: &str) -> User {
        let number = self.users_taken.fetch_add(1, Ordering::Relaxed);
        assert!(number < USERS, "this plane has handed out all its {USERS} users");
        user(&format!("{sort}-{number}"), &self.secret)
    }
}

/// Writes a new kubeconfig into `folder` for a server that presents the run's certificate.
pub fn write_kubeconfig(folder: &Path, server: &str, user: &User) -> PathBuf {
    let authority = BASE64_STANDARD.encode(&PKI.ca_pem);
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "rig", "cluster": {"server": server, "certificate-authority-data": authority}}],
        "users": [{"name": "rig", "user": {"token": user.token}}],
        "contexts": [{"name": "rig", "context": {"cluster": "rig", "user": "rig"}}],
        "current-context": "rig",
    });
    let file = tempfile::Builder::new().prefix("kubeconfig-").tempfile_in(folder).unwrap();
    write_file(file.into_temp_path().keep().unwrap(), yaml(&[config]))
}

fn new_secret() -> String {
    let mut bytes = [0; 16];
    PKI.client.crypto_provider().secure_random.fill(&mut bytes).unwrap();
    hex::encode(bytes)
}

fn user(name: &str, secret: &str) -> User {
    User { name: name.to_owned(), token: format!("{name}.{secret}") }
}

fn write_server_files(folder: &Path, secret: &str) {
    let mut tokens = String::new();
    let mut admit = |name: &str, group: &str| {
        writeln!(tokens, "{},{name},{name},{group}", user(name, secret).token).unwrap();
    };
    admit("rig", "system:masters");
    for number in 0..USERS {
        admit(&format!("admin-{number}"), "system:masters");
        admit(&format!("user-{number}"), "users");
    }
    write_file(folder.join("tokens.csv"), tokens);

    let key = new_key();
    write_file(folder.join("accounts.key"), key.serialize_pem());
    write_file(folder.join("accounts.pub"), key.public_key_pem());

    let policy = json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "rules": [{"level": "None", "users": ["rig", "system:apiserver"]}, {"level": "Metadata"}],
    });
    write_file(folder.join("audit-policy.yaml"), yaml(&[policy]));
}

fn start_etcd(folder: &Path) -> (Process, String) {
    let [clients, peers] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
    let mut etcd = Process::spawn(tools::ETCD.command().envs(LESS_COLLECTING).args([
        &format!("--data-dir={}/etcd", folder.display()),
        &format!("--listen-client-urls={clients}"),
        &format!("--advertise-client-urls={clients}"),
        &format!("--listen-peer-urls={peers}"),
        &format!("--initial-advertise-peer-urls={peers}"),
        &format!("--initial-cluster=default={peers}"),
        "--unsafe-no-fsync",
        // A lone member still waits out an election before it serves.
        "--heartbeat-interval=40",
        "--election-timeout=200",
    ]));
    etcd.wait_until_serving("etcd", || {
        get(&format!("{clients}/health")).is_ok_and(|reply| reply.is_success())
    });
    (etcd, clients)
}
