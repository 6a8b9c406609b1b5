//! One history's two clusters and two repositories, with moorline pointed at them.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use super::place::*;
use crate::promises::snapshot::{assert_no_stray_buckets, label, objects_in, state_secrets};
use crate::support::*;

/// The first three are all that [`EDGE`] gets.
const KINDS: [&str; 6] = ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim", "Job", "Pod"];
const CRD: &str = "CustomResourceDefinition";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Created,
    Changed,
    Deleted,
}

pub type Writes = BTreeSet<(Place, Effect)>;

pub struct Site {
    pub world: World,
    edge: Arc<Plane>,
    edge_user: User,
    repos: [Repo; 2],
    config: String,
}

/// Side by side, and before any history is timed.
pub fn start_planes() {
    std::thread::scope(|scope| {
        scope.spawn(Plane::second);
        Plane::shared();
    });
}

impl Site {
    pub fn new() -> Site {
        let (world, edge) = (World::new(), Plane::second());
        edge.api.apply("test", "", &namespace(&world.namespace));
        let (edge_user, repos) = (edge.new_admin(), REPOSITORIES.map(|name| world.another_repo(name)));
        let listed = repos
            .each_ref()
            .map(|it| json!({"name": it.name, "url": it.url(), "namespace": world.namespace}));
        let clusters = json!([{"name": EDGE, "kubeconfig": edge.kubeconfig(&edge_user)}]);
        let config =
            world.file("config.yaml", yaml(&[json!({"repositories": listed, "clusters": clusters})]));
        Site { world, edge, edge_user, repos, config }
    }

    pub fn repo(&self, name: Name) -> &Repo {
        self.repos.iter().find(|repo| repo.name == name).unwrap()
    }

    pub fn api(&self, cluster: Name) -> &Api {
        if cluster == HOME { &self.world.api } else { &self.edge.api }
    }

    /// The one CRD that a history may use.
    pub fn crd(&self) -> Value {
        self.world.custom_kind("Widget").definition()
    }

    pub fn moorline(&self, args: &[&str]) -> Invocation {
        self.world.moorline(args).args(&["--config", &self.config, "-o", "json"])
    }

    /// `diff` or `sync`, of one repository or of both side by side.
    pub fn pass(&self, args: &[&str], repositories: &[Name]) -> Invocation {
        match repositories {
            [only] => self.moorline(args).args(&["--name", only]),
            _ => self.moorline(args),
        }
    }

    /// Makes each render of a chart take seconds, as that of a large one does.
    pub fn with_slow_helm(&self, invocation: Invocation) -> Invocation {
        let helm = tools::HELM.path();
        let script = format!(
            "#!/bin/sh\ncase \" $* \" in *' template '*) sleep 3;; esac\nexec '{}' \"$@\"\n",
            helm.display()
        );
        let file = self.world.file("slow/helm", script);
        std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o755)).unwrap();
        let mut path = self.world.path("slow").into_os_string();
        path.extend([":".into(), tools::system_path()]);
        invocation.env("PATH", path)
    }

    /// Both clusters, once the controllers have let go of what was deleted.
    pub fn settled(&self) -> Live {
        eventually_some("deletes to finish", || {
            let mut live = Live::new();
            for (cluster, kinds) in [(HOME, &KINDS[..]), (EDGE, &KINDS[..3])] {
                let objects = objects_in(self.api(cluster), &self.world.namespace, kinds).into_values();
                let objects = objects.chain(self.api(cluster).get(CRD, "", name_of(&self.crd())));
                // A Job's Pod is the Job controller's business.
                let objects = objects.filter(|object| object["metadata"]["ownerReferences"].is_null());
                live.extend(objects.map(|object| (Place::of(cluster, &object), object)));
            }
            live.values().all(|object| object["metadata"]["deletionTimestamp"].is_null()).then_some(live)
        })
    }

    /// The releases that have any stored state.
    pub fn stored(&self) -> BTreeSet<ReleaseId> {
        let heads =
            state_secrets(&self.world).into_iter().filter(|it| label(it, "state-part") == Some("release"));
        let id = |head: Value| ReleaseId::parse(&name_of(&head).strip_prefix("moorline.")?.replace('.', "/"));
        heads.filter_map(id).collect()
    }

    #[track_caller]
    pub fn assert_no_stray_state(&self, repository: Name) {
        let mut secrets = state_secrets(&self.world);
        secrets.retain(|secret| label(secret, "state-repository") == Some(repository));
        assert!(!secrets.is_empty(), "{repository} has no state");
        assert_no_stray_buckets(secrets);
    }

    pub fn mark(&self) -> [Mark; 2] {
        [self.world.mark(), self.edge.audit.mark()]
    }

    #[track_caller]
    pub fn assert_no_write_since(&self, [home, edge]: [Mark; 2]) {
        self.world.calls_since(home).writes().assert_none();
        self.edge.audit.calls(&self.edge_user.name, edge).writes().assert_none();
    }

    /// From both audit logs, without the writes to moorline's own state.
    pub fn writes_since(&self, [home, edge]: [Mark; 2]) -> Writes {
        let calls = [
            (HOME, self.world.managed_writes_since(home)),
            (EDGE, self.edge.audit.calls(&self.edge_user.name, edge).writes()),
        ];
        let mut writes = Writes::new();
        for (cluster, calls) in calls {
            for call in calls.iter().filter(|call| call.code.is_some_and(|code| code < 300)) {
                let is_its = |kind: &&str| format!("{}s", kind.to_lowercase()) == call.resource;
                let kind = KINDS.into_iter().chain([CRD]).find(is_its).unwrap_or(&call.resource);
                let effect = match call.code {
                    _ if call.verb == "delete" => Effect::Deleted,
                    Some(201) => Effect::Created,
                    _ => Effect::Changed,
                };
                writes.insert((Place { cluster, key: format!("{kind}/{}", call.name) }, effect));
            }
        }
        writes
    }
}

impl Drop for Site {
    /// Each CRD that stayed would slow discovery for every later history.
    fn drop(&mut self) {
        let crd = self.crd();
        for api in [HOME, EDGE].map(|cluster| self.api(cluster)) {
            if api.get(CRD, "", name_of(&crd)).is_some() {
                api.delete(CRD, "", name_of(&crd));
            }
        }
    }
}
