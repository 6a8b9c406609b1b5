//! Changes to the staged copy of a chart, for what `helm install` tells a chart and `helm template` cannot.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::{Captures, Regex};

use super::chart::STAGED;
use crate::{
    manifest::RepoPath,
    render::{
        Error,
        input::{Input, Role},
        stage::Stage,
    },
};

/// `helm template` always says 1. All templates share one `.Release`, and the deepest template runs first.
pub fn set_revision(stage: &mut Stage, number: u32) {
    let deepest = stage.0.keys().map(|path| path.parts().count()).max().unwrap_or_default();
    let templates = RepoPath::default().child(STAGED).child("templates");
    let folder = (0..deepest).fold(templates, |folder, _| folder.child("moorline"));
    let text = format!("{{{{- $_ := set .Release \"Revision\" {number} -}}}}");
    stage.0.insert(folder.child("revision.yaml"), Input::generated("revision.yaml", text));
}

/// `helm install` creates `crds/` before it renders, and a connected Helm 4 ignores `--api-versions`.
/// So a template's question about one of those `apis` is answered here. Blocks.
pub fn assume_apis(stage: &mut Stage, apis: &BTreeSet<String>) -> Result<(), Error> {
    static QUESTION: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r#"(?:\$[A-Za-z0-9_]*)?(?:\.[A-Za-z0-9_]+)*\.Capabilities\.APIVersions\.Has +"([^"]+)""#)
            .ok()
    });
    let Some(question) = &*QUESTION else { return Ok(()) };
    let answer =
        |found: &Captures| if apis.contains(&found[1]) { "true".into() } else { found[0].to_owned() };
    for file in
        stage.0.values_mut().filter(|file| file.role == Role::Template && file.scan.encryption.is_none())
    {
        let bytes = file.bytes()?;
        let text = String::from_utf8_lossy(&bytes);
        if question.is_match(&text) {
            let answered = Input::generated(&file.name, question.replace_all(&text, answer).into_owned());
            *file = Input { role: file.role, ..answered };
        }
    }
    Ok(())
}
