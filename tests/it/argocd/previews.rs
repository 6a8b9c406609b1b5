//! `tree`, `render` and the pull-request diff, with no cluster.

use super::*;

const CHART: &str = "apiVersion: v2\nname: chart\nversion: 1.0.0\n";

fn run(repo: &Repo, verb: &str, flags: &[&str]) -> Output {
    offline(&repo.work).args(&[verb, ".", "--offline"]).args(&FLAGS).args(flags).run()
}

#[test]
fn a_chart_of_applications_renders_each_kind_of_source() {
    let (_folder, repo) = checkout();
    let template = application("{{ .name }}", "shop").with("/spec/source/path", "{{ .path }}");
    let helm = json!({"valueFiles": ["$values/prod.yaml"], "parameters": [{"name": "b", "value": "$ARGOCD_APP_NAME"}]});
    let sources = json!([
        {"repoURL": URL, "path": "chart", "helm": helm},
        {"repoURL": URL, "path": "extra", "ref": "values"},
    ]);
    let edits =
        json!({"namePrefix": "prod-", "images": ["registry.invalid/app:2"], "commonLabels": {"env": "prod"}});
    repo.write("root/Chart.yaml", CHART)
        .write("root/values.yaml", "apps: [{name: team, path: team}, {name: plain, path: plain}]")
        .write(
            "root/templates/apps.yaml",
            format!("{{{{- range .Values.apps }}}}\n---\n{}{{{{- end }}}}", yaml(&[template])),
        )
        .put(
            "team/chart.yaml",
            &[application("chart", "shop").in_namespace("argocd").with("/spec/sources", sources)],
        )
        .put(
            "team/base.yaml",
            &[application("base", "shop").in_namespace("argocd").with("/spec/source/kustomize", edits)],
        )
        .put("plain/a.yaml", &[config_map("plain", "first"), config_map("plain", "last")])
        .write("plain/values.yaml", "no: manifest")
        .put("plain/below/b.yaml", &[config_map("not-read", "1")])
        .write("base/kustomization.yaml", "resources: [web.yaml]")
        .put("base/web.yaml", &[deployment("web", image::GOOD)])
        .write("chart/Chart.yaml", CHART)
        .put(
            "chart/templates/a.yaml",
            &[config_map("chart", "{{ .Values.a }}-{{ .Values.b }}-{{ .Release.Name }}")],
        )
        .put("chart/templates/b.yaml", &[config_map("twice", "chart")])
        .put("extra/b.yaml", &[config_map("twice", "extra").in_namespace("shop")])
        .write("prod.yaml", "{a: file, b: file}")
        .commit("Start");

    let tree = run(&repo, "tree", &["-o", "json"]).exits(0).json();
    assert_eq!(listed(&tree, "chart")["parent"], listed(&tree, "team")["name"]);
    assert_eq!(listed(&tree, "team")["objects"][0]["applied"], false);

    let documents = run(&repo, "render", &[]).exits(0).documents();
    let maps = documents.iter().filter(|it| it["kind"] == "ConfigMap");
    let mut values: Vec<_> = maps.map(|it| it["data"]["key"].as_str().unwrap()).collect();
    values.sort_unstable();
    assert_eq!(values, ["extra", "file-chart-chart", "last"]);
    let web = documents.iter().find(|it| name_of(it) == "prod-web").unwrap();
    assert_eq!(web["spec"]["template"]["spec"]["containers"][0]["image"], image::GOOD_V2);
    assert_eq!(web["spec"]["selector"]["matchLabels"]["env"], "prod");
    assert_eq!(web["metadata"]["annotations"][TRACKING], "base:apps/Deployment:shop/prod-web");
}

#[test]
fn the_pull_request_diff_shows_the_objects_behind_a_patched_application_set() {
    let (_folder, repo) = checkout();
    let overlay = |prefix: &str| {
        let patch = json!([{"op": "add", "path": "/spec/template/spec/source/kustomize", "value": {"namePrefix": prefix}}]);
        let patches = json!([{"target": {"kind": "ApplicationSet"}, "patch": patch.to_string()}]);
        repo.put("root/kustomization.yaml", &[json!({"resources": ["../base"], "patches": patches})]);
    };
    let add = |name: &str| {
        repo.write(&format!("apps/{name}/kustomization.yaml"), "resources: [a.yaml]")
            .put(&format!("apps/{name}/a.yaml"), &[config_map(name, "1")]);
    };
    repo.write("base/kustomization.yaml", "resources: [set.yaml]")
        .put("base/set.yaml", &[set_of_folders("shop")]);
    overlay("old-");
    add("web");
    repo.commit("Start");
    let diff = || run(&repo, "diff", &["--base", "HEAD", "-o", "json"]);

    let tree = run(&repo, "tree", &["-o", "json"]).exits(0).json();
    let kinds: Vec<_> = tree["releases"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| it["declaredBy"]["kind"].as_str())
        .collect();
    assert_eq!(kinds, ["Application"]);
    diff().exits(0).has_steps(&[]);

    overlay("new-");
    add("db");
    diff().exits(1).has_steps(&[
        "create ConfigMap/new-db",
        "create ConfigMap/new-web",
        "delete ConfigMap/old-web",
    ]);
}

#[test]
fn offline_what_needs_a_download_counts_as_unchanged_only_while_its_files_here_are() {
    let ((_folder, repo), server) = (checkout(), FileServer::start(Scheme::Http));
    let chart = json!({"repoURL": server.url(""), "chart": "a", "targetRevision": "1.0.0", "helm": {"valueFiles": ["$here/v.yaml"]}});
    let apps = [
        application("chart", "shop").with("/spec/sources", json!([chart, {"repoURL": URL, "ref": "here"}])),
        application("other", "shop").with("/spec/source/repoURL", server.url("/other.git")),
        application("base", "shop"),
        application("shop", "shop"),
    ];
    repo.put("root/apps.yaml", &apps)
        .write("v.yaml", "a: 1")
        .write("base/kustomization.yaml", format!("resources: [{}]", server.url("/a.yaml")))
        .put("shop/a.yaml", &[config_map("a", "1")])
        .commit("Start");
    let diff = || run(&repo, "diff", &["--base", "HEAD", "-o", "json"]);

    repo.put("shop/a.yaml", &[config_map("a", "2")]);
    diff().exits(1).has_steps(&["update ConfigMap/a"]);
    repo.write("v.yaml", "a: 2");
    diff().exits(2).mentions(&["--offline"]);
    assert!(server.visits.all().is_empty());
}

#[test]
fn what_moorline_cannot_run_or_argo_cd_would_refuse_fails_one_release_by_name() {
    let (_folder, repo) = checkout();
    let project = json!({"sourceRepos": [URL], "destinations": [{"server": "*", "namespace": "shop"}]});
    let forge = set_of_folders("shop").with("/spec/generators", json!([{"pullRequest": {"github": {}}}]));
    let names = ["good", "jsonnet", "cue", "outside"];
    repo.put("root/apps.yaml", &names.map(|name| application(name, "shop")))
        .put(
            "root/more.yaml",
            &[
                forge,
                settings("kustomize.buildOptions", "--enable-helm"),
                argo("AppProject", "team", project),
                application("greedy", "shop").with("/spec/project", "team"),
                application("plugin", "shop").with("/spec/source/plugin/name", "cdk8s"),
            ],
        )
        .put("good/a.yaml", &[config_map("a", "1")])
        .write("jsonnet/main.jsonnet", "{}")
        .write("cue/main.cue", "a: 1")
        .write("outside/kustomization.yaml", "resources: [../good/a.yaml]")
        .put("greedy/a.yaml", &[rbac("ClusterRole", "all")])
        .commit("Start");

    let tree = run(&repo, "tree", &["-o", "json"]).exits(1).json();
    assert_eq!(listed(&tree, "good")["objects"][0]["name"], "a");
    for (name, cause) in [
        ("jsonnet", "jsonnet/main.jsonnet"),
        ("cue", "cue/main.cue"),
        ("outside", "--load-restrictor"),
        ("greedy", "not permitted in project team"),
        ("plugin", "cdk8s"),
        ("apps", "pullRequest"),
    ] {
        let unknown = listed(&tree, name)["unknown"].to_string();
        assert!(unknown.contains(cause), "{name}: {unknown}");
    }
}
