use super::*;

pub const BOTH: [tools::Tool; 2] = [tools::HELM_3, tools::HELM];

fn chart(files: &[(&str, &str)]) -> Checkout {
    Checkout::of(&[&[("Chart.yaml", CHART), ("templates/a.yaml", SHOWS_VALUES)], files].concat())
}

pub fn package(name: &str, version: &str, schema: &str) -> Vec<u8> {
    tar_gz(&[
        (&format!("{name}/Chart.yaml"), &format!("apiVersion: v2\nname: {name}\nversion: {version}\n")),
        (&format!("{name}/values.yaml"), &format!("version: {version}\n")),
        (&format!("{name}/values.schema.json"), schema),
        (&format!("{name}/templates/a.yaml"), SHOWS_VALUES),
    ])
}

#[test]
fn values_merge_in_order_and_crds_come_along_but_tests_do_not() {
    let test = object("v1", "Pod", "test").annotated("helm.sh/hook", "test");
    let checkout = chart(&[
        ("values.yaml", "{a: chart, b: chart, c: {d: chart, e: chart}, gone: chart}"),
        ("env/one.yaml", "{b: one, c: {d: one}, gone: null, flag: yes}"),
        ("env/two.yaml", "\u{feff}c: {d: two, f: two}\r\n"),
        ("crds/crd.yaml", &yaml(&[object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "a.b.io")])),
        ("templates/test.yaml", &yaml(&[test])),
    ]);
    let files = ["env/one.yaml", "env/two.yaml"];
    checkout
        .declare(json!({"helm": {"releaseName": "own", "valuesFiles": files, "values": {"c": {"f": "on"}}}}));
    for helm in BOTH {
        let objects = sorted(checkout.command().tool(helm).run().exits(0).documents());
        assert_eq!(names(&objects), ["a.b.io", "own-web"]);
        let expected =
            json!({"a": "chart", "b": "one", "c": {"d": "two", "e": "chart", "f": "on"}, "flag": true});
        assert_eq!(shown_values(&objects[1]), expected);
    }
}

#[test]
fn a_chart_reads_its_own_files_but_not_the_ignored_ones() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {{- (.Files.Glob \"conf/*\").AsConfig | nindent 2 }}";
    let files =
        [("templates/a.yaml", template), ("conf/a", "x"), ("conf/a.bak", "y"), (".helmignore", "*.bak\n")];
    assert_eq!(chart(&files).objects()[0]["data"], json!({"a": "x"}));
}

#[test]
fn dependencies_come_from_the_chart_the_repository_and_a_server_at_the_locked_version() {
    let server = FileServer::start(Scheme::Http);
    let entries = ["1.0.0", "1.1.0"].map(|version| {
        let url = server.put(&format!("/far-{version}.tgz"), package("far", version, "{}"));
        json!({"name": "far", "version": version, "urls": [url]})
    });
    server.put("/index.yaml", yaml(&[json!({"apiVersion": "v1", "entries": {"far": entries}})]));
    let far = json!({"name": "far", "version": "^1.0.0", "repository": server.url("")});
    let dependencies = json!([
        far,
        far.clone().with("/alias", "again"),
        {"name": "near", "version": "1.0.0", "repository": "file://../near"},
        {"name": "packed", "version": "2.0.0", "repository": server.url("/never")},
    ]);
    let checkout = Checkout::of(&[
        ("web/Chart.yaml", &format!("{CHART}dependencies: {dependencies}")),
        ("web/Chart.lock", &yaml(&[json!({"dependencies": [far.with("/version", "1.0.0")]})])),
        ("near/Chart.yaml", &CHART.replace("web", "near")),
        ("near/templates/a.yaml", SHOWS_VALUES),
    ]);
    checkout.repo.write("web/charts/packed-2.0.0.tgz", package("packed", "2.0.0", "{}"));
    checkout.declare(json!({"path": "web"}));
    for helm in BOTH {
        let objects = sorted(checkout.command().tool(helm).run().exits(0).documents());
        assert_eq!(names(&objects), ["shop-again", "shop-far", "shop-near", "shop-packed"]);
        assert_eq!(shown_values(&objects[1])["version"], "1.0.0");
    }
}

#[test]
fn a_schema_is_enforced_but_the_urls_in_it_are_not_followed() {
    let server = FileServer::start(Scheme::Http);
    let url = server.put("/part.json", "{}");
    let properties = json!({"far": {"$ref": url}, "count": {"$ref": "#/definitions/count"}});
    let schema =
        json!({"$schema": url, "properties": properties, "definitions": {"count": {"type": "integer"}}});
    let checkout = chart(&[("values.schema.json", &schema.to_string())]);
    checkout.repo.write("charts/packed-1.0.0.tgz", package("packed", "1.0.0", &schema.to_string()));
    for helm in BOTH {
        let render = |count: Value| {
            checkout.declare(json!({"helm": {"values": {"count": count}}})).command().tool(helm).run()
        };
        render(json!(1)).exits(0).mentions(&["values.schema.json: URLs are not followed"]);
        render(json!("many")).exits(2).mentions(&["count", "schema"]);
    }
    assert!(server.visits.all().is_empty());
}

#[test]
fn a_chart_reaches_nothing_outside_the_repository() {
    let checkout = chart(&[]);
    let private = checkout.outside("private/schema.json", "{}");
    let refused = |expected| drop(checkout.render().exits(2).mentions(&[expected]));

    checkout
        .repo
        .write("values.schema.json", json!({"$ref": format!("file://{}", private.display())}).to_string());
    refused("outside the schema");
    checkout.repo.remove("values.schema.json");

    checkout
        .repo
        .write("Chart.yaml", format!("{CHART}dependencies: [{{name: a, repository: 'file://../private'}}]"));
    refused("Chart.yaml:4: ../private is outside the repository");
    checkout.repo.write("Chart.yaml", CHART);

    checkout.declare(json!({"helm": {"valuesFiles": ["../private/schema.json"]}}));
    refused("spec.helm.valuesFiles: ../private/schema.json is outside the repository");
    checkout.declare(json!({}));

    std::os::unix::fs::symlink(private, checkout.repo.work.join("templates/b.yaml")).unwrap();
    refused("templates/b.yaml is a symlink that leads outside");
}

#[test]
fn a_broken_chart_names_the_template_and_shows_none_of_its_output() {
    let secret = yaml(&[secret("a", "hunter2")]);
    for (template, expected) in [
        ("a: 1\n{{ required \"set a size\" .Values.size }}", "set a size"),
        (&*format!("{secret}  : ["), "templates/b.yaml"),
        ("apiVersion: v1\nkind: Secret", "templates/b.yaml: metadata.name is missing"),
    ] {
        let checkout = chart(&[("templates/b.yaml", template)]);
        for helm in BOTH {
            let output = checkout.command().tool(helm).run().exits(2);
            output.mentions(&["templates/b.yaml", expected]).never_mentions(&["hunter2"]);
        }
    }
}

#[test]
fn helm_settings_without_a_chart_are_a_mistake() {
    let checkout = Checkout::of(&[("a.yaml", &manifest("a"))]);
    checkout.declare(json!({"helm": {"values": {"a": 1}}})).render().exits(2).mentions(&["no Chart.yaml"]);
}

#[test]
fn a_chart_sees_the_cluster_its_secrets_and_whether_this_is_an_upgrade() {
    let template = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: seen}
data:
  found: {{ (lookup "v1" "ConfigMap" .Release.Namespace "existing").data.key | quote }}
  served: "{{ .Capabilities.APIVersions.Has "apps/v1/Deployment" }} {{ .Capabilities.KubeVersion.Minor }}"
  upgrade: "{{ .Release.IsUpgrade }}"
  values: {{ toJson .Values | quote }}
"#;
    for helm in BOTH {
        let world = World::new();
        world.apply(&config_map("existing", "here"));
        world.apply(
            &object("v1", "Secret", "values").with("/stringData/values.yaml", "{b: hunter2, c: hunter2}"),
        );
        world
            .repo
            .write("Chart.yaml", CHART)
            .write("templates/a.yaml", template)
            .write("own.yaml", "{a: file, b: file}");
        let sync = |c: &str| {
            let values = json!({"valuesFiles": ["own.yaml"], "valuesFrom": [{"secret": "values"}], "values": {"c": c}});
            world.repo.put("moorline.yaml", &[release("shop", json!({"helm": values}))]).push("Set values");
            world.on_repo("diff").tool(helm).run().exits(1).never_mentions(&["hunter2"]);
            world.on_repo("sync").tool(helm).run().exits(0).never_mentions(&["hunter2"]);
            world.get("ConfigMap", "seen")
        };
        let seen = sync("first");
        let served = format!("true {}", world.api.read("/version").json()["minor"].as_str().unwrap());
        assert_eq!(
            [&seen["data"]["found"], &seen["data"]["served"], &seen["data"]["upgrade"]],
            ["here", served.as_str(), "false"]
        );
        assert_eq!(shown_values(&seen), json!({"a": "file", "b": "hunter2", "c": "first"}));
        assert_eq!(sync("second")["data"]["upgrade"], "true");
    }
}
