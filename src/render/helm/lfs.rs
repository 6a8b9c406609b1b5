//! Git LFS pointers among a chart's files. Only a render can tell whether `.Files` reaches one.

use crate::{
    manifest::{RepoPath, TreeError},
    render::{Error, base64_search::Base64Search, error::Problems, input::Role, stage::Stage},
};

const PARSERS: [&str; 3] = ["fromYaml", "fromJson", "fromToml"];

/// Fails for each pointer that is in Helm's `output`, or that a template parses. Blocks.
pub fn check(stage: &Stage, output: &str) -> Result<(), Error> {
    let pointers: Vec<_> = stage
        .0
        .iter()
        .filter_map(|(path, file)| Some((path, file, file.scan.lfs_object_id.as_ref()?)))
        .collect();
    if pointers.is_empty() {
        return Ok(());
    }
    // Helm's parsers give an empty result for a pointer, which leaves no trace in the output.
    let templates = stage.text(|file| file.role == Role::Template)?;
    let parsing = templates
        .lines()
        .filter(|line| line.contains(".Files") && PARSERS.iter().any(|name| line.contains(name)));
    let parsed: Vec<_> = parsing.flat_map(|line| line.split('"').skip(1).step_by(2)).collect();
    let mut problems = Problems::default();
    for (path, file, id) in pointers {
        let is_parsed = parsed.iter().any(|name| path.as_str().ends_with(&format!("/{name}")));
        if is_parsed || Base64Search::new(id).is_in(output) {
            problems.add(TreeError::LfsPointer(RepoPath::default().child(&file.name)));
        }
    }
    problems.check()
}
