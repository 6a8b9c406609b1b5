//! The objects of `helmCharts` on their way through kustomize.

use std::sync::Arc;

use serde_json::Value;

use super::HelmChart;
use crate::{
    manifest::{Object, to_yaml},
    render::objects::Batch,
};

/// kustomize marks what its own Helm support makes, and newer versions leave the namespace of those alone.
const HELM_GENERATED: &str = "internal.config.kubernetes.io/helm-generated";
/// An object's place among those of all the charts, by which it is known again whatever kustomize changes.
const POSITION: &str = "internal.moorline.dev/chart-object";

#[derive(Default)]
pub struct ChartObjects(pub Vec<Arc<Object>>);

impl ChartObjects {
    /// Adds a chart's objects, and gives the file that kustomize reads them from.
    pub fn add(&mut self, chart: &HelmChart, batch: &Batch) -> String {
        let mut documents = Vec::new();
        for object in &batch.objects {
            let mut value = object.to_value();
            if chart.skips_hooks && value["metadata"]["annotations"]["helm.sh/hook"].is_string() {
                continue;
            }
            value["metadata"]["annotations"][HELM_GENERATED] = "true".into();
            value["metadata"]["annotations"][POSITION] = self.0.len().to_string().into();
            documents.push(to_yaml(&value));
            self.0.push(object.clone());
        }
        documents.join("---\n")
    }

    /// The chart's object that kustomize made this one from. Takes the marks off.
    pub fn trace(&self, object: &mut Value) -> Option<&Object> {
        let metadata = object.get_mut("metadata").filter(|_| !self.0.is_empty())?.as_object_mut()?;
        let annotations = metadata.get_mut("annotations")?.as_object_mut()?;
        let position = annotations.remove(POSITION)?;
        annotations.remove(HELM_GENERATED);
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
        self.0.get(position.as_str()?.parse::<usize>().ok()?).map(|object| &**object)
    }
}
