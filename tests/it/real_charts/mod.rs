//! What Helm accepts and keeps working, moorline does too.

mod dependencies;
mod lookup;
mod names;
mod revisions;

use crate::support::*;

const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";
const HELMS: [tools::Tool; 2] = [tools::HELM, tools::HELM_3];

/// The release `shop`, of a chart in `chart/` with one template.
fn declare_chart(world: &World, values: Value, template: &str) {
    world
        .repo
        .put("moorline.yaml", &[release("shop", json!({"path": "chart", "helm": {"values": values}}))])
        .write("chart/Chart.yaml", CHART)
        .write("chart/templates/all.yaml", template);
}

#[track_caller]
fn run_with(world: &World, verb: &str, helm: tools::Tool) -> Output {
    world.on_repo(verb).args(&["-o", "json"]).tool(helm).run()
}
