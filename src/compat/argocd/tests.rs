use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::{
    compat::{
        Artifact, ConfiguredCluster, Fetched, KnownObject, Layout, ListQuery, Listed, Lookup, Parent,
        Provenance, Review, Secrecy,
    },
    config::{self, Secret, Selector, Window},
    manifest::{Object, ObjectId, Origin, Tree, yaml},
    release::{ApprovalMode, DriftMode, Prune},
};

const URL: &str = "https://git.example.com/deploy";

/// A repository's files, and the objects that it and the cluster have.
pub(super) struct Given {
    tree: Tree,
    objects: Vec<Arc<KnownObject>>,
    pub clusters: Vec<ConfiguredCluster>,
    policy: config::Repository,
}

pub(super) fn value(text: &str) -> Value {
    yaml::read(text.as_bytes()).unwrap().remove(0).value
}

fn object(value: Value) -> Object {
    Object::new(value, Origin { file: "a.yaml".into(), line: None }).unwrap()
}

fn known(api_version: &str, kind: &str, name: &str, mut value: Value) -> Arc<KnownObject> {
    (value["apiVersion"], value["kind"]) = (api_version.into(), kind.into());
    value["metadata"]["name"] = name.into();
    let object = object(value);
    let (id, value) = (object.id_in(&"argocd".into()), object.to_value());
    Arc::new(KnownObject { id, value, secrecy: Secrecy::None, provenance: Provenance::Rendered })
}

impl Given {
    pub fn files(files: &[(&str, &str)]) -> Self {
        Self { tree: Tree::of(files), objects: Vec::new(), clusters: Vec::new(), policy: Default::default() }
    }

    pub fn config_map(mut self, name: &str, data: Value) -> Self {
        self.objects.push(known("v1", "ConfigMap", name, json!({"data": data})));
        self
    }

    pub fn secret(mut self, of_type: &str, mut labels: Value, data: Value) -> Self {
        labels["argocd.argoproj.io/secret-type"] = of_type.into();
        let name = format!("secret-{}", self.objects.len());
        self.objects.push(known(
            "v1",
            "Secret",
            &name,
            json!({"metadata": {"labels": labels}, "stringData": data}),
        ));
        self
    }

    fn project(mut self, spec: &str) -> Self {
        self.objects.push(known("argoproj.io/v1alpha1", "AppProject", "team", json!({"spec": value(spec)})));
        self
    }

    pub fn translate(
        &self,
        kind: &str,
        name: &str,
        object: Value,
        parent: Parent,
    ) -> Result<Translation, String> {
        let object = known("argoproj.io/v1alpha1", kind, name, object);
        let declaration =
            Declaration { object, origin: Origin { file: "a.yaml".into(), line: None }, parent };
        translate(&declaration, self).map_err(|stop| stop.to_string())
    }

    /// `shop`, of this repository's `app`, with `spec` merged in.
    fn application(&self, spec: &str) -> Result<Translation, String> {
        let mut whole = application();
        merge::merge_patch(&mut whole["spec"], value(spec));
        self.translate("Application", "shop", whole, Parent::default())
    }

    pub fn lay_out(&self, translation: &Translation) -> Result<Vec<Layout>, String> {
        let fetched =
            Fetched { own: self.tree.clone(), commit: "0123456789abcdef".into(), remotes: Vec::new() };
        translation.build.lay_out(&fetched, None)
    }

    fn layout(&self, spec: &str) -> Result<Layout, String> {
        Ok(self.lay_out(&self.application(spec)?)?.remove(0))
    }
}

pub(super) fn application() -> Value {
    let destination = json!({"name": "in-cluster", "namespace": "shop"});
    json!({"spec": {"source": {"repoURL": URL, "path": "app"}, "destination": destination}})
}

impl Known for Given {
    fn policy(&self) -> &config::Repository {
        &self.policy
    }

    fn deploys(&self) -> bool {
        true
    }

    fn is_own(&self, url: &str, reference: Option<&str>) -> bool {
        url == URL && reference.is_none()
    }

    fn object(&self, id: &ObjectId) -> Result<Lookup, Stop> {
        Ok(self.objects.iter().find(|it| it.id == *id).cloned().map_or(Lookup::Missing, Lookup::Found))
    }

    fn list(&self, query: &ListQuery) -> Result<Listed, Stop> {
        let selector: Selector = query.selector.parse().unwrap();
        let labels =
            |it: &KnownObject| BTreeMap::deserialize(&it.value["metadata"]["labels"]).unwrap_or_default();
        let objects =
            self.objects.iter().filter(|it| it.id.kind == query.kind && selector.matches(&labels(it)));
        Ok(Listed { objects: objects.cloned().collect(), is_complete: true })
    }

    fn files(&self, _: &Artifact) -> Result<Tree, Stop> {
        Ok(self.tree.clone())
    }

    fn may(&self, _: &Review) -> Result<bool, Stop> {
        Ok(true)
    }

    fn clusters(&self) -> Vec<ConfiguredCluster> {
        self.clusters.clone()
    }
}

#[track_caller]
pub(super) fn assert_refused<T>(result: Result<T, String>, expected: &str) {
    let message = result.err().unwrap_or_else(|| panic!("it was not refused with: {expected}"));
    assert!(message.contains(expected), "{message}");
}

fn nothing() -> Given {
    Given::files(&[("app/a.yaml", "")])
}

/// The object as it is deployed.
fn finished(translation: &Translation, text: &str) -> Result<Value, String> {
    let finished = translation.build.finish(&[Arc::new(object(value(text)))], None)?;
    Ok(finished.applied.first().map(|object| object.to_value()).unwrap_or_default())
}

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
const ROLE: &str =
    "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a, namespace: x}}";

#[test]
fn the_sync_policy_becomes_approval_drift_and_prune() {
    let policy = |text: &str| {
        let spec = nothing().application(&format!("syncPolicy: {text}")).unwrap().spec;
        (spec.approval, spec.drift.mode.unwrap(), spec.prune)
    };
    let (manual, automatic) = (ApprovalMode::Manual, ApprovalMode::Automatic);
    assert_eq!(policy("{}"), (manual, DriftMode::Report, Prune::Confirm));
    assert_eq!(policy("{automated: {}}"), (automatic, DriftMode::Report, Prune::Confirm));
    assert_eq!(
        policy("{automated: {prune: true, selfHeal: true}}"),
        (automatic, DriftMode::Correct, Prune::AfterHealthy)
    );
    assert_eq!(policy("{automated: {prune: true, selfHeal: true, enabled: false}}"), policy("{}"));
    assert_eq!(policy("{automated: {prune: true}, syncOptions: [Prune=false]}").2, Prune::Never);
}

#[test]
fn a_field_that_cannot_be_honoured_is_refused_by_name() {
    for (spec, expected) in [
        ("sourceHydrator: {drySource: {}}", "spec.sourceHydrator"),
        ("source: {helm: {valuesFiles: [a]}}", "spec.source.helm.valuesFiles"),
        ("source: {plugin: {name: cdk8s}}", "--plugin cdk8s=kustomize"),
        ("source: {helm: {releaseName: a}, directory: {recurse: true}}", "only one of"),
        ("source: {helm: {valueFiles: ['secrets://a.yaml']}}", "needs a Helm plugin"),
        ("source: {path: null}", "needs a path or a chart"),
        ("destination: {server: 'https://a.example.com'}", "either a server or a name"),
        ("destination: {name: other}", "the cluster other is neither"),
        ("project: absent", "AppProject/argocd/absent"),
        ("syncPolicy: {syncOptions: [PrunePropagationPolicy=orphan]}", "orphan"),
        ("ignoreDifferences: [{kind: A, jqPathExpressions: [env]}]", "it calls env"),
    ] {
        assert_refused(nothing().application(spec), expected);
    }
}

#[test]
fn a_directory_is_read_as_argo_cd_reads_it() {
    let manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}";
    let given = Given::files(&[
        ("app/.hidden.yml", manifest),
        ("app/a.yaml", manifest),
        ("app/broken.yaml", "apiVersion: kind: metadata: {"),
        ("app/skipped.yaml", "# +argocd:skip-file-rendering\nkind: A"),
        ("app/values.yaml", "replicas: 1"),
        ("app/sub/b.json", "{}"),
        ("app/sub/Chart.yaml", "apiVersion: v2\nname: a"),
        ("lib/main.jsonnet", "{}"),
        ("helmfile/helmfile.yaml", "releases: []"),
    ]);
    let names = |directory: &str| {
        let listed =
            given.layout(&format!("source: {{directory: {directory}}}")).unwrap().dialect.listed_files;
        listed.unwrap().manifests.iter().map(|file| file.path.name()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("{recurse: false, jsonnet: {}}"), ".hidden.yml a.yaml broken.yaml");
    assert_eq!(
        names("{recurse: true, include: '{*.json,a.*,broken.yaml}', exclude: 'br*'}"),
        "a.yaml b.json"
    );
    assert_refused(given.layout("source: {path: lib}"), "lib/main.jsonnet is Jsonnet");
    assert_refused(given.layout("source: {path: helmfile}"), "has no manifests");
}

#[test]
fn kustomize_wins_over_a_chart_unless_the_source_or_the_settings_say_otherwise() {
    let given = || Given::files(&[("app/Chart.yaml", ""), ("app/kustomization.yaml", "resources: []")]);
    let is_chart = |given: Given, spec| given.layout(spec).unwrap().spec.helm.is_some();
    assert!(!is_chart(given(), "source: {helm: {}}"));
    assert!(is_chart(given(), "source: {helm: {releaseName: a}}"));
    assert!(is_chart(given().config_map("argocd-cm", json!({"kustomize.enable": "false"})), "{}"));

    let restrictions = |given: Given| {
        given.layout("{}").map(|it| (it.dialect.refuses_helm_charts, it.dialect.confines_files))
    };
    let with = |options: &str| {
        restrictions(given().config_map("argocd-cm", json!({"kustomize.buildOptions": options})))
    };
    assert_eq!(restrictions(given()), Ok((false, false)));
    assert_eq!(with("--enable-helm"), Ok((false, true)));
    assert_eq!(with("--load-restrictor LoadRestrictionsNone"), Ok((true, false)));
    assert_refused(with("--enable-managedby-label"), "--enable-managedby-label");
}

#[test]
fn helm_values_come_in_argo_cds_order() {
    let given = Given::files(&[
        ("app/Chart.yaml", ""),
        ("app/one.yaml", "{a: file, b: file, list: [{x: 1, z: 1}]}"),
        ("app/text", "a,b"),
        ("app/.argocd-source-shop.yaml", "helm: {releaseName: overridden}"),
        ("envs/shop/1.yaml", "{b: first, c: first}"),
        ("envs/shop/2.yaml", "{c: second, d: file}"),
    ]);
    let helm = "{
        valueFiles: [one.yaml, absent.yaml, '$values/envs/$ARGOCD_APP_NAME/*.yaml'], ignoreMissingValueFiles: true,
        values: 'unused: 1', valuesObject: {d: $ARGOCD_APP_NAME, gone: null},
        parameters: [
            {name: s, value: '1', forceString: true}, {name: s, value: '2'}, {name: 'list[0].x', value: '2'},
            {name: hosts, value: 'a,b'}, {name: tag, value: v$ARGOCD_APP_REVISION_SHORT}],
        fileParameters: [{name: text, path: /app/text}]}";
    let sources = format!(
        "sources: [{{repoURL: '{URL}', path: app, helm: {helm}}}, {{repoURL: '{URL}', ref: values}}]"
    );
    let mut whole = application();
    whole["spec"]["sources"] = value(&sources)["sources"].take();
    let mut layouts =
        given.lay_out(&given.translate("Application", "shop", whole, Parent::default()).unwrap()).unwrap();
    assert_eq!(layouts.len(), 1);
    let helm = layouts.remove(0).spec.helm.unwrap();
    let expected = json!({
        "a": "file", "b": "first", "c": "second", "d": "$ARGOCD_APP_NAME", "gone": null, "s": "1",
        "list": [{"x": 2, "z": 1}], "hosts": "a,b", "tag": "v0123456", "text": "a,b",
    });
    assert_eq!((helm.release_name.as_deref(), Value::from(helm.values)), (Some("overridden"), expected));
    assert_refused(given.layout("source: {helm: {valueFiles: [absent.yaml]}}"), "absent.yaml does not exist");
    assert_refused(given.layout("source: {helm: {valueFiles: [$v/a.yaml]}}"), "no source has `ref: v`");
    assert_refused(given.layout("source: {helm: {valueFiles: [../../a.yaml]}}"), "outside the repository");
}

#[test]
fn objects_are_marked_as_argo_cd_is_set_to_track_them() {
    let metadata = |settings: Value, text| {
        let translation = nothing().config_map("argocd-cm", settings).application("{}").unwrap();
        finished(&translation, text).unwrap()["metadata"].take()
    };
    let annotation = |text| metadata(json!({}), text)["annotations"][ARGO_CD_TRACKING].take();
    assert_eq!(annotation(MAP), "shop:/ConfigMap:shop/a");
    assert_eq!(annotation(ROLE), "shop:rbac.authorization.k8s.io/ClusterRole:shop/a");
    let crd = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}}";
    assert_eq!(annotation(crd), Value::Null);

    let by_label =
        json!({"application.resourceTrackingMethod": "label", "application.instanceLabelKey": "app"});
    assert_eq!(metadata(by_label, MAP), json!({"name": "a", "labels": {"app": "shop"}}));
    assert_eq!(
        metadata(json!({"resource.exclusions": "[{apiGroups: [''], kinds: [Config*]}]"}), MAP),
        Value::Null
    );

    let mut older = nothing();
    let controller = "{metadata: {labels: {app.kubernetes.io/part-of: argocd}},
        spec: {template: {spec: {containers: [{image: 'quay.io/argoproj/argocd:v2.14.1'}]}}}}";
    older.objects.push(known("apps/v1", "StatefulSet", "argocd-application-controller", value(controller)));
    let marked = finished(&older.application("{}").unwrap(), MAP).unwrap();
    assert_eq!(marked["metadata"]["labels"], json!({"app.kubernetes.io/instance": "shop"}));
}

#[test]
fn a_project_refuses_what_argo_cd_would() {
    let check = |project: &str, object: &str| {
        let mut spec = value("{sourceRepos: ['*'], destinations: [{server: '*', namespace: '*'}]}");
        merge::merge_patch(&mut spec, value(project));
        finished(&nothing().project(&spec.to_string()).application("project: team")?, object)
    };
    let elsewhere = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: kube-system}}";
    for (project, object) in [
        ("sourceRepos: ['https://GIT.example.com/deploy.git']", MAP),
        ("sourceRepos: ['https://git.example.com/*']", MAP),
        ("destinations: [{name: in-cluster, namespace: 'sh*'}]", MAP),
        ("destinations: [{server: '*', namespace: '!kube-system'}]", MAP),
        ("clusterResourceWhitelist: [{group: '*', kind: ClusterRole}]", ROLE),
    ] {
        assert!(check(project, object).is_ok(), "{project}");
    }
    for (project, object, field) in [
        ("sourceRepos: []", MAP, "sourceRepos"),
        ("sourceRepos: ['https://*']", MAP, "sourceRepos"),
        ("sourceRepos: ['*', '!https://git.example.com/**']", MAP, "sourceRepos"),
        ("destinations: [{server: 'https://other', namespace: '*'}]", MAP, "destinations"),
        (
            "destinations: [{server: '*', namespace: '*'}, {server: '!https://kube*', namespace: shop}]",
            MAP,
            "destinations",
        ),
        (
            "destinations: [{server: '*', namespace: '*'}, {server: '*', namespace: '!kube-*'}]",
            elsewhere,
            "destinations",
        ),
        ("permitOnlyProjectScopedClusters: true", MAP, "permitOnlyProjectScopedClusters"),
        ("{}", ROLE, "clusterResourceWhitelist"),
        ("namespaceResourceWhitelist: []", MAP, "namespaceResourceWhitelist"),
        ("namespaceResourceBlacklist: [{group: '', kind: ConfigMap}]", MAP, "namespaceResourceBlacklist"),
        ("signatureKeys: [{keyID: AB}]", MAP, "trustedKeys"),
    ] {
        assert_refused(check(project, object), field);
    }
}

#[test]
fn a_tenant_cannot_bring_a_project_of_their_own() {
    let mut given = nothing().project("{sourceRepos: ['*'], destinations: [{server: '*', namespace: '*'}]}");
    let spec = "{sourceRepos: ['*'], sourceNamespaces: ['*'], destinations: [{server: '*', namespace: '*'}]}";
    let own = json!({"metadata": {"namespace": "tenant"}, "spec": value(spec)});
    given.objects.push(known("argoproj.io/v1alpha1", "AppProject", "team", own));
    let parent = given.application("{}").unwrap().as_parent(&"root".parse().unwrap(), [].into_iter());
    let mut child = application();
    (child["metadata"]["namespace"], child["spec"]["project"]) = ("tenant".into(), "team".into());
    assert_refused(given.translate("Application", "child", child, parent), "sourceNamespaces");
}

#[test]
fn sync_windows_apply_by_their_criteria_and_in_their_own_zone() {
    let is_closed = |window: &str, policy: &str| {
        let project = format!(
            "{{sourceRepos: ['*'], destinations: [{{server: '*', namespace: '*'}}],
              syncWindows: [{{schedule: '0 12 * * *', duration: 1h, {window}}}]}}"
        );
        let spec = nothing()
            .project(&project)
            .application(&format!("{{project: team, syncPolicy: {policy}}}"))
            .unwrap()
            .spec;
        Window::closed(&spec.windows, spec.time_zone, "2026-01-05T12:30:00Z".parse().unwrap()).is_some()
    };
    let automated = "{automated: {}}";
    assert!(is_closed("kind: deny, applications: [other], namespaces: ['sh*']", automated));
    assert!(!is_closed(
        "kind: deny, applications: [other], namespaces: ['sh*'], andOperator: true",
        automated
    ));
    assert!(!is_closed("kind: deny, clusters: [in-cluster], timeZone: Asia/Tokyo", automated));
    assert!(is_closed("kind: allow, clusters: [in-cluster], timeZone: Asia/Tokyo", "{}"));
    assert!(is_closed("kind: deny, applications: ['*'], manualSync: true", automated));
    assert!(!is_closed("kind: deny, applications: ['*'], manualSync: true", "{}"));
}

#[test]
fn a_login_goes_only_to_the_urls_of_its_secret() {
    let login = |url: &str, name: &str| json!({"url": url, "username": name, "password": "hunter2"});
    let mut scoped = login("https://other.example.com/scoped", "scoped");
    scoped["project"] = "another".into();
    let given = (nothing().secret("repo-creds", json!({}), login("https://other.example.com", "host")))
        .secret("repo-creds", json!({}), login("https://other.example.com/team", "team"))
        .secret("repository", json!({}), login("https://other.example.com/team/exact.git", "exact"))
        .secret("repository", json!({}), scoped);
    let user = |url: &str| {
        let translation = given.application(&format!("source: {{repoURL: '{url}'}}")).unwrap();
        let credential = translation.build.remotes()[0].access.credential.clone()?;
        assert!(credential.prefix == url && matches!(credential.password, Some(Secret::Value(_))));
        credential.username
    };
    assert_eq!(user("https://other.example.com/team/exact").unwrap(), "exact");
    assert_eq!(user("https://other.example.com/team/a").unwrap(), "team");
    assert_eq!(user("https://other.example.com/scoped").unwrap(), "host");
    assert_eq!(user("https://other.example.com.example.org/a"), None);
}

#[test]
fn a_destination_is_reached_through_the_config_or_else_through_its_secret() {
    let secret =
        |name: &str| json!({"name": name, "server": format!("https://{name}.example.com"), "config": "{}"});
    let mut given =
        nothing().secret("cluster", json!({}), secret("eu")).secret("cluster", json!({}), secret("us"));
    let (name, server) = ("prod-us".parse().unwrap(), "https://us.example.com/".to_owned());
    given.clusters.push(ConfiguredCluster { name, server, labels: BTreeMap::new() });

    let by_secret = given.application("destination: {name: null, server: 'https://eu.example.com'}").unwrap();
    assert!(by_secret.kubeconfig.unwrap().reveal().contains("eu.example.com"));
    let by_config = given.application("destination: {name: us}").unwrap();
    assert_eq!((by_config.spec.cluster.as_deref(), by_config.translated.kubeconfig), (Some("prod-us"), None));
}
