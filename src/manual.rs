//! The manual's examples are read as moorline reads them, and its links lead somewhere.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    config::Config,
    manifest::{RepoPath, Tree},
    release::Finder,
};

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages =
        docs.filter(|path| path.extension().is_some_and(|end| end == "md")).chain([root.join("README.md")]);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Releases that an example depends on without showing them.
fn stand_ins(example: &str) -> String {
    let missing = ["database", "operator", "platform"].into_iter().filter(|name| {
        !example.contains(&format!("\n  name: {name}\n"))
            && !example.contains(&format!("metadata: {{name: {name}}}"))
    });
    missing
        .map(|name| {
            format!("---\n{{apiVersion: moorline.dev/v1, kind: Release, metadata: {{name: {name}}}}}\n")
        })
        .collect()
}

#[test]
fn every_release_and_config_example_is_valid() {
    let (mut releases, mut configs) = (0, 0);
    for (page, text) in pages() {
        for example in text.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
            let problems: Vec<String> = if example.contains("kind: Release") {
                releases += 1;
                let tree = Tree::of(&[("shop/moorline.yaml", example.to_owned() + &stand_ins(example))]);
                let found = Finder::default().find(&tree, &RepoPath::default(), &"deploy".parse().unwrap());
                found.unwrap().broken.into_iter().map(|broken| broken.error).collect()
            } else if example.contains("apiVersion:") {
                continue;
            } else {
                configs += 1;
                let file = tempfile::NamedTempFile::new().unwrap();
                fs::write(file.path(), example).unwrap();
                Config::load(file.path()).err().iter().map(ToString::to_string).collect()
            };
            assert!(problems.is_empty(), "{}: {problems:?} in\n{example}", page.display());
        }
    }
    assert!(releases >= 5 && configs >= 3, "found only {releases} releases and {configs} configs");
}

#[test]
fn every_link_leads_to_a_file() {
    for (page, text) in pages() {
        for link in text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            let is_there = link.contains("://") || page.parent().unwrap().join(link).exists();
            assert!(is_there, "{} links to {link}", page.display());
        }
    }
}
