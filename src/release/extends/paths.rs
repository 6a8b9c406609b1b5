//! Rewrites the paths that a base wrote to start from the folder of the Release that extends it.

use serde_json::Value;

use crate::manifest::RepoPath;

/// Lists whose entries are a path, or a mapping with a `path`.
const LISTS: [&str; 3] = ["/helm/valuesFiles", "/patches", "/components"];

/// `specs` has the nearest first, which is in `folder`. The others are in `base_folders`.
pub fn rebase(specs: &mut [Value], base_folders: &[RepoPath], folder: &RepoPath) {
    // With a `source`, whichever file gave it, `path` starts from that source's root.
    let is_in_repository = specs.iter().all(|spec| spec.get("source").is_none());
    if is_in_repository && let Some(Value::Object(furthest)) = specs.last_mut() {
        furthest.entry("path").or_insert(".".into());
    }
    for (spec, base_folder) in specs.iter_mut().skip(1).zip(base_folders) {
        let way = way_between(folder, base_folder);
        if let Some(path) = spec.get_mut("path").filter(|_| is_in_repository) {
            prepend(&way, path);
        }
        for list in LISTS {
            for entry in spec.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                match entry {
                    Value::Object(fields) => {
                        fields.get_mut("path").into_iter().for_each(|path| prepend(&way, path))
                    }
                    path => prepend(&way, path),
                }
            }
        }
    }
}

/// Empty for the same folder.
fn way_between(from: &RepoPath, to: &RepoPath) -> String {
    let shared = from.parts().zip(to.parts()).take_while(|(a, b)| a == b).count();
    let up = from.parts().skip(shared).map(|_| "..");
    up.chain(to.parts().skip(shared)).collect::<Vec<_>>().join("/")
}

/// A `..` in the path stays, since a symlink or a variable may come before it.
fn prepend(way: &str, path: &mut Value) {
    let Some(written) = path.as_str().filter(|written| !way.is_empty() && is_relative(written)) else {
        return;
    };
    *path = match written.strip_prefix("./").unwrap_or(written) {
        "" | "." => way.into(),
        rest => format!("{way}/{rest}").into(),
    };
}

/// Kustomize also takes URLs for components and patches.
fn is_relative(path: &str) -> bool {
    !path.contains("://") && !["/", "git@", "github.com/"].iter().any(|start| path.starts_with(start))
}
