//! Files in a folder of manifests that look like manifests in a form which moorline cannot render.

use super::{collector::Collector, input::LabelledTree};
use crate::manifest::Node;

const NAMES_SHOWN: usize = 5;
const LANGUAGES: [&str; 11] =
    ["jsonnet", "libsonnet", "cue", "star", "ytt", "dhall", "pkl", "k", "ncl", "tf", "hcl"];
const TEMPLATES: [&str; 9] =
    ["gotmpl", "tpl", "tmpl", "template", "j2", "jinja", "jinja2", "erb", "envsubst"];
const ARCHIVES: [&str; 4] = ["tgz", "tar", "gz", "zip"];
/// Extensions that are one letter away from a manifest's, but are not typos.
const NOT_MISSPELT: [&str; 3] = ["xml", "uml", "ml"];
/// Extensions for documentation, and for manifests that were disabled by renaming.
const NOT_TO_DEPLOY: [&str; 10] =
    ["md", "rst", "adoc", "bak", "old", "orig", "off", "disabled", "example", "sample"];

/// Reports the `skipped` files that were likely meant to be deployed: an error if the release has no objects
/// without them, and otherwise a warning, since they may be what its manifests were generated from.
pub fn report(collector: &mut Collector, place: &LabelledTree, skipped: &[Node]) {
    let is_empty = collector.plain.is_empty() && collector.parts.is_empty();
    let found = skipped.iter().filter(|file| {
        let name = file.path.name().to_ascii_lowercase();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let is_not_to_deploy = name.starts_with("readme") || NOT_TO_DEPLOY.contains(&extension);
        !is_not_to_deploy && (is_unsupported(extension) || is_empty && reads_like_a_manifest(place, file))
    });
    let names: Vec<_> = found.map(|file| place.name(&file.path)).collect();
    let list = match names.len() {
        0 => return,
        1..=NAMES_SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..NAMES_SHOWN].join(", "), count - NAMES_SHOWN),
    };
    let advice = "commit manifests as .yaml, .yml or .json, and list other files under `exclude`";
    if is_empty {
        collector
            .problems
            .add(format!("the release has no manifests, and moorline cannot render {list}; {advice}"));
    } else {
        collector.warnings.push(format!("skipped {list}, which moorline cannot render; {advice}"));
    }
}

fn is_unsupported(extension: &str) -> bool {
    let is_misspelt = !NOT_MISSPELT.contains(&extension)
        && ["yaml", "yml", "json"].iter().any(|right| strsim::osa_distance(extension, right) == 1);
    is_misspelt || [&LANGUAGES[..], &TEMPLATES, &ARCHIVES].iter().any(|known| known.contains(&extension))
}

fn reads_like_a_manifest(place: &LabelledTree, file: &Node) -> bool {
    let bytes = place.tree.read(file).unwrap_or_default();
    let has = |field: &[u8]| bytes.split(|byte| *byte == b'\n').any(|line| line.starts_with(field));
    has(b"apiVersion:") && has(b"kind:")
}
