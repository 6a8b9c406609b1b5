use crate::support::*;

fn pod_of(world: &World, selector: &str) -> Value {
    world.api.list("Pod", &world.namespace, selector).pop().unwrap_or_default()
}

fn has_condition(world: &World, kind: &str, name: &str, wanted: &str) -> bool {
    condition(&world.get(kind, name), wanted)["status"] == "True"
}

#[test]
fn a_deployment_rolls_out_and_its_pods_go_with_it() {
    let world = World::new();
    world.apply(&deployment("web", image::GOOD));
    eventually("web to be available", || has_condition(&world, "Deployment", "web", "Available"));

    world.apply(&deployment("web", image::GOOD_V2));
    let images =
        || world.list("Pod").iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect();
    eventually_eq::<Vec<Value>, _>(images, [image::GOOD_V2]);

    world.delete("Deployment", "web");
    eventually("the Pods to go", || world.list("Pod").is_empty());
}

#[test]
fn the_image_name_decides_what_becomes_of_a_pod() {
    let world = World::new();
    world.apply(&deployment("missing", image::MISSING));
    world.apply(&deployment("crashing", image::CRASH_LOOP));
    world.apply(&job("good", image::GOOD));
    world.apply(&job("gated", image::GATED));
    world.apply(&job("bad", image::EXIT_1).logging("connecting\nno such table"));

    let waiting =
        |app| pod_of(&world, app)["status"]["containerStatuses"][0]["state"]["waiting"]["reason"].clone();
    eventually_eq(|| waiting("app=missing"), "ImagePullBackOff");
    eventually_eq(|| waiting("app=crashing"), "CrashLoopBackOff");
    eventually("the good Job to complete", || has_condition(&world, "Job", "good", "Complete"));
    eventually("the bad Job to fail", || has_condition(&world, "Job", "bad", "Failed"));
    assert_eq!(world.kubectl(&["logs", "job/bad", "--tail=1"]).stdout, "no such table\n");

    eventually_eq(|| pod_of(&world, "job-name=gated")["status"]["phase"].clone(), "Running");
    world.open_gate(image::GATED);
    eventually("the gated Job to complete", || has_condition(&world, "Job", "gated", "Complete"));
}

#[test]
fn a_volume_claim_is_bound() {
    let world = World::new();
    world.apply(&volume_claim("data"));
    eventually_eq(|| world.field("PersistentVolumeClaim", "data", "/status/phase"), "Bound");
}

#[test]
fn the_audit_log_has_exactly_one_users_requests() {
    let world = World::new();
    let client = Api::new(&world.plane.url, &world.user.token);
    let path = format!("/api/v1/namespaces/{}/configmaps/a", world.namespace);
    client.read("/version");
    let mark = world.mark();

    world.kubectl(&["create", "configmap", "by-someone-else"]);
    for query in ["&dryRun=All", ""] {
        let path = format!("{path}?fieldManager=test{query}");
        client.try_patch(&path, "apply-patch+yaml", &config_map("a", "1")).unwrap().success();
    }
    web::send(client.request(http::Method::GET, &path).header("impersonate-user", "tenant")).unwrap();

    let calls = world.calls_since(mark);
    assert_eq!((world.calls().len(), calls.len(), calls.dry_runs().len()), (4, 3, 1), "{calls:?}");
    assert_eq!(world.managed_writes_since(mark).resource("configmaps").named("a").len(), 1);
    assert_eq!(calls.impersonating("tenant")[0].code, Some(403));
}

#[test]
fn users_and_service_accounts_have_only_the_rights_they_are_given() {
    let world = World::new();
    world.apply(&service_account("deployer"));
    let path = format!("/api/v1/namespaces/{}/configmaps", world.namespace);
    for user in [world.plane.new_user(), world.plane.service_account(&world.namespace, "deployer")] {
        let client = Api::new(&world.plane.url, &user.token);
        assert_eq!(client.read(&path).status, 403);
        world.apply(&binding("RoleBinding", "reader", "view", &user.name));
        eventually_eq(|| client.read(&path).status, 200);
    }
}

#[test]
fn objects_outlast_a_compaction_and_a_restart_but_their_history_does_not() {
    let world = World::light();
    let old = world.apply(&config_map("a", "1"))["metadata"]["resourceVersion"].take();
    world.apply(&config_map("a", "2"));

    world.plane.compact();
    world.plane.restart_api_server();

    assert_eq!(world.setting("a"), "2");
    let path =
        format!("/api/v1/configmaps?resourceVersionMatch=Exact&resourceVersion={}", old.as_str().unwrap());
    assert_eq!(world.api.read(&path).status, 410);
}

#[test]
fn built_manifests_mean_the_same_to_kubectl() {
    let world = World::new();
    let data = json!({"on": "no", "mode": "0644", "text": "a: b\n# c", "empty": ""});
    let mut objects = app("web", "1");
    objects.push(object("v1", "ConfigMap", "awkward").with("/data", data.clone()));
    world.kubectl(&["apply", "-f", &world.file("all.yaml", yaml(&objects))]);
    assert_eq!(world.field("ConfigMap", "awkward", "/data"), data);
}

#[test]
fn dropping_a_process_ends_its_children_too() {
    let folder = scratch("orphan");
    let pipe = folder.path().join("pipe");
    run(std::process::Command::new("mkfifo").arg(&pipe));
    let script = r#"sleep 600 > "$0" & wait"#;
    let process = Process::spawn(std::process::Command::new("sh").args(["-c", script]).arg(&pipe));
    let reader = std::fs::File::open(&pipe).unwrap();

    drop(process);

    let reading = std::thread::spawn(|| std::io::read_to_string(reader));
    eventually("the grandchild's end of the pipe to close", || reading.is_finished());
}
