//! Finds where a variable is written. It runs only for an error, so renders need not keep track of lines.

use std::{iter::successors, sync::Arc};

use serde_json::Value;

use crate::{
    manifest::{Node, Origin, RepoPath, Tree, limits, yaml},
    release::{
        Release,
        variables::{FieldFailure, VariableError},
    },
};

/// Files in which a variable may be written. Every call here blocks.
#[derive(Clone, Default)]
pub struct SourceFiles(Vec<SourceFile>);

#[derive(Clone)]
struct SourceFile {
    name: Arc<str>,
    tree: Tree,
    path: RepoPath,
    /// Where the only document that counts starts.
    document: Option<u32>,
}

impl SourceFiles {
    /// At first, only the Release itself.
    pub fn of(release: &Release, tree: &Tree) -> Self {
        let file = |origin: &Origin| {
            let path = RepoPath::default().join(&origin.file)?;
            Some(SourceFile { name: origin.file.clone(), tree: tree.clone(), path, document: origin.line })
        };
        Self(release.origin.iter().filter_map(file).collect())
    }

    pub fn add(&mut self, name: &str, tree: &Tree, file: &Node) {
        let path = file.path.clone();
        self.0.push(SourceFile { name: name.into(), tree: tree.clone(), path, document: None });
    }

    /// Looks in the object's own document first, and then wherever a patch of it may be.
    pub fn in_object(&self, cause: &VariableError, origin: &Origin, object: &Value) -> Option<Origin> {
        let own = self.0.iter().find(|file| file.name == origin.file).and_then(|file| {
            let text = file.text()?;
            file.find(&text, cause, origin.line.or_else(|| document_of(&text, object)))
        });
        own.or_else(|| self.anywhere(cause))
    }

    pub fn anywhere(&self, cause: &VariableError) -> Option<Origin> {
        let with_bases =
            |file: &SourceFile| successors(Some(file.clone()), SourceFile::base).take(limits::BASES + 1);
        self.0.iter().flat_map(with_bases).find_map(|file| file.find(&file.text()?, cause, file.document))
    }
}

impl SourceFile {
    fn text(&self) -> Option<String> {
        let bytes = self.tree.read(&self.tree.resolve(&self.path, "").ok()?).ok()?;
        Some(yaml::decode(&bytes).ok()?.into_owned())
    }

    /// The Release that this one extends.
    fn base(&self) -> Option<Self> {
        let line = self.document?;
        let own = yaml::Reader::new(&self.text()?).flatten().find(|document| document.line == line)?;
        let reference = own.value["spec"]["extends"].as_str()?;
        let (path, name) = reference.rsplit_once('#').unwrap_or((reference, ""));
        let path =
            self.tree.resolve(&self.path.parent()?, if path.is_empty() { self.path.name() } else { path });
        let path = path.ok()?.path;
        let base = Self { name: path.as_str().into(), tree: self.tree.clone(), path, document: None };
        let is_it = |document: &yaml::Document| name.is_empty() || document.value["metadata"]["name"] == name;
        let line = yaml::Reader::new(&base.text()?).flatten().find(is_it)?.line;
        Some(Self { document: Some(line), ..base })
    }

    fn find(&self, text: &str, cause: &VariableError, document: Option<u32>) -> Option<Origin> {
        let name = cause.variable()?;
        let forms = [format!("${{{name}}}"), format!("${{{name}:=")];
        let forms = match cause {
            VariableError::Undefined(_) => &forms[..1],
            VariableError::Unclosed(_) => &forms[1..],
            _ => &forms[..],
        };
        let mentions = |line: &str| {
            forms.iter().any(|form| line.match_indices(form).any(|(at, _)| !line[..at].ends_with('$')))
        };
        let lines = text.lines().zip(1..).skip_while(|(_, number)| Some(*number) < document);
        let is_next_document =
            |line: &str, number| document.is_some_and(|start| number > start) && line.starts_with("---");
        let lines = lines.take_while(|(line, number)| !is_next_document(line, *number));
        // What looks like a comment is filled too if it is a line of a script.
        let found = lines.filter(|(line, _)| mentions(line));
        let (_, line) = found.min_by_key(|(line, _)| line.trim_start().starts_with('#'))?;
        Some(Origin { file: self.name.clone(), line: Some(line) })
    }
}

/// The line of the document that kustomize made an object from. It may have added to the name.
fn document_of(text: &str, object: &Value) -> Option<u32> {
    let name = object["metadata"]["name"].as_str()?;
    let matches = yaml::Reader::new(text).flatten().filter_map(|document| {
        let written = document.value["metadata"]["name"].as_str()?;
        (document.value["kind"] == object["kind"] && name.contains(written))
            .then_some((written.len(), document.line))
    });
    matches.max().map(|(_, line)| line)
}

/// The field and the cause. What looks like a variable in a decrypted value may be a piece of a password,
/// so there it is named only if some file has it in the clear.
pub fn describe(failure: &FieldFailure, may_be_secret: bool) -> String {
    let cause = match &failure.cause {
        cause if may_be_secret && cause.variable().is_some() => {
            "a variable in an encrypted value cannot be filled; define it, or write $${ for a literal ${"
                .to_owned()
        }
        cause => cause.to_string(),
    };
    match failure.field.strip_prefix('.') {
        Some(field) => format!("{field}: {cause}"),
        None => cause,
    }
}
