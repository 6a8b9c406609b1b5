//! A change whose steps a comparison of two renders cannot list.

use std::{fmt, sync::Arc};

use crate::config::ReleaseId;

#[derive(Debug, PartialEq)]
pub struct Unknown {
    pub release: ReleaseId,
    pub why: UnknownReason,
}

/// Why the steps are unknown. The files are encrypted whole, including their objects' kinds and names.
#[derive(Debug, PartialEq)]
pub enum UnknownReason {
    FileAdded(Arc<str>),
    FileChanged(Arc<str>),
    FileRemoved(Arc<str>),
    /// With the error.
    BaseUnrendered(String),
    ValuesFromChanged,
}

impl UnknownReason {
    /// For scripts.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::FileAdded(_) => "encryptedFileAdded",
            Self::FileChanged(_) => "encryptedFileChanged",
            Self::FileRemoved(_) => "encryptedFileRemoved",
            Self::BaseUnrendered(_) => "baseUnrendered",
            Self::ValuesFromChanged => "valuesFromChanged",
        }
    }

    pub(super) fn file(&self) -> Option<&str> {
        match self {
            Self::FileAdded(file) | Self::FileChanged(file) | Self::FileRemoved(file) => Some(file),
            Self::BaseUnrendered(_) | Self::ValuesFromChanged => None,
        }
    }

    pub(super) fn hides_deletions(&self) -> bool {
        matches!(self, Self::FileRemoved(_) | Self::BaseUnrendered(_))
    }

    pub(super) fn label(&self) -> &'static str {
        if self.hides_deletions() { "unknown deletions" } else { "unknown changes" }
    }
}

impl fmt::Display for UnknownReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::FileAdded(file) => {
                write!(f, "the encrypted file {file} is added; its objects do not show without the key")
            }
            Self::FileChanged(file) => write!(
                f,
                "the encrypted file {file} changes, or how it is deployed; that may update or delete its objects"
            ),
            Self::FileRemoved(file) => {
                write!(f, "the encrypted file {file} is removed, and so is every object in it")
            }
            Self::BaseUnrendered(error) => write!(
                f,
                "it does not render at the base, so its deletions are unknown, and what it has now shows as \
                 new: {error}"
            ),
            Self::ValuesFromChanged => {
                f.write_str("`valuesFrom` or `varsFrom` changes, and only a cluster has those values")
            }
        }
    }
}
