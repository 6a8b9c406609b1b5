//! Who may use which route, and what a team sees.

use super::*;
use crate::fleets::{Fleet, two_stages};

const ACTIONS: [&str; 6] = ["approve", "suspend", "rollback", "refresh", "uninstall", "logs"];

/// What a route asks of its caller.
#[derive(Clone, Copy)]
enum Needs {
    Caller,
    OnShop(&'static str),
    OnAll(&'static str),
}

struct Role {
    name: String,
    token: String,
    /// `None` for a caller who is not accepted at all.
    verbs: Option<Vec<&'static str>>,
    has_them_on_all: bool,
}

fn roles(world: &World, other_namespace: &str) -> Vec<Role> {
    let every_verb = [&["get"], &ACTIONS[..]].concat();
    let role = |name: &str, token: &str, verbs: Option<&[&'static str]>, has_them_on_all| Role {
        name: name.to_owned(),
        token: token.to_owned(),
        verbs: verbs.map(<[_]>::to_vec),
        has_them_on_all,
    };
    let user =
        |user: User, verbs: &[&'static str], on_all| role(&user.name, &user.token, Some(verbs), on_all);
    let (state, own) = (&world.state_namespace, &world.namespace);
    let mut roles = vec![
        role("anonymous", "", None, false),
        role("a wrong token", "not-a-token", None, false),
        role("the shared token", SHARED_TOKEN, Some(&["get"]), true),
        user(world.plane.new_user(), &[], false),
        user(user_with(world, VIEWER, state), &["get"], true),
        user(user_with(world, OPERATOR, state), &every_verb, true),
        user(user_with(world, VIEWER, own), &["get"], false),
        user(user_with(world, OPERATOR, own), &every_verb, false),
        user(user_with(world, OPERATOR, other_namespace), &[], false),
        user(user_with_verbs(world, &every_verb, &["deploy.shop"]), &every_verb, false),
        user(user_with_verbs(world, &every_verb, &["deploy.vault"]), &[], false),
    ];
    roles.extend(ACTIONS.map(|verb| user(user_with_verbs(world, &["get", verb], &[]), &["get", verb], true)));
    roles
}

#[test]
fn every_route_answers_every_role_as_its_rights_say() {
    let world = World::new();
    let other = world.unique("other");
    declare(&world, "shop", json!({}), &[talkative("web", image::GOOD, "hello")]);
    declare(&world, "vault", json!({"namespace": other}), &[config_map("a", "1")]);
    world.repo.push("Deploy");
    let daemon = daemon_with_access(&world, json!({}));
    daemon.eventually("the releases", || world.is_ready("shop") && world.is_ready("vault"));

    let shop = |rest: &str| format!("releases/deploy/shop{rest}");
    let (none, preview) = (Some(json!({})), Some(json!({"dryRun": true})));
    let logs = format!("/logs?pod={}", pod_of(&world, &world.namespace, "web"));
    let routes = [
        ("user".to_owned(), None, Needs::Caller),
        ("status".to_owned(), None, Needs::Caller),
        ("releases".to_owned(), None, Needs::Caller),
        (shop(""), None, Needs::OnShop("get")),
        (shop("/diff"), None, Needs::OnShop("get")),
        (shop("/history"), None, Needs::OnShop("get")),
        (shop("/rights"), None, Needs::OnShop("get")),
        (shop("/status"), None, Needs::OnShop("get")),
        (shop("/pods?kind=Deployment&name=web"), None, Needs::OnShop("get")),
        (shop(&logs), None, Needs::OnShop("logs")),
        (shop("/approve"), none.clone(), Needs::OnShop("approve")),
        (shop("/suspend"), none.clone(), Needs::OnShop("suspend")),
        (shop("/resume"), none.clone(), Needs::OnShop("suspend")),
        (shop("/refresh"), none.clone(), Needs::OnShop("refresh")),
        (shop("/rollback"), Some(json!({"revision": 1, "dryRun": true})), Needs::OnShop("rollback")),
        (shop("/uninstall"), preview.clone(), Needs::OnShop("uninstall")),
        ("all/suspend".to_owned(), none.clone(), Needs::OnAll("suspend")),
        ("all/resume".to_owned(), none.clone(), Needs::OnAll("suspend")),
        ("all/refresh".to_owned(), none, Needs::OnAll("refresh")),
        ("repositories/deploy/uninstall".to_owned(), preview, Needs::OnAll("uninstall")),
    ];
    let (roles, mut wrong) = (roles(&world, &other), Vec::new());
    for role in &roles {
        for (route, body, needs) in &routes {
            let expected = match (&role.verbs, needs) {
                (None, _) => 401,
                (Some(_), Needs::Caller) => 200,
                (Some(verbs), Needs::OnShop(verb)) if verbs.contains(verb) => 200,
                (Some(verbs), Needs::OnAll(verb)) if verbs.contains(verb) && role.has_them_on_all => 200,
                _ => 403,
            };
            let reply = call(&daemon, &role.token, route, body.as_ref());
            if reply.status != expected {
                wrong.push(format!(
                    "{} {:?} on {route}: {} {}",
                    role.name, role.verbs, reply.status, reply.body
                ));
            }
        }
        if let Some(verbs) = role.verbs.as_ref().filter(|verbs| !verbs.is_empty()) {
            assert_eq!(call(&daemon, &role.token, &shop("/rights"), None).json()["verbs"], json!(verbs));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));

    // Those who were refused did nothing.
    let history = call(&daemon, SHARED_TOKEN, &shop("/history"), None).json();
    let requests = history["releases"][0]["requests"].as_array().unwrap();
    let mut askers: Vec<_> = requests.iter().map(|it| it["by"].as_str().unwrap()).collect();
    askers.dedup();
    let may_suspend = roles.iter().filter(|role| role.verbs.iter().flatten().any(|verb| *verb == "suspend"));
    assert_eq!(askers, may_suspend.map(|role| &*role.name).collect::<Vec<_>>());

    let operator = &roles[5].token;
    let from_elsewhere = |header| {
        let headers = [("authorization", &*format!("Bearer {operator}")), header];
        daemon.post(&format!("/api/v1/{}", shop("/suspend")), &headers, "").status
    };
    assert_eq!(from_elsewhere(("sec-fetch-site", "cross-site")), 403);
    assert_eq!(from_elsewhere(("origin", "https://other.example.com")), 403);
    assert!(world.is_ready("shop"));
    assert!(roles.iter().all(|role| role.token.is_empty() || !daemon.logs().contains(&role.token)));
}

#[test]
fn a_team_sees_only_its_own_releases_and_pods() {
    let world = World::new();
    let other = world.unique("other");
    world.apply(&service_account("deployer"));
    let account = format!("system:serviceaccount:{}:deployer", world.namespace);
    world.apply(&binding("RoleBinding", "deployer", "cluster-admin", &account));
    let shop = |version: &str| {
        let spec = json!({"dependsOn": ["vault"], "serviceAccount": "deployer"});
        declare(&world, "shop", spec, &[talkative("web", image::GOOD, "one\ntwo"), config_map("a", version)]);
    };
    shop("1");
    declare(&world, "vault", json!({"namespace": other}), &[talkative("safe", image::GOOD, "private")]);
    world.repo.push("Deploy");
    let daemon = daemon_with_access(&world, json!({}));
    daemon.eventually("the release", || world.is_ready("shop"));
    let team = user_with(&world, OPERATOR, &world.namespace);
    let get = |route: &str| call(&daemon, &team.token, route, None);

    let pod = pod_of(&world, &world.namespace, "web");
    let event = object("v1", "Event", "pulled")
        .with(
            "/involvedObject",
            json!({"kind": "Pod", "namespace": world.namespace, "name": pod, "uid": world.uid("Pod", &pod)}),
        )
        .with("/reason", "Pulled");
    world.apply(&event);
    // It has the Deployment's labels, and another owner.
    let owner = json!([{"apiVersion": "v1", "kind": "ServiceAccount", "name": "deployer", "uid": world.uid("ServiceAccount", "deployer"), "controller": true}]);
    let lookalike = object("v1", "Pod", "lookalike")
        .with("/metadata/labels/app", "web")
        .with("/metadata/ownerReferences", owner);
    world.apply(&lookalike.with("/spec/containers", json!([{"name": "main", "image": image::GOOD}])));
    let mark = world.mark();
    let pods = get("releases/deploy/shop/pods?kind=Deployment&name=web").success().json()["pods"].take();
    assert_eq!((pods.as_array().unwrap().len(), &pods[0]["name"]), (1, &json!(pod)));
    assert_eq!(pods[0]["events"][0]["reason"], "Pulled");
    assert_eq!(
        get(&format!("releases/deploy/shop/logs?pod={pod}&lines=1")).success().json()["log"]
            .as_str()
            .unwrap()
            .trim(),
        "two"
    );
    for resource in ["pods", "events"] {
        let reads = world.calls_since(mark).resource(resource).in_namespace(&world.namespace);
        assert!(!reads.0.is_empty() && reads.impersonating(&account).0.len() == reads.0.len(), "{resource}");
    }
    let foreign = format!("pod={}&namespace={other}", pod_of(&world, &other, "safe"));
    for query in ["pod=lookalike", &foreign] {
        assert_eq!(get(&format!("releases/deploy/shop/logs?{query}")).status, 404, "{query}");
    }

    shop("2");
    world.repo.write("vault/broken.yaml", "a: [").push("Change");
    daemon.eventually("the wait", || world.release_status("shop")["status"]["phase"] == "Waiting");
    let assert_shows_only_shop = || {
        for route in ["releases", "status", "releases/deploy/shop", "releases/deploy/shop/diff"] {
            let body = get(route).success().body;
            assert!(
                body.contains("deploy/shop") && !body.contains("vault") && !body.contains(&other),
                "{body}"
            );
        }
    };
    assert_shows_only_shop();
    assert!(call(&daemon, SHARED_TOKEN, "releases/deploy/shop", None).body.contains("release vault"));
    world.repo.write("vault/moorline.yaml", "kind: [").push("Break");
    daemon.eventually("the problem", || get("releases").json()["repositories"][0]["problem"].is_string());
    assert_shows_only_shop();
    let refreshed = call(&daemon, &team.token, "releases/deploy/shop/refresh", Some(&json!({}))).body;
    assert!(!refreshed.contains("vault"), "{refreshed}");
    let refusal = |name: &str| {
        let reply = get(&format!("releases/deploy/{name}"));
        (reply.status, reply.body.replace(name, "NAME"))
    };
    assert_eq!(refusal("vault"), refusal("absent"));

    // An action asks the cluster anew, whatever it answered a moment ago.
    assert!(get("releases/deploy/shop/rights").body.contains("suspend"));
    world.delete("RoleBinding", &team.name);
    let revoked = std::time::Instant::now();
    eventually_eq(|| get(&format!("releases/deploy/shop/logs?pod={pod}")).status, 403);
    assert!(revoked.elapsed() < Duration::from_secs(5));
}

#[test]
fn a_namespace_s_rights_end_at_its_cluster_and_a_fleet_needs_every_unit() {
    let fleet = Fleet::new();
    let world = &fleet.world;
    fleet.declare(two_stages(), "1");
    let daemon = daemon_with_access(world, json!({"clusters": fleet.clusters}));
    daemon.eventually("the fleet", || fleet.phases() == ["Ready"; 3]);
    let suspend = |user: &User, name: &str| {
        call(&daemon, &user.token, &format!("releases/deploy/{name}/suspend"), Some(&json!({}))).status
    };

    // The canary is the cluster that holds the state, under a name.
    let team = user_with(world, OPERATOR, &world.namespace);
    let list = call(&daemon, &team.token, "releases", None).json();
    assert_eq!(
        list["releases"].as_array().unwrap().iter().map(|it| &it["name"]).collect::<Vec<_>>(),
        ["deploy/shop@canary"]
    );
    assert_eq!(
        [suspend(&team, "shop"), suspend(&team, "shop@eu"), suspend(&team, "shop@canary")],
        [403, 403, 200]
    );
    assert_eq!(fleet.phases(), ["Suspended", "Ready", "Ready"]);

    let units = ["deploy.shop.canary", "deploy.shop.eu", "deploy.shop.us"];
    assert_eq!(suspend(&user_with_verbs(world, &["suspend"], &units[..2]), "shop"), 403);
    assert_eq!(suspend(&user_with_verbs(world, &["suspend"], &units), "shop"), 200);
    eventually_eq(|| fleet.phases(), ["Suspended"; 3]);
}

#[test]
fn a_review_that_fails_means_no_and_so_does_a_config_without_access() {
    let mut world = World::new();
    install_roles(&world);
    let operator = user_with(&world, OPERATOR, &world.state_namespace);
    // It may do all that deploying takes, and may review nothing.
    let limited = user_with(&world, "cluster-admin", &world.state_namespace);
    world.apply(&binding("RoleBinding", "daemon", "cluster-admin", &limited.name));
    world.repo.put("a.yaml", &[config_map("a", "1")]);
    world.deploy();
    let name = limited.name.clone();
    world.act_as(limited);
    let daemon = daemon_with_access(&world, json!({}));
    let suspend = |token: &str| call(&daemon, token, "releases/deploy/deploy/suspend", Some(&json!({})));
    let assert_refused = |cause: &str| {
        eventually(cause, || suspend(&operator.token).body.contains(cause));
        for reply in [suspend(&operator.token), call(&daemon, &operator.token, "releases", None)] {
            assert!(reply.status == 503 && !reply.body.contains("deploy/deploy"), "{reply:?}");
        }
    };
    assert_refused("tokenreviews");
    let role = world.unique("token-reviews");
    let rule =
        json!({"apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"], "verbs": ["create"]});
    world.apply(&rbac("ClusterRole", &role).with("/rules", json!([rule])));
    world.apply(&binding("ClusterRoleBinding", &role, &role, &name));
    assert_refused("subjectaccessreviews");

    world.file("config/config.yaml", "{}");
    daemon.wait_for_log("reloaded the config");
    for token in ["", SHARED_TOKEN, &operator.token] {
        assert_eq!(suspend(token).status, 403);
        assert_eq!(call(&daemon, token, "releases/deploy/deploy/logs?pod=a", None).status, 403);
    }
    assert_eq!(
        call(&daemon, SHARED_TOKEN, "releases/deploy/deploy", None).success().json()["suspension"],
        Value::Null
    );
}
