//! Kustomize, Helm, SOPS and patches, through the real programs.

mod corpus;
mod files;
mod from_cluster;
mod helm;
mod helm_charts;
mod kustomize;
mod lfs;
mod messages;
mod patching;
mod sops;
mod variables;

use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::*;

const CHART: &str = "apiVersion: v2\nname: web\nversion: 1.0.0\n";
/// A template that shows the values it was given.
const SHOWS_VALUES: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: '{{ .Release.Name }}-{{ .Chart.Name }}'}
data: {values: {{ toJson .Values | quote }}}
";

/// A checkout to render, with no cluster.
struct Checkout {
    repo: Repo,
    folder: TempDir,
}

impl Checkout {
    fn of(files: &[(&str, &str)]) -> Checkout {
        let folder = scratch("renderers");
        let repo = Repo::create(folder.path(), "deploy");
        for (path, content) in files {
            repo.write(path, content);
        }
        Checkout { repo, folder }
    }

    fn declare(&self, spec: Value) -> &Checkout {
        self.repo.put("moorline.yaml", &[release("shop", spec)]);
        self
    }

    /// A file beside the repository, which no render may read.
    fn outside(&self, name: &str, content: &str) -> PathBuf {
        write_file(self.folder.path().join("work").join(name), content)
    }

    fn command(&self) -> Invocation {
        offline(&self.repo.work).args(&["render", "."])
    }

    fn render(&self) -> Output {
        self.command().run()
    }

    #[track_caller]
    fn objects(&self) -> Vec<Value> {
        sorted(self.render().exits(0).documents())
    }
}

fn sorted(mut objects: Vec<Value>) -> Vec<Value> {
    let key = |it: &Value| format!("{} {} {}", name_of(it), it["kind"], it["metadata"]["namespace"]);
    objects.sort_by_key(key);
    objects
}

fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(name_of).collect()
}

/// What `SHOWS_VALUES` was given.
fn shown_values(object: &Value) -> Value {
    serde_json::from_str(object["data"]["values"].as_str().unwrap()).unwrap()
}

fn manifest(name: &str) -> String {
    yaml(&[config_map(name, "1")])
}
