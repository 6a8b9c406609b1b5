//! Clusters that join a fleet or leave it.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

#[test]
fn a_label_typo_deletes_nothing_until_it_is_approved() {
    let fleet = Fleet::new();
    let kept = config_map("kept", "1").annotated("state", "up").annotated("moorline.dev/prune", "never");
    let objects = [config_map("web", "1"), kept];
    fleet.declare_with(json!({"clusters": "env=prod"}), &objects).sync().exits(0);
    let uids = fleet.uids();

    // With `prune: never` it would otherwise give up its objects and its history.
    fleet.declare_with(json!({"clusters": "env=prod", "prune": "never"}), &objects).sync().exits(0);
    let typo =
        fleet.declare_with(json!({"clusters": "env=prdo", "prune": "never"}), &objects).sync().exits(1);
    assert!(typo.steps().iter().all(|step| step.action == "hold"), "{typo}");
    typo.mentions(&["no longer selects this cluster", "selects no cluster with \"env=prdo\""]);
    fleet.declare_with(json!({"clusters": "env=prod"}), &objects).sync().exits(0).has_steps(&[]);
    assert_eq!((fleet.uids(), revisions(&fleet, "shop@eu")), (uids, vec![1]));

    fleet.declare_with(json!({"clusters": "ring=0"}), &objects).sync().exits(1);
    fleet.run(&["approve", "shop@eu", "--yes"]).exits(0);
    assert_eq!(fleet.versions(), ["1", "-", "1"]);
    fleet.run(&["approve", "shop", "--yes"]).exits(0);
    assert_eq!(fleet.versions(), ["1", "-", "-"]);
    assert_eq!(fleet.find(US, "ConfigMap", "kept")["data"]["key"], "1");
    fleet.sync().exits(0).has_steps(&[]);
}

#[test]
fn a_typo_on_the_canary_keeps_the_next_commit_from_the_rest_until_it_is_approved() {
    let mut fleet = Fleet::new();
    fleet.declare(two_stages(), "1").sync().exits(0);
    fleet.clusters[CANARY]["labels"] = json!({"rnig": "0"});
    fleet.declare(two_stages(), "2").sync().exits(1).mentions(&["approve` the removal of shop@canary"]);
    assert_eq!(fleet.versions(), ["1"; 3]);
    fleet.run(&["sync", "--approve"]).exits(0);
    assert_eq!(fleet.versions(), ["-", "2", "2"]);
}

#[test]
fn a_new_cluster_gets_what_its_stage_was_given_and_a_suspended_fleet_s_suspension() {
    let mut fleet = Fleet::new();
    let us = fleet.clusters.remove(US);
    fleet.declare(two_stages(), "1").sync().exits(0);
    fleet.declare(two_stages(), "bad").sync().exits(1);
    fleet.run(&["suspend", "shop"]).exits(0);

    fleet.clusters.push(us);
    fleet.sync().exits(1);
    assert_eq!(fleet.phases(), ["Suspended"; 3]);
    fleet.run(&["resume", "shop"]);
    fleet.sync().exits(1);
    assert_eq!(fleet.versions(), ["bad", "1", "1"]);
    assert_eq!(fleet.status(US)["commit"], fleet.status(EU)["commit"]);
}

#[test]
fn selectors_see_only_the_allowed_clusters() {
    let mut fleet = Fleet::new();
    fleet.settings = json!({"allowedClusters": ["eu"]});
    fleet.declare(json!({"clusters": ""}), "1").sync().exits(0).never_mentions(&["shop@us", "shop@canary"]);
    assert_eq!(fleet.versions(), ["-", "1", "-"]);
}

#[test]
fn two_names_for_one_cluster_do_not_fight_over_an_object() {
    let mut fleet = Fleet::new();
    fleet.declare(json!({"clusters": "ring=1"}), "1").sync().exits(0);
    fleet.clusters.push(fleet.clusters[EU].clone().with("/name", "europe"));
    fleet.sync().exits(2).has_steps(&[]).mentions(&["shop@eu has it, so two names stand for one cluster"]);
}

fn cluster_secret(name: &str, labels: Value, data: &[(&str, String)]) -> Value {
    let data = Value::from_iter(data.iter().map(|(key, text)| (*key, BASE64_STANDARD.encode(text))));
    object("v1", "Secret", name).with("/metadata/labels", labels.with("/fleet", "main")).with("/data", data)
}

#[test]
fn clusters_are_found_as_secrets_and_followed() {
    let fleet = Fleet::new();
    let (world, [eu, us]) = (&fleet.world, &fleet.others);
    let read = |path: &std::path::Path| std::fs::read_to_string(path).unwrap();
    let mut kubeconfig: Value = serde_yaml::from_str(&read(&eu.kubeconfig)).unwrap();
    let ca = BASE64_STANDARD.encode(read(&PKI.ca_file));
    kubeconfig["clusters"][0]["cluster"] = json!({"server": eu.plane.url, "certificate-authority-data": ca});
    let of_cluster_api = |name: &str, kubeconfig: &Value| {
        let labels = json!({"cluster.x-k8s.io/cluster-name": name, "env": "prod"});
        cluster_secret(&format!("{name}-kubeconfig"), labels, &[("value", kubeconfig.to_string())])
    };
    world.apply(&of_cluster_api("eu", &kubeconfig).annotated("vars.moorline.dev/ZONE", "europe"));
    let marker = world.path("plugin-ran");
    let plugin = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [marker]}});
    world.apply(&of_cluster_api("cloud", &kubeconfig.clone().with("/users/0/user", plugin)));

    let repository = json!({"url": world.repo.url(), "namespace": world.namespace, "poll": "1h"});
    let from = json!([{"namespace": world.namespace, "selector": "fleet=main"}]);
    let config =
        world.file("secrets.yaml", yaml(&[json!({"repositories": [repository], "clustersFrom": from})]));
    fleet.declare(json!({"clusters": "env=prod", "vars": {}}), "${CLUSTER_NAME} in ${ZONE}");
    world.run(&["sync", "--config", &config]).exits(0).mentions(&["cloud-kubeconfig", "plugin"]);
    assert_eq!(fleet.versions(), ["-", "eu in europe", "-"]);

    let daemon = world.moorline(&["run", "--config", &config]).daemon();
    daemon.wait_for_log("read the source");
    let login = json!({"bearerToken": us.user.token, "tlsClientConfig": {"caData": ca}});
    let data = [("name", "us".to_owned()), ("server", us.plane.url.clone()), ("config", login.to_string())];
    let labels = json!({"argocd.argoproj.io/secret-type": "cluster", "env": "prod"});
    world.apply(&cluster_secret("cluster-us", labels, &data).annotated("vars.moorline.dev/ZONE", "america"));
    daemon.eventually("the new cluster", || fleet.versions()[US] == "us in america");

    world.edit("Secret", "cluster-us", json!({"metadata": {"labels": {"env": "test"}}}));
    daemon.eventually("the hold", || fleet.status(US)["held"] == 1);
    assert_eq!(fleet.versions(), ["-", "eu in europe", "us in america"]);
    daemon.terminate().never_mentions(&[&us.user.token, &eu.user.token]);
    assert!(!marker.exists());
}
