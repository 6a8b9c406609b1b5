//! kubectl, Flux and Helm on the small workload. Each run is checked to have done its job.

use serde_json::json;

use crate::measure::Cost;
use crate::rig::manifests::{Edit, object};
use crate::rig::runner::Invocation;
use crate::rig::tools::{HELM, KUBECTL, Tool, tool};
use crate::site::{Change, FOLDER, Site, touches_workload};
use crate::workload::{NAMESPACE, SMALL};

pub const FLUX: Tool = tool("flux", "flux", "2.8.8");

fn apply(site: &Site) -> Invocation {
    site.tool(KUBECTL).args(&["apply", "--server-side", "--filename", FOLDER])
}

pub fn kubectl_first_apply(site: &Site) -> Cost {
    let (cost, _, calls) = site.measure(&apply(site), 0);
    assert_eq!(calls.writes().matching(touches_workload).len(), site.shape.objects());
    cost
}

pub fn kubectl_apply(site: &Site, change: &Change) -> Cost {
    let (cost, ..) = site.measure(&apply(site), 0);
    assert_eq!(site.live_setting(&change.app), change.setting);
    cost
}

pub fn kubectl_diff(site: &Site, change: &Change) -> Cost {
    let diff = site.tool(KUBECTL).args(&["diff", "--server-side", "--filename", FOLDER]);
    let (cost, output, _) = site.measure(&diff, 1);
    output.mentions(&[&change.setting]);
    cost
}

/// The objects are applied as Flux's controller would, so that the change is the only difference.
pub fn flux_diff(runs: u8) -> Cost {
    let mut site = Site::new(SMALL);
    let spec = json!({
        "interval": "10m",
        "prune": false,
        "targetNamespace": NAMESPACE,
        "sourceRef": {"kind": "GitRepository", "name": "apps"},
    });
    let kustomization = object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "apps");

    let components = site.tool(FLUX).args(&["install", "--export", "--components=kustomize-controller"]);
    let components = components.run().exits(0).stdout;
    let definition = components.split("\n---\n").find(|it| it.contains("kind: CustomResourceDefinition"));
    let definition = serde_yaml::from_str(definition.expect("Flux's CRD")).unwrap();
    site.plane.api.apply("flux", "", &definition);
    site.plane.api.apply("flux", NAMESPACE, &kustomization.with("/spec", spec));

    let target = ["kustomization", "apps", "--path", FOLDER];
    let built = site.tool(FLUX).arg("build").args(&target).run().exits(0).stdout;
    for document in built.split("---\n").filter(|document| !document.trim().is_empty()) {
        site.plane.api.apply("kustomize-controller", NAMESPACE, &serde_yaml::from_str(document).unwrap());
    }

    let change = site.commit_change();
    let diff = site.tool(FLUX).arg("diff").args(&target).arg("--progress-bar=false");
    let run = |_| {
        let (cost, output, _) = site.measure(&diff, 1);
        assert_eq!(output.stdout.matches("drifted").count(), 1, "{output}");
        output.mentions(&[&change.setting]);
        cost
    };
    Cost::median(&(0..runs).map(run).collect::<Vec<_>>())
}

/// One run: it is the slowest peer, and no target depends on it.
pub fn helm_upgrade() -> Cost {
    let mut site = Site::new(SMALL);
    site.repo.put("Chart.yaml", &[json!({"apiVersion": "v2", "name": "apps", "version": "1.0.0"})]);
    site.repo.write(".helmignore", ".git/\n");
    site.tool(HELM).args(&["install", "apps", "."]).run().exits(0);

    let change = site.commit_change();
    let (cost, ..) = site.measure(&site.tool(HELM).args(&["upgrade", "apps", "."]), 0);
    assert_eq!(site.live_setting(&change.app), change.setting);
    cost
}
