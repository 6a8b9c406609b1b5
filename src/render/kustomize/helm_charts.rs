//! A kustomization's `helmCharts`. moorline fetches and renders them, and kustomize gets their objects as files.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{
    references::same_key,
    walk::{Base, Walk, relative},
};
use crate::{
    config::{Namespace, VersionRange},
    manifest::{Node, RepoPath, to_yaml},
    release::{self, Crds, Source, has_credentials, is_helm_name},
    render::{
        helm::{Chart, Form, Install},
        input::{Input, LabelledTree, Role},
    },
};

/// What Helm calls a release that is given no name.
const DEFAULT_RELEASE_NAME: &str = "release-name";

pub struct HelmChart {
    pub chart: Chart,
    pub install: Install,
    pub skips_hooks: bool,
    /// Where its objects go in the stage.
    pub file: RepoPath,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Globals {
    chart_home: Option<String>,
    /// Helm gets no configuration, as it fetches nothing.
    #[serde(rename = "configHome")]
    _config_home: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Entry {
    name: String,
    version: Option<String>,
    repo: Option<String>,
    release_name: Option<String>,
    namespace: Option<String>,
    values_file: Option<String>,
    values_inline: Map<String, Value>,
    values_merge: ValuesMerge,
    additional_values_files: Vec<String>,
    #[serde(rename = "includeCRDs", alias = "includeCrds")]
    include_crds: bool,
    skip_hooks: bool,
    api_versions: Vec<String>,
    kube_version: Option<String>,
    devel: bool,
    /// A chart's tests are never deployed.
    #[serde(rename = "skipTests")]
    _skip_tests: bool,
    #[serde(rename = "debug")]
    _debug: bool,
}

/// How `valuesInline` relates to `valuesFile`.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum ValuesMerge {
    /// The inline values win.
    #[default]
    Override,
    /// The file wins.
    Merge,
    Replace,
}

/// A chart's folder, and where kustomize would have it.
struct Found {
    place: LabelledTree,
    folder: RepoPath,
    form: Form,
    /// Relative to the kustomization.
    local_path: String,
}

impl Walk<'_> {
    /// Takes the charts out of a kustomization, and lists a file for each among its resources.
    pub(super) fn helm_charts(
        &mut self,
        base: &Base,
        kustomization: &mut Value,
        at: &dyn Fn(&str) -> String,
    ) {
        let Some(fields) = kustomization.as_object_mut() else { return };
        let globals = self.parse::<Globals>(take(fields, "helmGlobals"), &at("/helmGlobals"));
        let entries = self.parse::<Vec<Value>>(take(fields, "helmCharts"), &at("/helmCharts"));
        let Some((globals, entries)) = globals.zip(entries).filter(|(_, entries)| !entries.is_empty()) else {
            return;
        };
        if self.collector.dialect.refuses_helm_charts {
            let cause = "helmCharts needs --enable-helm in kustomize.buildOptions of argocd-cm";
            return self.collector.problems.add(format!("{}: {cause}", at("/helmCharts")));
        }
        let resources = self.parse::<Vec<Value>>(take(fields, "resources"), &at("/resources"));
        let (mut resources, home) = (resources.unwrap_or_default(), globals.chart_home.as_deref());
        for (index, entry) in entries.into_iter().enumerate() {
            let at = format!("{}: helmCharts", at(&format!("/helmCharts/{index}")));
            if self.collector.count_entry()
                && let Some(entry) = self.parse(entry, &at)
                && let Some(chart) = self.helm_chart(base, home.unwrap_or("charts"), entry, &at)
            {
                resources.push(relative(&base.staged, &chart.file).into());
                self.charts.push(chart);
            }
        }
        fields.insert("resources".into(), resources.into());
    }

    /// A value of the wrong type is not quoted: it may be a secret.
    fn parse<T: Default + DeserializeOwned>(&mut self, mut value: Value, at: &str) -> Option<T> {
        match &mut value {
            Value::Null => return Some(T::default()),
            Value::Object(fields) => fields.retain(|_, field| !field.is_null()),
            _ => {}
        }
        let parsed = serde_path_to_error::deserialize(value).map_err(|error| {
            let message = error.inner().to_string();
            match message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid type")) {
                Some((_, expected)) => format!("{}: must be {expected}", error.path()),
                None => message,
            }
        });
        self.collector.check(at, parsed)
    }

    fn helm_chart(&mut self, base: &Base, home: &str, mut entry: Entry, at: &str) -> Option<HelmChart> {
        entry.namespace = entry.namespace.filter(|name| !name.is_empty()).or_else(|| self.namespace.clone());
        let Entry { version, repo, release_name, namespace, values_file, additional_values_files, .. } =
            &mut entry;
        let optional = [version, repo, release_name, namespace, values_file].into_iter().flatten();
        for text in optional.chain(additional_values_files) {
            *text = self.collector.fill_setting(text, at)?;
        }
        let release_name = entry.release_name.take().unwrap_or_else(|| DEFAULT_RELEASE_NAME.to_owned());
        if !is_helm_name(&release_name) {
            let cause = "releaseName must be at most 53 lower-case letters, digits, dashes and dots";
            return self.collector.check(at, Err(cause));
        }
        let namespace = entry.namespace.as_deref().map(str::parse::<Namespace>).transpose();
        let namespace = self.collector.check(at, namespace)?;
        let found = self.find_chart(base, home, &entry, at)?;
        let install = Install {
            release_name,
            namespace,
            crds: if entry.include_crds { Crds::Apply } else { Crds::Skip },
            values_files: self.values_files(base, &found, &entry, at)?,
            inline_values: Map::new(),
            kube_version: entry.kube_version,
            api_versions: entry.api_versions,
        };
        let name = found.place.name(&found.folder);
        let chart = Chart::walk_as(self.collector, &found.place, &found.folder, (found.form, name), &install);
        let file = RepoPath::default().child("charts").child(&format!("{}.yaml", self.charts.len()));
        Some(HelmChart { chart, install, skips_hooks: entry.skip_hooks, file })
    }

    /// As for kustomize, a copy in the repository is used whatever its version.
    fn find_chart(&mut self, base: &Base, home: &str, entry: &Entry, at: &str) -> Option<Found> {
        let (name, home) = (&entry.name, home.trim_end_matches('/'));
        if name.is_empty() {
            return self.collector.check(at, Err("a chart needs a name"));
        }
        let local_path = match (&entry.repo, &entry.version) {
            (Some(_), Some(version)) => format!("{home}/{name}-{version}/{name}"),
            _ => format!("{home}/{name}"),
        };
        let is_local = !matches!(base.place.tree.find(base.folder, &local_path), Ok(None));
        let Some(repo) = entry.repo.as_deref().filter(|_| !is_local) else {
            let folder = self.collector.resolve(base.place, base.folder, &local_path, at)?.path;
            return Some(Found { place: base.place.clone(), folder, form: Form::Folder, local_path });
        };
        let chart = self.collector.check(at, remote_chart(repo, entry))?;
        let label = format!("{}/{name}", repo.trim_end_matches('/'));
        let place = self.collector.remote(Source { chart: Some(chart), ..Source::default() }, &label, at)?;
        Some(Found { place, folder: RepoPath::default(), form: Form::Package, local_path })
    }

    /// From the weakest to the strongest.
    fn values_files(&mut self, base: &Base, chart: &Found, entry: &Entry, at: &str) -> Option<Vec<Input>> {
        let mut inline = entry.values_inline.clone();
        if !matches!(entry.values_merge, ValuesMerge::Replace) {
            drop_nulls(&mut inline);
        }
        let inline = (!entry.values_inline.is_empty()).then(|| Input::of_values(at, to_yaml(&inline.into())));
        let mut files = Vec::new();
        if let Some(path) = &entry.values_file {
            files.push(self.values_file(base, chart, path, at)?);
        }
        match (inline, entry.values_merge) {
            (None, _) => {}
            (Some(inline), ValuesMerge::Override) => files.push(inline),
            (Some(inline), ValuesMerge::Replace) => files = vec![inline],
            (Some(inline), ValuesMerge::Merge) => {
                if files.is_empty() {
                    files.push(self.values_file(
                        base,
                        chart,
                        &format!("{}/values.yaml", chart.local_path),
                        at,
                    )?);
                }
                files.insert(0, inline);
            }
        }
        for path in &entry.additional_values_files {
            files.push(self.values_file(base, chart, path, at)?);
        }
        Some(files)
    }

    fn values_file(&mut self, base: &Base, chart: &Found, path: &str, at: &str) -> Option<Input> {
        let (place, node): (LabelledTree, Node) = match path_in_chart(path, &chart.local_path) {
            Some(inner) => {
                (chart.place.clone(), self.collector.resolve(&chart.place, &chart.folder, inner, at)?)
            }
            None => self.locate(base, path, at)?,
        };
        self.collector.may_have_variables(&place, &node);
        self.collector.input(&place, &node, Role::Values)
    }
}

/// A values file may be one that comes with a chart which kustomize would have downloaded.
fn path_in_chart<'a>(path: &'a str, chart: &str) -> Option<&'a str> {
    path.trim_start_matches("./").strip_prefix(chart.trim_start_matches("./"))?.strip_prefix('/')
}

fn remote_chart(repo: &str, entry: &Entry) -> Result<release::Chart, String> {
    if has_credentials(repo) {
        return Err("a URL must not hold credentials; put them under `credentials` in the config".into());
    } else if !["https://", "http://", "oci://"].iter().any(|scheme| repo.starts_with(scheme)) {
        return Err("repo must start with https:// or oci://".into());
    }
    let version = entry.version.as_deref().or(entry.devel.then_some(">=0.0.0-0"));
    let version = version.map(str::parse::<VersionRange>).transpose().map_err(|error| error.to_string())?;
    Ok(release::Chart { repo: repo.to_owned(), name: entry.name.clone(), version })
}

/// Null if it is absent.
fn take(fields: &mut Map<String, Value>, name: &str) -> Value {
    let mut taken = Value::Null;
    fields.retain(|key, value| {
        let is_it = same_key(key, name);
        if is_it {
            taken = value.take();
        }
        !is_it
    });
    taken
}

/// kustomize drops these when it merges, so they never remove a chart's default.
fn drop_nulls(values: &mut Map<String, Value>) {
    values.retain(|_, value| !value.is_null());
    values.values_mut().filter_map(Value::as_object_mut).for_each(drop_nulls);
}
