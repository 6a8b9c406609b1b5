//! The files that a release is built from: a source, or what Flux makes of several.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    flux::{Copy, Filter},
    overlay::Overlay,
};
use crate::{
    manifest::{RepoPath, Tree},
    release::{Resolved, Source, SourceAccess},
};

#[derive(Clone, PartialEq, Serialize)]
pub enum Artifact {
    /// This repository, at the commit at hand.
    Own,
    Remote(Box<Remote>),
    /// Without what Flux leaves out of a source.
    Filtered(Box<Artifact>, Filter),
    /// Files of other artifacts, copied in order.
    Copied {
        onto: Option<Box<Artifact>>,
        copies: Vec<(Artifact, Copy)>,
    },
    /// Paths with their text.
    Generated(BTreeMap<String, String>),
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Remote {
    pub source: Source,
    /// A new password is no new input.
    #[serde(skip)]
    pub access: SourceAccess,
}

/// The trees of an artifact's sources.
#[derive(Clone)]
pub struct Fetched {
    pub own: Tree,
    /// Empty for a folder that is no checkout.
    pub commit: String,
    pub remotes: Vec<(Remote, Tree, Resolved)>,
}

impl Fetched {
    fn remote(&self, wanted: &Remote) -> Result<&(Remote, Tree, Resolved), String> {
        self.remotes
            .iter()
            .find(|(remote, ..)| remote == wanted)
            .ok_or("its source was not fetched".to_owned())
    }
}

impl Artifact {
    pub fn remote(source: Source, access: SourceAccess) -> Self {
        Self::Remote(Box::new(Remote { source, access }))
    }

    /// Itself and what it is made of.
    fn parts(&self) -> Vec<&Self> {
        let inner: Vec<&Self> = match self {
            Self::Filtered(inner, _) => vec![inner],
            Self::Copied { onto, copies } => {
                onto.as_deref().into_iter().chain(copies.iter().map(|(from, _)| from)).collect()
            }
            Self::Own | Self::Remote(_) | Self::Generated(_) => Vec::new(),
        };
        std::iter::once(self).chain(inner.into_iter().flat_map(Self::parts)).collect()
    }

    pub fn remotes(&self) -> Vec<&Remote> {
        let parts = self.parts().into_iter();
        parts
            .filter_map(|part| if let Self::Remote(remote) = part { Some(&**remote) } else { None })
            .collect()
    }

    pub fn reads_own(&self) -> bool {
        self.parts().contains(&&Self::Own)
    }

    /// The commit or digest of its first source, in hex.
    pub fn revision(&self, fetched: &Fetched) -> Option<String> {
        self.parts().into_iter().find_map(|part| match part {
            Self::Own => Some(fetched.commit.clone()).filter(|commit| !commit.is_empty()),
            Self::Remote(remote) => {
                let (.., resolved) = fetched.remote(remote).ok()?;
                Some(resolved.digest.trim_start_matches("sha256:").to_owned())
            }
            _ => None,
        })
    }

    /// As Argo CD gives it: a chart's version, or else a commit or a digest.
    pub fn argo_cd_revision(&self, fetched: &Fetched) -> String {
        let Self::Remote(remote) = self else { return fetched.commit.clone() };
        let Ok((.., resolved)) = fetched.remote(remote) else { return String::new() };
        if remote.source.chart.is_some() { &resolved.version } else { &resolved.digest }.clone()
    }

    /// Blocks.
    pub fn tree(&self, fetched: &Fetched) -> Result<Tree, String> {
        match self {
            Self::Own => Ok(fetched.own.clone()),
            Self::Remote(remote) => Ok(fetched.remote(remote)?.1.clone()),
            Self::Filtered(inner, filter) => filter.apply(inner.tree(fetched)?),
            Self::Copied { onto, copies } => {
                let mut overlay = Overlay::on(onto.as_ref().map(|onto| onto.tree(fetched)).transpose()?);
                for (from, copy) in copies {
                    copy.run(&from.tree(fetched)?, &mut overlay)?;
                }
                Ok(Tree::new(overlay))
            }
            Self::Generated(files) => {
                let mut overlay = Overlay::on(None);
                for (name, text) in files {
                    overlay.write(RepoPath::default().child(name), text.clone().into_bytes());
                }
                Ok(Tree::new(overlay))
            }
        }
    }
}
