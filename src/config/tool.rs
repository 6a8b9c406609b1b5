//! The settings for a repository that was written for Flux or Argo CD.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Tool {
    Flux,
    #[value(name = "argocd")]
    ArgoCd,
}

impl Tool {
    /// As `--from` takes it.
    pub fn flag_value(self) -> &'static str {
        match self {
            Self::Flux => "flux",
            Self::ArgoCd => "argocd",
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Flux => "Flux",
            Self::ArgoCd => "Argo CD",
        })
    }
}

/// Another spelling of the repository, written `URL[#BRANCH]`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Alias {
    pub url: String,
    pub branch: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("an alias is a git URL, with #BRANCH after it if it needs one")]
pub struct InvalidAlias;

impl FromStr for Alias {
    type Err = InvalidAlias;
    fn from_str(text: &str) -> Result<Self, InvalidAlias> {
        let (url, branch) = text.split_once('#').map_or((text, None), |(url, branch)| (url, Some(branch)));
        if url.trim().is_empty() || branch == Some("") {
            return Err(InvalidAlias);
        }
        Ok(Self { url: url.trim().to_owned(), branch: branch.map(str::to_owned) })
    }
}

impl fmt::Display for Alias {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.url)?;
        self.branch.iter().try_for_each(|branch| write!(f, "#{branch}"))
    }
}

impl TryFrom<String> for Alias {
    type Error = InvalidAlias;
    fn try_from(text: String) -> Result<Self, InvalidAlias> {
        text.parse()
    }
}

/// What an Argo CD plugin is known to do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plugin {
    /// It only runs `kustomize build --enable-helm`.
    Kustomize,
}

/// A check of the other tool that moorline cannot make, and may go without.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Waiver {
    KeylessVerification,
}
