//! One file that a render depends on, and the result of scanning it.

use std::{borrow::Cow, sync::Arc};

use super::{
    Error,
    helm::Usage,
    objects::Batch,
    sops::{self, Format},
};
use crate::manifest::{Digest, Node, Origin, RepoPath, Tree, lfs_object_id, yaml};

/// A tree, and how messages name the files in it.
#[derive(Clone)]
pub struct LabelledTree {
    pub tree: Tree,
    /// Empty for the release's own files.
    pub label: Arc<str>,
}

impl LabelledTree {
    pub fn name(&self, path: &RepoPath) -> String {
        match (&*self.label, path.as_str()) {
            ("", _) => path.to_string(),
            (label, "") => label.to_owned(),
            (label, path) => format!("{label}/{path}"),
        }
    }
}

/// How the render uses a file, which decides what the scan looks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Manifest,
    /// Read by kustomize as YAML.
    Yaml,
    Values,
    /// Text that Helm may run as a template.
    Template,
    /// A file in a chart's `crds/`.
    Crds,
    /// Passed on byte for byte.
    Data,
}

#[derive(Default)]
pub struct Scan {
    pub size: usize,
    pub encryption: Option<Format>,
    /// Whether some or all of it is missing from a render that does not decrypt.
    pub is_left_out: bool,
    /// Has objects only for a manifest that is not encrypted.
    pub batch: Batch,
    /// The first Release in a manifest, which is not among its objects.
    pub base: Option<Origin>,
    pub usage: Option<Box<Usage>>,
    /// Set if the file is a Git LFS pointer.
    pub lfs_object_id: Option<Box<str>>,
}

impl Scan {
    /// For an encrypted file that a program gets as it is.
    pub fn as_stored(&self) -> Self {
        Self { size: self.size, usage: self.usage.clone(), ..Self::default() }
    }
    pub fn of(name: &str, role: Role, bytes: &[u8]) -> Self {
        let mut scan = Self { size: bytes.len(), ..Self::default() };
        if let Some(id) = lfs_object_id(bytes) {
            return Self { lfs_object_id: Some(id.into()), ..scan };
        }
        let text = match (yaml::decode(bytes), role) {
            (Ok(text), _) => text,
            (Err(_), Role::Data) => return scan,
            (Err(_), Role::Template) => String::from_utf8_lossy(bytes),
            (Err(error), _) => {
                scan.batch.problems.add(error.in_file(name));
                return scan;
            }
        };
        scan.encryption = Format::detect(name, &text);

        scan.is_left_out = scan.encryption.is_some_and(|format| sops::is_left_out(format, role, &text));
        match role {
            Role::Manifest if scan.encryption.is_none() => {
                (scan.batch, scan.base) = Batch::of_manifest(name, &text)
            }
            Role::Yaml | Role::Values => scan.batch.each_document(name, &text, |_, _| {}),
            _ => {}
        }
        scan.usage = match role {
            Role::Crds => Some(Box::new(Usage::of_crds(name, &text, &mut scan.batch))),
            Role::Values | Role::Template | Role::Data => Some(Box::new(Usage::of(&text))),
            Role::Manifest | Role::Yaml => None,
        };
        scan
    }
}

#[derive(Clone)]
pub struct Input {
    /// As messages show it.
    pub name: Arc<str>,
    pub role: Role,
    /// The digest of the content, so it is the same from git and from a folder.
    pub digest: Digest,
    pub scan: Arc<Scan>,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Loaded(Arc<Vec<u8>>),
    /// Known from an earlier commit, and read only if a program is run.
    InTree(Tree, Node),
}

impl Input {
    /// A file that moorline wrote, in place of the one called `name`.
    pub fn generated(name: &str, text: String) -> Self {
        Self {
            name: name.into(),
            role: Role::Data,
            digest: Digest::of(&text),
            scan: Arc::default(),
            content: Content::Loaded(Arc::new(text.into_bytes())),
        }
    }

    /// A chart's values that moorline wrote out.
    pub fn of_values(name: &str, text: String) -> Self {
        let scan = Arc::new(Scan::of(name, Role::Values, text.as_bytes()));
        Self { role: Role::Values, scan, ..Self::generated(name, text) }
    }

    /// Blocks. Text comes as UTF-8 with no byte order mark, however it was saved.
    pub fn bytes(&self) -> Result<Vec<u8>, Error> {
        let bytes = match &self.content {
            Content::Loaded(bytes) => Cow::Borrowed(bytes.as_slice()),
            Content::InTree(tree, node) => {
                tree.read_as_stored(node).map_err(|error| Error::Outside(error.to_string()))?.into()
            }
        };
        if self.role != Role::Data
            && let Ok(text) = yaml::decode(&bytes)
        {
            return Ok(text.into_owned().into_bytes());
        }
        Ok(bytes.into_owned())
    }
}
