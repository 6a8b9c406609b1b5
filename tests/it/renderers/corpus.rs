//! Public projects' kustomizations and charts, from the folder `MOORLINE_CORPUS`, against the programs' own output.

use super::*;

fn entry(name: &str) -> Checkout {
    let corpus =
        PathBuf::from(std::env::var_os("MOORLINE_CORPUS").expect("MOORLINE_CORPUS to name the corpus"));
    let checkout = Checkout::of(&[]);
    checkout.repo.copy_in(&corpus.join(name), ".");
    checkout
}

/// Without Helm's tests, and without what the server owns or takes for absent.
fn wanted(reference: Output) -> Vec<Value> {
    let mut objects = reference.exits(0).documents();
    objects.retain(|it| {
        !it["metadata"]["annotations"]["helm.sh/hook"].as_str().is_some_and(|hook| hook.contains("test"))
    });
    for object in objects.iter_mut().filter_map(Value::as_object_mut) {
        object.remove("status");
        object["metadata"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
        for (key, text) in object.remove("stringData").iter().filter_map(Value::as_object).flatten() {
            let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, text.as_str().unwrap());
            object.entry("data").or_insert(json!({}))[key] = encoded.into();
        }
    }
    sorted(objects)
}

#[track_caller]
fn assert_same(ours: Output, reference: Output, count: usize) {
    let (ours, reference) = (sorted(ours.exits(0).documents()), wanted(reference));
    assert_eq!((names(&ours), ours.len()), (names(&reference), count));
    for (ours, reference) in ours.iter().zip(&reference) {
        assert_eq!(ours, reference);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn kustomizations_render_as_kustomize_builds_them() {
    let tutorial = "documentation/modules/ROOT/examples/minikube/welcome-php-yaml";
    for (name, path, count) in [
        ("kube-prometheus", ".", 131),
        ("online-boutique", "kustomize/tests/memorystore-with-all-components", 49),
        ("podinfo", "deploy/overlays/dev", 10),
        ("podinfo", "deploy/overlays/staging", 10),
        ("podinfo", "deploy/overlays/production", 10),
        ("argocd-tutorial", tutorial, 3),
        ("flux-example", "apps/staging", 3),
        ("flux-example", "apps/production", 3),
        ("flux-example", "infrastructure/controllers", 6),
        ("flux-example", "infrastructure/configs", 3),
    ] {
        let checkout = entry(name);
        let reference = Invocation::new(tools::KUSTOMIZE.path(), &checkout.repo.work).args(&["build", path]);
        assert_same(checkout.declare(json!({"path": path})).render(), reference.run(), count);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn charts_render_as_helm_3_and_helm_4_template_them() {
    for (name, values, count) in [
        ("ingress-nginx", "values.yaml", 18),
        ("podinfo", "values.yaml", 2),
        ("podinfo", "values-prod.yaml", 6),
    ] {
        let (checkout, path) = (entry(name), format!("charts/{name}"));
        let values = format!("{path}/{values}");
        checkout.declare(
            json!({"path": path, "namespace": name, "helm": {"releaseName": name, "valuesFiles": [values]}}),
        );
        let flags = [
            "template",
            name,
            &path,
            "-n",
            name,
            "-f",
            &values,
            "--include-crds",
            "--kube-version",
            "1.34.3",
        ];
        for helm in [tools::HELM_3, tools::HELM] {
            let reference = Invocation::new(helm.path(), &checkout.repo.work).args(&flags);
            assert_same(checkout.command().tool(helm).run(), reference.run(), count);
        }
    }
}
