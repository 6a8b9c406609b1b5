//! What a chart's text can react to, judged by the words in it.

use std::collections::BTreeSet;

use crate::render::{input::Input, objects::Batch};

#[derive(Clone, Default)]
pub struct Mentions {
    pub kube_version: bool,
    api_versions: bool,
    pub lookup: bool,
    /// `.Files`, through which any file of the chart can reach the output.
    pub files: bool,
    /// Words that could be API groups.
    groups: BTreeSet<Box<str>>,
    /// What the CRDs in `crds/` serve.
    pub defined_apis: BTreeSet<String>,
}

impl Mentions {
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
        // A chart that prints all its capabilities reacts to both.
        let whole =
            text.match_indices("Capabilities").any(|(at, word)| !text[at + word.len()..].starts_with('.'))
                && text.contains(".Capabilities");
        Self {
            kube_version: whole || text.contains("KubeVersion"),
            api_versions: whole || text.contains("APIVersions"),
            lookup: text.match_indices("lookup").any(is_call),
            files: text.contains(".Files") || text.contains("\"Files\""),
            groups: groups.collect(),
            defined_apis: BTreeSet::new(),
        }
    }

    pub fn of_crds(name: &str, text: &str, batch: &mut Batch) -> Self {
        let mut mentions = Self::default();
        batch.each_document(name, text, |_, document| {
            let spec = &document.value["spec"];
            let (Some(group), Some(kind)) = (spec["group"].as_str(), spec["names"]["kind"].as_str()) else {
                return;
            };
            let served =
                spec["versions"].as_array().into_iter().flatten().filter(|own| own["served"] == true);
            for version in served.filter_map(|version| version["name"].as_str()) {
                mentions
                    .defined_apis
                    .extend([format!("{group}/{version}"), format!("{group}/{version}/{kind}")]);
            }
        });
        mentions
    }

    pub fn include(&mut self, file: &Input) {
        file.scan.mentions.iter().for_each(|mentions| self.extend(mentions));
    }

    pub fn extend(&mut self, other: &Self) {
        self.kube_version |= other.kube_version;
        self.api_versions |= other.api_versions;
        self.lookup |= other.lookup;
        self.files |= other.files;
        self.groups.extend(other.groups.iter().cloned());
        self.defined_apis.extend(other.defined_apis.iter().cloned());
    }

    /// The APIs that the chart could ask about, of those served and those that its own CRDs will serve.
    pub fn noticed<'a>(&'a self, served: &'a [String]) -> BTreeSet<&'a String> {
        let is_noticed =
            |api: &&String| api.split('/').next().is_some_and(|group| self.groups.contains(group));
        served.iter().chain(&self.defined_apis).filter(|_| self.api_versions).filter(is_noticed).collect()
    }
}
