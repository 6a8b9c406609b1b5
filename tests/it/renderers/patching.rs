//! A release's `components` and `images`, and `helm.crds: skip`.

use super::*;

const COMPONENT: &str = "
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [backup.yaml]
patches:
  - target: {kind: Deployment}
    patch: '- {op: add, path: /spec/paused, value: true}'
";

#[test]
fn components_and_images_apply_after_any_renderer() {
    let (web, backup) = (yaml(&[deployment("web", "shop:1")]), yaml(&[config_map("backup", "${TAG}")]));
    let renderers: [&[(&str, &str)]; 3] = [
        &[("web.yaml", &web)],
        &[("web.yaml", &web), ("kustomization.yaml", "resources: [web.yaml]")],
        &[("templates/web.yaml", &web), ("Chart.yaml", CHART)],
    ];
    for files in renderers {
        let component = [("backup/kustomization.yaml", COMPONENT), ("backup/backup.yaml", &backup)];
        let checkout = Checkout::of(&[files, &component].concat());
        let images = json!([{"name": "shop", "newName": "example.com/shop", "newTag": "${TAG}"}]);
        let spec = json!({"components": ["backup"], "images": images, "vars": {"TAG": "2.4"}});
        let output = checkout.declare(spec).render().exits(0).mentions(&["backup/backup.yaml", "web.yaml"]);

        let wanted = deployment("web", "example.com/shop:2.4").with("/spec/paused", true);
        assert_eq!(sorted(output.documents()), [config_map("backup", "2.4"), wanted]);
    }
}

#[test]
fn a_component_stays_inside_the_repository_and_a_patch_can_opt_an_object_out() {
    let checkout = Checkout::of(&[("script.yaml", &yaml(&[config_map("script", "${HOME}")]))]);
    checkout.outside("component/kustomization.yaml", COMPONENT);
    let outside = checkout.declare(json!({"components": ["../component"]})).render();
    outside.exits(2).mentions(&["spec.components", "outside the repository"]);

    let patch = yaml(&[object("v1", "ConfigMap", "script").annotated("moorline.dev/substitute", "disabled")]);
    let objects = checkout.declare(json!({"vars": {}, "patches": [{"patch": patch}]})).objects();
    assert_eq!(objects[0]["data"]["key"], "${HOME}");
}

#[test]
fn crds_can_be_skipped() {
    let crd = yaml(&[CustomKind { group: "example.com".into(), kind: "Widget".into() }.definition()]);
    let template = yaml(&[config_map("size", "{{ len (.Files.Get `crds/widget.yaml`) }}")]);
    let checkout =
        Checkout::of(&[("Chart.yaml", CHART), ("crds/widget.yaml", &crd), ("templates/a.yaml", &template)]);
    assert_eq!(checkout.declare(json!({})).objects().len(), 2);
    let objects = checkout.declare(json!({"helm": {"crds": "skip"}})).objects();
    assert_eq!(objects, [config_map("size", &crd.len().to_string())]);
}
