//! Tests that the folders of `src/` depend on each other only as allowed, and that `plan/` and `health/`
//! are pure functions. The source is parsed, so comments and strings do not count.

mod parse;
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs,
    path::Path,
};

use parse::{Kind, Reference, SourceFile};

enum MayUse {
    Nothing,
    Config,
    /// These folders, `config` and `manifest`.
    SharedAnd(&'static [&'static str]),
    /// Every folder that comes earlier in `FOLDERS`.
    AllAbove,
}

/// Every folder may also use `allocator`.
const FOLDERS: [(&str, MayUse); 21] = [
    ("allocator", MayUse::Nothing),
    ("watchdog", MayUse::Nothing),
    ("config", MayUse::Nothing),
    ("manifest", MayUse::Config),
    ("release", MayUse::SharedAnd(&[])),
    ("compat", MayUse::SharedAnd(&["release"])),
    ("source", MayUse::SharedAnd(&["release", "watchdog"])),
    ("render", MayUse::SharedAnd(&["release", "watchdog"])),
    ("health", MayUse::SharedAnd(&["release"])),
    ("plan", MayUse::SharedAnd(&["release", "health"])),
    ("cluster", MayUse::SharedAnd(&[])),
    ("state", MayUse::SharedAnd(&["cluster", "plan", "release"])),
    ("desired", MayUse::SharedAnd(&["compat", "source", "render", "cluster", "plan", "release"])),
    ("observe", MayUse::SharedAnd(&["cluster", "health", "plan", "release"])),
    ("status", MayUse::SharedAnd(&["cluster", "plan", "health", "release"])),
    ("sync", MayUse::AllAbove),
    ("control", MayUse::AllAbove),
    ("report", MayUse::SharedAnd(&["plan", "status", "health", "release"])),
    ("daemon", MayUse::AllAbove),
    ("web", MayUse::AllAbove),
    ("cli", MayUse::AllAbove),
];

/// The crate's roots, and the modules that hold only tests of the whole crate.
const UNCHECKED: [&str; 4] = ["lib", "main", "architecture", "manual"];

const PURE_FOLDERS: [&str; 2] = ["plan", "health"];
const IO_MODULES: [&str; 7] = ["fs", "net", "io", "env", "process", "thread", "os"];
const IO_CRATES: [&str; 6] = ["tokio", "tokio_util", "futures", "kube", "reqwest", "tracing"];
const PRINTING_MACROS: [&str; 5] = ["print", "println", "eprint", "eprintln", "dbg"];

#[test]
fn folders_use_only_what_they_may() {
    assert_none(&forbidden_imports(&read_crate()));
}

#[test]
fn folders_form_no_cycle() {
    assert_none(&cycles(&read_crate()));
}

#[test]
fn plan_and_health_have_no_async_io_clock_or_randomness() {
    assert_none(&impurities(&read_crate()));
}

#[track_caller]
fn assert_none(violations: &[String]) {
    assert!(violations.is_empty(), "see docs/architecture.md:\n{}", violations.join("\n"));
}

fn read_crate() -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut files = Vec::new();
    let mut pending = vec![root.clone()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            files.push(SourceFile::parse(name, &fs::read_to_string(&path).unwrap()));
        }
    }
    files.retain(|file| !UNCHECKED.contains(&file.folder()));
    files.sort_by(|a, b| a.name.cmp(&b.name));
    files
}

fn position(folder: &str) -> Option<usize> {
    FOLDERS.iter().position(|(name, _)| *name == folder)
}

fn may_use(user: usize, used: &str) -> bool {
    if used == FOLDERS[user].0 || used == "allocator" {
        return true;
    }
    match FOLDERS[user].1 {
        MayUse::Nothing => false,
        MayUse::Config => used == "config",
        MayUse::SharedAnd(others) => matches!(used, "config" | "manifest") || others.contains(&used),
        MayUse::AllAbove => position(used).is_some_and(|used| used < user),
    }
}

fn forbidden_imports(files: &[SourceFile]) -> Vec<String> {
    let mut violations = Vec::new();
    for file in files {
        let folder = file.folder();
        let Some(user) = position(folder) else {
            violations.push(format!("src/{}: {folder} is not in the table of folders", file.name));
            continue;
        };
        for reference in &file.references {
            if let Some(used) = reference.folder().filter(|used| !may_use(user, used)) {
                violations.push(format!("src/{}:{}: {folder} may not use {used}", file.name, reference.line));
            }
        }
    }
    violations.dedup();
    violations
}

/// For each folder, the other folders that it uses.
type Graph<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// The shortest cycle through each folder that is on one.
fn cycles(files: &[SourceFile]) -> Vec<String> {
    let mut graph = Graph::new();
    for file in files {
        let used = file.references.iter().filter_map(Reference::folder);
        graph.entry(file.folder()).or_default().extend(used.filter(|used| *used != file.folder()));
    }
    graph.keys().filter_map(|start| shortest_cycle(&graph, start)).collect()
}

fn shortest_cycle<'a>(graph: &Graph<'a>, start: &'a str) -> Option<String> {
    let mut seen = BTreeSet::new();
    let mut queue = VecDeque::from([(start, start.to_owned())]);
    while let Some((folder, path)) = queue.pop_front() {
        for &next in graph.get(folder).into_iter().flatten() {
            let path = format!("{path} -> {next}");
            if next == start {
                return Some(path);
            }
            if seen.insert(next) {
                queue.push_back((next, path));
            }
        }
    }
    None
}

fn impurities(files: &[SourceFile]) -> Vec<String> {
    let test_modules: Vec<_> = files.iter().flat_map(|file| &file.test_modules).collect();
    let mut violations = Vec::new();
    for file in files.iter().filter(|file| PURE_FOLDERS.contains(&file.folder())) {
        for reference in &file.references {
            let is_in_test = test_modules.iter().any(|module| reference.module.starts_with(module));
            if is_in_test && is_seeded_generator(reference) {
                continue;
            }
            if let Some(impurity) = impurity(reference) {
                let (line, path) = (reference.line, reference.path.join("::"));
                violations.push(format!("src/{}:{line}: {impurity}: {path}", file.name));
            }
        }
    }
    violations.dedup();
    violations
}

fn is_seeded_generator(reference: &Reference) -> bool {
    match reference.segments()[..] {
        ["fastrand", "Rng", "new" | "default"] => false,
        ["fastrand", "Rng", ..] => true,
        _ => false,
    }
}

fn impurity(reference: &Reference) -> Option<&'static str> {
    match (reference.kind, &reference.segments()[..]) {
        (Kind::Keyword, _) => Some("async"),
        (Kind::Method, ["elapsed"]) => Some("clock"),
        (Kind::Method, _) => None,
        (Kind::Macro, [name] | ["std", name]) if PRINTING_MACROS.contains(name) => Some("I/O"),
        // A local variable may have a crate's name.
        (Kind::Path, [_]) => None,
        (_, ["std", "*"]) => Some("I/O"),
        (_, ["std", module, ..]) if IO_MODULES.contains(module) => Some("I/O"),
        (_, [name, ..]) if IO_CRATES.contains(name) => Some("I/O"),
        (_, [.., "Utc" | "Local" | "Instant" | "SystemTime", "now" | "elapsed"]) => Some("clock"),
        (_, ["fastrand" | "rand" | "getrandom", ..]) => Some("randomness"),
        (_, [.., "Backoff", "new" | "default"] | [.., "config", "jittered"]) => Some("randomness"),
        _ => None,
    }
}
