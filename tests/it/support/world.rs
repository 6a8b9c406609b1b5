//! One test's corner of a cluster, its git repository, and moorline pointed at both.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;

use super::{cleanup::Cleanup, *};

const BINARY: &str = env!("CARGO_BIN_EXE_moorline");

/// Methods that take a kind and a name look in [`World::namespace`]; for any other, use [`World::api`].
pub struct World {
    pub plane: Arc<Plane>,
    /// Has every right, and stays out of the audit log.
    pub api: Api,
    /// Exists from the start, and is the default for releases.
    pub namespace: String,
    /// Does not exist until moorline creates it.
    pub state_namespace: String,
    /// Named `deploy`, with no commit yet.
    pub repo: Repo,
    /// Who moorline is to the API server.
    pub user: User,
    pub kubeconfig: PathBuf,
    base: Invocation,
    folder: TempDir,
    _cleanup: Cleanup,
}

impl World {
    /// On the shared plane. Name cluster-scoped objects with [`World::unique`].
    pub fn new() -> World {
        World::on(Plane::shared())
    }

    /// On a fresh plane, for a test that needs an empty cluster or would disturb others. It costs seconds.
    pub fn private() -> World {
        World::on(Plane::start())
    }

    /// On a fresh plane with no controllers, which starts sooner than [`World::private`].
    pub fn light() -> World {
        World::on(Plane::start_light())
    }

    pub fn on(plane: Arc<Plane>) -> World {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("t{:03}", COUNT.fetch_add(1, Ordering::Relaxed));
        let state_namespace = format!("{name}-state");
        let folder = scratch(&name);
        let user = plane.new_admin();
        let kubeconfig = plane.kubeconfig(&user);
        plane.api.apply("test", "", &namespace(&name));
        World {
            base: Invocation::moorline(BINARY, folder.path(), &kubeconfig)
                .env("MOORLINE_STATE_NAMESPACE", &state_namespace)
                .expiring_leases_in(&plane.api),
            repo: Repo::create(folder.path(), "deploy"),
            api: plane.api.clone(),
            _cleanup: Cleanup {
                plane: plane.clone(),
                namespace: name.clone(),
                state_namespace: state_namespace.clone(),
            },
            namespace: name,
            state_namespace,
            plane,
            user,
            kubeconfig,
            folder,
        }
    }

    /// A name that no other test uses.
    pub fn unique(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace)
    }

    /// A custom kind in an API group that no other test uses.
    pub fn custom_kind(&self, kind: &str) -> CustomKind {
        CustomKind { group: format!("{}.example.com", self.namespace), kind: kind.to_owned() }
    }

    pub fn another_repo(&self, name: &str) -> Repo {
        Repo::create(self.folder.path(), name)
    }

    /// A place in this test's folder, where `home`, `cache` and `tmp` are moorline's.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Writes a file outside the repository, and returns its path as an argument.
    pub fn file(&self, relative: &str, content: impl AsRef<[u8]>) -> String {
        write_file(self.path(relative), content).to_str().unwrap().to_owned()
    }

    pub fn clear_cache(&self) {
        if self.path("cache").exists() {
            std::fs::remove_dir_all(self.path("cache")).unwrap();
        }
    }

    /// Sets a variable for every later run of moorline.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<std::ffi::OsStr>) {
        self.base = self.base.clone().env(name, value);
    }

    /// Makes moorline trust the loopback servers' certificate, as if the system did.
    pub fn trust_servers(&mut self) {
        self.set_env("SSL_CERT_FILE", &PKI.ca_file);
    }

    /// Makes moorline, and the audit queries, use another user from now on.
    pub fn act_as(&mut self, user: User) {
        self.kubeconfig = self.plane.kubeconfig(&user);
        self.base = self.base.clone().kubeconfig(&self.kubeconfig);
        self.user = user;
    }
}

/// Running programs.
impl World {
    /// `moorline ARGS`, not yet started.
    pub fn moorline(&self, args: &[&str]) -> Invocation {
        self.base.clone().args(args)
    }

    /// `moorline VERB URL -n NAMESPACE`, not yet started.
    pub fn on_repo(&self, verb: &str) -> Invocation {
        self.moorline(&[verb, &self.repo.url(), "-n", &self.namespace])
    }

    /// Runs `moorline ARGS`.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.moorline(args).run()
    }

    /// Syncs what was pushed, with JSON output.
    #[track_caller]
    pub fn sync(&self) -> Output {
        self.sync_with(&[])
    }

    #[track_caller]
    pub fn sync_with(&self, flags: &[&str]) -> Output {
        self.on_repo("sync").args(&["-o", "json"]).args(flags).run()
    }

    /// Diffs what was pushed, with JSON output.
    #[track_caller]
    pub fn diff(&self) -> Output {
        self.diff_with(&[])
    }

    #[track_caller]
    pub fn diff_with(&self, flags: &[&str]) -> Output {
        self.on_repo("diff").args(&["-o", "json"]).args(flags).run()
    }

    /// Pushes the work tree and syncs it, which must succeed.
    #[track_caller]
    pub fn deploy(&self) -> Output {
        self.repo.push("Deploy");
        self.sync().exits(0)
    }

    /// `diff` finds nothing, with or without fingerprints, and `sync` writes to no managed object.
    #[track_caller]
    pub fn assert_converged(&self) {
        self.diff().exits(0).has_steps(&[]);
        self.diff_with(&["--full"]).exits(0).has_steps(&[]);
        let mark = self.mark();
        self.sync().exits(0).has_steps(&[]);
        self.managed_writes_since(mark).assert_none();
    }

    /// Starts the daemon on the repository, polling five times a second.
    pub fn daemon(&self) -> Daemon {
        self.daemon_with(&["--poll", "200ms"])
    }

    pub fn daemon_with(&self, flags: &[&str]) -> Daemon {
        self.on_repo("run").args(flags).daemon()
    }

    /// Runs kubectl in the namespace as another administrator. It must succeed.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        self.tool(tools::KUBECTL).args(&["-n", &self.namespace]).args(args).run().exits(0)
    }

    /// A tool such as Helm, pointed at this cluster as another administrator.
    pub fn tool(&self, tool: tools::Tool) -> Invocation {
        let kubeconfig = self.plane.kubeconfig(&self.plane.new_admin());
        Invocation::new(tool.path(), &self.path("tool-home")).env("KUBECONFIG", kubeconfig)
    }
}

/// Reading and changing the cluster.
impl World {
    #[track_caller]
    pub fn find(&self, kind: &str, name: &str) -> Option<Value> {
        self.api.get(kind, &self.namespace, name)
    }

    #[track_caller]
    pub fn exists(&self, kind: &str, name: &str) -> bool {
        self.find(kind, name).is_some()
    }

    /// An object that must exist.
    #[track_caller]
    pub fn get(&self, kind: &str, name: &str) -> Value {
        match self.find(kind, name) {
            Some(object) => object,
            None => panic!("{kind}/{name} does not exist"),
        }
    }

    /// The field at a JSON pointer, or null if it or the object is absent.
    #[track_caller]
    pub fn field(&self, kind: &str, name: &str, pointer: &str) -> Value {
        self.find(kind, name).and_then(|object| object.pointer(pointer).cloned()).unwrap_or_default()
    }

    /// What a [`config_map`] holds, or null.
    #[track_caller]
    pub fn setting(&self, name: &str) -> Value {
        self.field("ConfigMap", name, "/data/key")
    }

    /// The UID of an object that must exist and not be terminating.
    #[track_caller]
    pub fn uid(&self, kind: &str, name: &str) -> String {
        let metadata = &self.get(kind, name)["metadata"];
        assert!(metadata["deletionTimestamp"].is_null(), "{kind}/{name} is being deleted");
        metadata["uid"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        self.api.list(kind, &self.namespace, "")
    }

    /// The sorted names of the objects of a kind, in any namespace, that carry this instance's label.
    #[track_caller]
    pub fn managed(&self, kind: &str) -> Vec<String> {
        let objects = self.api.list(kind, "", &format!("moorline.dev/instance={}", self.state_namespace));
        let outside_state = |object: &&Value| object["metadata"]["namespace"] != *self.state_namespace;
        let mut names: Vec<_> =
            objects.iter().filter(outside_state).map(|it| name_of(it).to_owned()).collect();
        names.sort();
        names
    }

    /// The `Repository` status object, or null.
    #[track_caller]
    pub fn repository_status(&self) -> Value {
        self.api.get("Repository", &self.state_namespace, &self.repo.name).unwrap_or_default()
    }

    /// The release that an object's label names, or null.
    #[track_caller]
    pub fn owner(&self, kind: &str, name: &str) -> Value {
        self.get(kind, name)["metadata"]["labels"]["moorline.dev/release"].clone()
    }

    /// The `Release` status object of one of the repository's releases, or null.
    #[track_caller]
    pub fn release_status(&self, release: &str) -> Value {
        let name = format!("{}.{release}", self.repo.name);
        self.api.get("Release", &self.state_namespace, &name).unwrap_or_default()
    }

    #[track_caller]
    pub fn is_ready(&self, release: &str) -> bool {
        condition(&self.release_status(release), "Ready")["status"] == "True"
    }

    /// A forced server-side apply by the field manager `test`.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.apply_as("test", object)
    }

    #[track_caller]
    pub fn apply_as(&self, manager: &str, object: &Value) -> Value {
        self.api.apply(manager, &self.namespace, object)
    }

    /// A merge patch, or a JSON patch if it is an array, as `kubectl edit` would leave it.
    #[track_caller]
    pub fn edit(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.patch_as("kubectl-edit", kind, name, patch)
    }

    /// `name` may end in a subresource, as in `"web/status"`.
    #[track_caller]
    pub fn patch_as(&self, manager: &str, kind: &str, name: &str, patch: Value) -> Value {
        self.api.patch(manager, kind, &self.namespace, name, &patch)
    }

    #[track_caller]
    pub fn delete(&self, kind: &str, name: &str) {
        self.api.delete(kind, &self.namespace, name);
    }

    /// Lets Pods of a gated image finish, or turn ready.
    pub fn open_gate(&self, image: &str) {
        self.plane.kubelet().open_gate(&self.namespace, image);
    }
}

/// What moorline asked of the API server.
impl World {
    pub fn mark(&self) -> Mark {
        self.plane.audit.mark()
    }

    pub fn calls(&self) -> Calls {
        self.calls_since(Mark::default())
    }

    pub fn calls_since(&self, mark: Mark) -> Calls {
        self.plane.audit.calls(&self.user.name, mark)
    }

    /// Writes to anything but moorline's own state, its namespace and its CRDs.
    pub fn managed_writes_since(&self, mark: Mark) -> Calls {
        self.calls_since(mark).writes().matching(|call| {
            let own_namespace = call.resource == "namespaces" && call.name == self.state_namespace;
            let own_crd =
                call.resource == "customresourcedefinitions" && call.name.ends_with(".moorline.dev");
            call.namespace != self.state_namespace && !own_namespace && !own_crd
        })
    }
}

/// moorline for a test that needs no cluster, in `folder`. Its kubeconfig names a closed loopback port.
pub fn offline(folder: &Path) -> Invocation {
    let nobody = User { name: "nobody".to_owned(), token: "none".to_owned() };
    let private = scratch("offline").keep();
    let kubeconfig = write_kubeconfig(&private, &format!("https://127.0.0.1:{}", free_port()), &nobody);
    Invocation::moorline(BINARY, &private, &kubeconfig).in_folder(folder)
}
