//! Which features and APIs a chart may use, found by searching its text.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::render::{input::Input, objects::Batch};

const DEPLOY_TOOL_MARKS: [&str; 5] = [
    "toolkit.fluxcd.io/v",
    "fluxcd.controlplane.io/v",
    "argoproj.io/v",
    "argocd.argoproj.io/secret-type",
    "argocd-cm",
];

#[derive(Clone, Default)]
pub struct Usage {
    pub kube_version: bool,
    api_versions: bool,
    /// `Chart.yaml` says which versions of Kubernetes it takes.
    pub limits_kube_version: bool,
    pub lookup: bool,
    /// It may make a value that differs from run to run.
    pub random: bool,
    /// `.Release.Revision`
    pub revision: bool,
    /// `.Files`, through which any file of the chart can reach the output.
    pub files: bool,
    /// It may render objects that declare releases for Flux or Argo CD, or settings of theirs.
    pub deploy_tool: bool,
    /// Words that could be API groups.
    groups: BTreeSet<Box<str>>,
    /// What the CRDs in `crds/` serve.
    pub defined_apis: BTreeSet<String>,
}

/// Each `GROUP/VERSION` and `GROUP/VERSION/Kind` that a CRD serves.
pub fn defined_apis(crd: &Value) -> Vec<String> {
    let spec = &crd["spec"];
    let (Some(group), Some(kind)) = (spec["group"].as_str(), spec["names"]["kind"].as_str()) else {
        return Vec::new();
    };
    let served = spec["versions"].as_array().into_iter().flatten().filter(|own| own["served"] == true);
    let versions = served.filter_map(|version| version["name"].as_str());
    versions.flat_map(|version| [format!("{group}/{version}"), format!("{group}/{version}/{kind}")]).collect()
}

/// Functions whose names are no ordinary words count anywhere, since `tpl` can run any text.
fn makes_random_values(text: &str) -> bool {
    static FUNCTIONS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let anywhere = r"(?-u:\b)(?:rand[A-Z]|gen[A-Z]|uuidv\d|htpasswd|bcrypt|encryptAES|getHostByName)";
        let in_an_action = r"\{\{(?:[^}]|\}[^}])*?(?-u:\b)(?:now|ago|shuffle)(?-u:\b)";
        Regex::new(&format!("{anywhere}|{in_an_action}")).ok()
    });
    FUNCTIONS.as_ref().is_none_or(|functions| functions.is_match(text))
}

impl Usage {
    pub fn of(text: &str) -> Self {
        let is_call = |(at, name): (usize, &str)| {
            let rest = &text[at + name.len()..];
            rest.starts_with(char::is_whitespace)
                && rest.trim_start().starts_with(['"', '`', '(', '.', '$', '\\'])
        };
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '-' | '/'));
        let groups = words.filter_map(|word| {
            let group = word.split('/').next()?;
            let is_group = group.starts_with(|c: char| c.is_ascii_alphanumeric())
                && !group.contains(|c: char| c.is_ascii_uppercase())
                && word.contains(['.', '/']);
            is_group.then(|| group.into())
        });
        // A chart that uses `.Capabilities` as a whole depends on both the version and the APIs.
        let whole =
            text.match_indices("Capabilities").any(|(at, word)| !text[at + word.len()..].starts_with('.'))
                && text.contains(".Capabilities");
        Self {
            kube_version: whole || text.contains("KubeVersion"),
            api_versions: whole || text.contains("APIVersions"),
            limits_kube_version: false,
            lookup: text.match_indices("lookup").any(is_call),
            random: makes_random_values(text),
            revision: text.contains(".Revision") || text.contains("\"Revision\""),
            files: text.contains(".Files") || text.contains("\"Files\""),
            deploy_tool: DEPLOY_TOOL_MARKS.iter().any(|mark| text.contains(mark)),
            groups: groups.collect(),
            defined_apis: BTreeSet::new(),
        }
    }

    pub fn of_crds(name: &str, text: &str, batch: &mut Batch) -> Self {
        let mut usage = Self::default();
        batch.each_document(name, text, |_, document| {
            usage.defined_apis.extend(defined_apis(&document.value))
        });
        usage
    }

    pub fn include(&mut self, file: &Input) {
        file.scan.usage.iter().for_each(|usage| self.extend(usage));
    }

    pub fn extend(&mut self, other: &Self) {
        self.kube_version |= other.kube_version;
        self.api_versions |= other.api_versions;
        self.limits_kube_version |= other.limits_kube_version;
        self.lookup |= other.lookup;
        self.random |= other.random;
        self.revision |= other.revision;
        self.files |= other.files;
        self.deploy_tool |= other.deploy_tool;
        self.groups.extend(other.groups.iter().cloned());
        self.defined_apis.extend(other.defined_apis.iter().cloned());
    }

    /// The APIs that the chart may check for, among those served and those that its own CRDs will serve.
    pub fn relevant_apis<'a>(&'a self, served: &'a [String]) -> BTreeSet<&'a String> {
        let is_relevant =
            |api: &&String| api.split('/').next().is_some_and(|group| self.groups.contains(group));
        served.iter().chain(&self.defined_apis).filter(|_| self.api_versions).filter(is_relevant).collect()
    }
}
