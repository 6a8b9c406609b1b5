//! A cluster of its own, with what Flux leaves on one. Nothing here reconciles: the tests apply as Flux would.

use super::*;

pub const KUSTOMIZATION: &str = "kustomize.toolkit.fluxcd.io/v1/Kustomization";
pub const HELM_RELEASE: &str = "helm.toolkit.fluxcd.io/v2/HelmRelease";
pub const FLUX_SYSTEM: &str = "flux-system";
const CONTROLLERS: [&str; 2] = ["kustomize-controller", "helm-controller"];

/// Settings, a Deployment, a hook, and an object that a value turns off. Its password is random.
const TEMPLATES: &str = r#"
{{- $password := randAlphaNum 16 }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  key: {{ .Values.setting }}
  revision: "{{ .Release.Revision }}"
  version: {{ .Chart.Version }}
  {{- if .Values.extra }}
  extra: present
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {password: {{ $password | b64enc }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations: {checksum: "{{ $password | sha256sum }}"}
    spec: {containers: [{name: main, image: "registry.invalid/app:{{ .Chart.Version }}"}]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: "registry.invalid/app:1"}]}
{{- if .Values.optional }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}-optional}
{{- end }}
"#;

pub struct Flux {
    pub world: World,
    pub charts: FileServer,
}

/// What `flux bootstrap` commits as `gotk-components.yaml`.
pub fn installation() -> Vec<Value> {
    let kinds = [
        ("kustomize", "Kustomization", "kustomizations"),
        ("helm", "HelmRelease", "helmreleases"),
        ("source", "GitRepository", "gitrepositories"),
        ("source", "HelmRepository", "helmrepositories"),
    ];
    let definitions = kinds.map(|(group, kind, plural)| {
        let group = format!("{group}.toolkit.fluxcd.io");
        let crd = CustomKind { group: group.clone(), kind: kind.to_owned() }.definition();
        crd.with("/metadata/name", format!("{plural}.{group}"))
            .with("/spec/names/plural", plural)
            .with("/spec/versions/0/name", if kind == "HelmRelease" { "v2" } else { "v1" })
    });
    let controllers = CONTROLLERS.map(|name| {
        let controller = deployment(name, image::GOOD).in_namespace(FLUX_SYSTEM);
        controller.labelled("app.kubernetes.io/component", name)
    });
    let all = [namespace(FLUX_SYSTEM)].into_iter().chain(definitions).chain(controllers);
    all.map(|object| object.labelled("app.kubernetes.io/part-of", "flux")).collect()
}

impl Flux {
    /// With versions 1.0.0 and 1.1.0 of the chart `web` on offer.
    pub fn start() -> Self {
        let (world, charts) = (World::private(), FileServer::start(Scheme::Http));
        let entries = ["1.0.0", "1.1.0"].map(|version| {
            let chart = format!("apiVersion: v2\nname: web\nversion: {version}\n");
            let package = tar_gz(&[("web/Chart.yaml", &chart), ("web/templates/all.yaml", TEMPLATES)]);
            let name = format!("web-{version}.tgz");
            world.file(&name, &package);
            charts.put(&format!("/{name}"), package.clone());
            json!({"name": "web", "version": version, "urls": [name], "digest": sha256(package)})
        });
        charts.put("/index.yaml", yaml(&[json!({"apiVersion": "v1", "entries": {"web": entries}})]));
        Self { world, charts }
    }

    /// As kustomize-controller does for a Kustomization in `flux-system`: with its labels, and into its inventory.
    pub fn reconcile(&self, name: &str, objects: &[Value]) {
        let entry = |object: &Value| {
            let labelled = (object.clone().labelled("kustomize.toolkit.fluxcd.io/name", name))
                .labelled("kustomize.toolkit.fluxcd.io/namespace", FLUX_SYSTEM);
            let live = self.world.apply_as("kustomize-controller", &labelled);
            let text = |pointer| live.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            let (group, version) = text("/apiVersion").split_once('/').unwrap_or(("", "v1"));
            let id = [text("/metadata/namespace"), text("/metadata/name"), group, text("/kind")].join("_");
            json!({"id": id, "v": version})
        };
        let entries: Vec<_> = objects.iter().map(entry).collect();
        let status =
            json!({"inventory": {"entries": entries}, "conditions": [{"type": "Ready", "status": "True"}]});
        self.world.api.patch(
            "gotk-kustomize-controller",
            KUSTOMIZATION,
            FLUX_SYSTEM,
            name,
            &json!({"status": status}),
        );
    }

    /// Installs or upgrades version 1.0.0 with the real Helm, and moves its record to `flux-system`, where
    /// helm-controller keeps that of a HelmRelease there.
    pub fn helm(&self, name: &str, values: Value) {
        let world = &self.world;
        let move_records = |from: &str, to: &str| {
            for record in world.api.list("Secret", from, &format!("owner=helm,name={name}")) {
                let metadata = json!({"name": name_of(&record), "labels": record["metadata"]["labels"]});
                let moved = object("v1", "Secret", "")
                    .with("/metadata", metadata)
                    .with("/type", record["type"].clone());
                world.api.create("helm-controller", to, &moved.with("/data", record["data"].clone()));
                world.api.delete("Secret", from, name_of(&record));
            }
        };
        // Helm's field manager is the name of its program.
        let program = world.path("helm-controller");
        if !program.exists() {
            std::os::unix::fs::symlink(tools::HELM.path(), &program).unwrap();
        }
        move_records(FLUX_SYSTEM, &world.namespace);
        // Helm 3 does not apply on the server, and so has no conflicts.
        let is_helm_3 = world.tool(tools::HELM).args(&["version", "--short"]).run().stdout.starts_with("v3");
        Invocation::new(program, &world.path("tool-home"))
            .env("KUBECONFIG", world.plane.kubeconfig(&world.plane.new_admin()))
            .args(&["upgrade", "--install", name, "--no-hooks", "-n", &world.namespace])
            .args(if is_helm_3 { &[] } else { &["--force-conflicts"] })
            .arg(world.path("web-1.0.0.tgz"))
            .args(&["--values", &world.file("values.yaml", yaml(&[values]))])
            .run()
            .exits(0);
        move_records(&world.namespace, FLUX_SYSTEM);
    }

    pub fn scale(&self, replicas: u32) {
        for name in CONTROLLERS {
            let patch = json!({"spec": {"replicas": replicas}});
            self.world.api.patch("kubectl", "Deployment", FLUX_SYSTEM, &format!("{name}/scale"), &patch);
        }
    }
}
