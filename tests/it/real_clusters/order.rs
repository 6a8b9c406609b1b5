//! Objects that need others to be there, or to have changed, and releases that need others to stay.

use super::*;

#[test]
fn an_object_goes_in_after_what_it_cannot_exist_without() {
    let world = World::new();
    let token = |account: &str| {
        object("v1", "Secret", &format!("a-{account}"))
            .with("/type", "kubernetes.io/service-account-token")
            .annotated("kubernetes.io/service-account.name", account)
    };
    let accounts = (0..40).map(|number| format!("robot-{number}"));
    let mut objects: Vec<_> = accounts.flat_map(|name| [token(&name), service_account(&name)]).collect();
    let class =
        object("storage.k8s.io/v1", "StorageClass", &world.unique("fast")).with("/provisioner", "a.io/b");
    objects.extend([class, volume_claim("a"), idle("a"), service("web")]);
    declare(&world, "shop", json!({}), &objects);
    let mark = world.mark();

    world.deploy();

    let writes = world.managed_writes_since(mark);
    let order: Vec<_> = writes.iter().map(|call| &*call.resource).collect();
    for (first, then) in [
        ("serviceaccounts", "secrets"),
        ("storageclasses", "persistentvolumeclaims"),
        ("services", "deployments"),
    ] {
        let last = order.iter().rposition(|it| *it == first).unwrap();
        assert!(Some(last) < order.iter().position(|it| *it == then), "{order:?}");
    }
    assert_eq!(world.managed("Secret").len(), 40);
    world.assert_converged();
}

#[test]
fn a_node_port_passes_from_one_service_to_another() {
    let world = World::new();
    // The server hands out these lowest ports only when all others are taken.
    let at =
        |name, port: u16| service(name).with("/spec/type", "NodePort").with("/spec/ports/0/nodePort", port);
    declare(&world, "shop", json!({}), &[at("b", 30061), at("c", 30062)]);
    declare(&world, "blog", json!({}), &[service("d")]);
    world.deploy();

    declare(&world, "shop", json!({}), &[at("b", 30062), at("c", 30061), config_map("new", "1")]);
    world.repo.push("Swap, which no order allows");
    world.sync().exits(2).mentions(&["already allocated"]).has_steps(&[]);

    declare(&world, "shop", json!({}), &[at("a", 30061), at("b", 30062), service("c")]);
    deploys(&world, &["create Service/a", "update Service/b", "update Service/c"]);

    declare(&world, "shop", json!({}), &[at("a", 30063), at("b", 30062), service("c")]);
    declare(&world, "blog", json!({}), &[at("d", 30061)]);
    deploys(&world, &["update Service/a", "update Service/d"]);
    assert_eq!(world.field("Service", "d", "/spec/ports/0/nodePort"), 30061);
}

#[test]
fn a_claim_grows_with_the_commit_that_lets_its_class_expand() {
    let world = World::new();
    let name = world.unique("disks");
    let version = |expands: bool, size: &str| {
        let class = object("storage.k8s.io/v1", "StorageClass", &name).with("/provisioner", "a.io/b");
        let claim = volume_claim("data").with("/spec/storageClassName", &*name);
        let objects = [
            class.with("/allowVolumeExpansion", expands),
            claim.with("/spec/resources/requests/storage", size),
        ];
        declare(&world, "shop", json!({}), &objects);
    };
    version(false, "1Gi");
    world.deploy();

    version(true, "2Gi");

    deploys(&world, &["update PersistentVolumeClaim/data", &format!("update StorageClass/{name}")]);
}

#[test]
fn admission_is_asked_again_once_the_object_that_it_judges_by_has_changed() {
    const ADMISSION: &str = "admissionregistration.k8s.io/v1";
    let world = World::new();
    let name = world.unique("capped");
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["*"], "resources": ["deployments"]});
    let policy = object(ADMISSION, "ValidatingAdmissionPolicy", &name)
        .with("/spec/paramKind", json!({"apiVersion": "v1", "kind": "ConfigMap"}))
        .with("/spec/matchConstraints/resourceRules", json!([rule]))
        .with("/spec/validations", json!([{"expression": "object.spec.replicas <= int(params.data.key)"}]));
    let bound = object(ADMISSION, "ValidatingAdmissionPolicyBinding", &name)
        .with("/spec/policyName", &*name)
        .with("/spec/validationActions", json!(["Deny"]))
        .with("/spec/paramRef", json!({"name": "most", "parameterNotFoundAction": "Allow"}))
        .with(
            "/spec/matchResources/namespaceSelector/matchLabels/kubernetes.io~1metadata.name",
            &*world.namespace,
        );
    let version = |most, replicas: u32| {
        let objects = [
            policy.clone(),
            bound.clone(),
            config_map("most", most),
            idle("web").with("/spec/replicas", replicas),
        ];
        declare(&world, "shop", json!({"health": {"wait": false}}), &objects);
    };
    version("0", 0);
    world.deploy();
    version("0", 1);
    world.repo.push("Exceed the cap");
    eventually("the policy to count", || world.diff().code == Some(2));

    version("1", 1);
    let class = object("node.k8s.io/v1", "RuntimeClass", &name).with("/handler", "runc");
    let spec = json!({"runtimeClassName": name, "containers": [{"name": "main", "image": image::GOOD}]});
    world.repo.put("shop/pod.yaml", &[class, object("v1", "Pod", "a").with("/spec", spec)]);

    let class = format!("create RuntimeClass/{name}");
    deploys(&world, &["update ConfigMap/most", "update Deployment/web", &class, "create Pod/a"]);
}

#[test]
fn a_missing_namespace_is_created_for_an_object_whose_crd_comes_with_it() {
    let world = World::new();
    let (kind, home) = (world.custom_kind("Widget"), world.unique("shop"));
    let version = |widget| declare(&world, "shop", json!({"namespace": home}), &[kind.definition(), widget]);

    version(kind.instance("a", json!({})).in_namespace(&world.unique("misspelt")));
    world.repo.push("Name a namespace that nothing makes");
    world.sync().exits(2).mentions(&["misspelt does not exist"]).has_steps(&[]);

    version(kind.instance("a", json!({})));
    let crd = format!("create CustomResourceDefinition/{}", kind.name());
    deploys(&world, &[&format!("create Namespace/{home}"), &crd, "create Widget/a"]);
}

#[test]
fn a_tenant_goes_before_its_account_role_and_binding() {
    let world = World::new();
    let role =
        rbac("Role", "all").with("/rules", json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]));
    let mut access = vec![config_map("platform", "1")];
    for name in ["blog", "shop"] {
        let bound = binding("RoleBinding", name, "all", "").with("/roleRef/kind", "Role");
        access.extend([
            service_account(name),
            bound.with("/subjects", json!([{"kind": "ServiceAccount", "name": name}])),
        ]);
    }
    access.push(role);
    declare(&world, "access", json!({}), &access);
    world.deploy();
    declare(&world, "blog", json!({"serviceAccount": "blog"}), &[idle("blog"), config_map("blog", "1")]);
    declare(&world, "shop", json!({"serviceAccount": "shop"}), &[volume_claim("data")]);
    world.repo.push("Add tenants");
    eventually("the bindings to count", || world.diff().code == Some(1));
    world.sync().exits(0);

    world.repo.remove("access").remove("blog").remove("shop");
    declare(&world, "other", json!({}), &[]);
    world.repo.push("Remove all");

    let steps = [
        "delete ConfigMap/blog",
        "delete ConfigMap/platform",
        "delete Deployment/blog",
        "delete RoleBinding/blog",
        "delete ServiceAccount/blog",
        "hold PersistentVolumeClaim/data",
    ];
    world.diff().has_steps(&steps);
    world.sync().exits(1).has_steps(&steps).mentions(&["release shop, whose account needs it"]);
    world.sync_with(&["--approve"]).exits(0).has_steps(&[
        "delete PersistentVolumeClaim/data",
        "delete Role/all",
        "delete RoleBinding/shop",
        "delete ServiceAccount/shop",
    ]);
}
