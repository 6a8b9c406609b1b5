//! The copies by which an ArtifactGenerator, or a GitRepository's `include`, makes one artifact of others.

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use serde_json::Map;

use super::source::{SourceReader, SourceRef};
use crate::{
    compat::{
        Artifact, ListQuery, Lookup, Stop,
        fields::read_spec,
        overlay::{Overlay, files_under},
        refuse,
    },
    manifest::{Files, GroupKind, Node, ObjectId, RepoPath, Tree, limits, to_yaml},
    release::merge_values_file,
};

const GLOB_MARKS: [char; 4] = ['*', '?', '[', '{'];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Generator {
    sources: Vec<Input>,
    artifacts: Vec<Output>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    alias: String,
    kind: String,
    name: String,
    namespace: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Output {
    name: String,
    copy: Vec<Copy>,
}

/// In a spec the paths start with `@ALIAS/`, which is taken off once it is resolved.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Copy {
    from: String,
    to: String,
    #[serde(default)]
    exclude: Vec<String>,
    #[serde(default)]
    strategy: Strategy,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Strategy {
    #[default]
    Overwrite,
    /// As Helm merges values files.
    Merge,
    /// A folder's content or a file, at exactly the path given.
    #[serde(skip_deserializing)]
    Include,
}

pub fn artifact(reader: &mut SourceReader, id: &ObjectId) -> Result<Artifact, Stop> {
    let namespace = id.namespace.as_deref().unwrap_or_default();
    let kind = GroupKind::new("source.extensions.fluxcd.io", "ArtifactGenerator");
    let query = ListQuery { kind, namespace: Some(namespace.to_owned()), selector: String::new() };
    let makes_it = |output: &serde_json::Value| output["name"] == *id.name;
    let listed = reader.known.list(&query)?.objects;
    let found =
        listed.iter().find(|it| it.value["spec"]["artifacts"].as_array().into_iter().flatten().any(makes_it));
    // A generator with a pattern may be the one that makes it, and is then refused by that field's name.
    let found = found.or_else(|| listed.iter().find(|it| it.value["spec"]["pathPattern"].is_string()));
    let Some(Lookup::Found(object)) =
        found.map(|generator| reader.known.object(&generator.id)).transpose()?
    else {
        return refuse(format!(
            "{id}: no ArtifactGenerator in its namespace lists it, and moorline reads no other"
        ));
    };
    let generator: Generator =
        read_spec(&object, "commonMetadata artifacts.revision artifacts.originRevision")?;
    let mut copies = Vec::new();
    for copy in
        generator.artifacts.into_iter().filter(|output| output.name == *id.name).flat_map(|it| it.copy)
    {
        let (alias, from) = copy.from.trim_start_matches('@').split_once('/').unwrap_or_default();
        let (Some(input), Some(to)) =
            (generator.sources.iter().find(|input| input.alias == alias), copy.to.strip_prefix("@artifact/"))
        else {
            return refuse(format!("{}: a copy must go from @ALIAS/ of a source to @artifact/", object.id));
        };
        let Input { kind, name, namespace: other, .. } = input;
        let reference = SourceRef { kind: kind.clone(), name: name.clone(), namespace: other.clone() };
        let source = reader.artifact(&reader.id(&reference, namespace)?)?;
        copies.push((source, Copy { from: from.to_owned(), to: to.to_owned(), ..copy.clone() }));
    }
    Ok(Artifact::Copied { onto: None, copies })
}

impl Copy {
    pub fn include(from: &str, to: &str) -> Self {
        Self { from: from.to_owned(), to: to.to_owned(), exclude: Vec::new(), strategy: Strategy::Include }
    }

    /// Blocks.
    pub fn run(&self, tree: &Tree, output: &mut Overlay) -> Result<(), String> {
        let outside =
            |path: &str| format!("the copy of {} reaches outside its artifact with {path}", self.from);
        let within =
            |path: &str| RepoPath::default().join(path.trim_start_matches('/')).ok_or_else(|| outside(path));
        let to = within(&self.to)?;
        let (fixed, pattern) = match self.from.find(GLOB_MARKS).filter(|_| self.strategy != Strategy::Include)
        {
            Some(at) => {
                (self.from[..at].rsplit_once('/').map_or("", |(fixed, _)| fixed), Some(glob(&self.from)?))
            }
            None => (self.from.as_str(), None),
        };
        let start = tree.resolve(&RepoPath::default(), within(fixed)?.as_str());
        let start = start.map_err(|error| format!("the copy of {}: {error}", self.from))?;
        let mut files = if start.is_folder { files_under(tree, &start.path)? } else { vec![start.clone()] };
        let excluded = self.exclude.iter().map(|pattern| glob(pattern)).collect::<Result<Vec<_>, _>>()?;
        files.retain(|file| {
            let names = [file.path.as_str(), &below(&file.path, &start.path), file.path.name()];
            let is_excluded = excluded.iter().any(|glob| names.iter().any(|name| glob.is_match(name)));
            !is_excluded && pattern.as_ref().is_none_or(|glob| glob.is_match(file.path.as_str()))
        });
        if files.is_empty() && pattern.is_some() {
            return Err(format!("the copy of {} matches no file", self.from));
        }
        let is_to_folder = self.to.is_empty() || self.to.ends_with('/');
        for file in &files {
            let relative = match &pattern {
                _ if self.strategy == Strategy::Include => below(&file.path, &start.path),
                Some(_) if self.from.ends_with("/**") => below(&file.path, &start.path),
                Some(_) => file.path.to_string(),
                None if start.is_folder => below(&file.path, &start.path.parent().unwrap_or_default()),
                None if is_to_folder => file.path.name().to_owned(),
                None => String::new(),
            };
            self.put(to.join(&relative).ok_or_else(|| outside(&relative))?, tree, file, output)?;
        }
        Ok(())
    }

    fn put(&self, path: RepoPath, tree: &Tree, file: &Node, output: &mut Overlay) -> Result<(), String> {
        if self.strategy != Strategy::Merge || !output.has(&path) {
            output.copy(path, tree, file);
            return Ok(());
        }
        let earlier =
            output.read(&path, limits::FILE.bytes() as u64).map_err(|error| format!("{path}: {error}"))?;
        let mut values = Map::new();
        merge_values_file(&mut values, path.as_str(), &earlier)?;
        merge_values_file(&mut values, file.path.as_str(), &tree.read(file).map_err(|it| it.to_string())?)?;
        output.write(path, to_yaml(&values.into()).into_bytes());
        Ok(())
    }
}

fn below(path: &RepoPath, folder: &RepoPath) -> String {
    path.parts().skip(folder.parts().count()).collect::<Vec<_>>().join("/")
}

fn glob(pattern: &str) -> Result<GlobMatcher, String> {
    let built = GlobBuilder::new(pattern.trim_start_matches("./")).literal_separator(true).build();
    Ok(built.map_err(|error| error.to_string())?.compile_matcher())
}
