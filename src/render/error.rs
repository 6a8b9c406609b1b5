//! Why a render failed. No message holds a secret value.

use std::{fmt, io};

use super::FetchError;
use crate::{config::SecretError, manifest::limits};

const PROBLEMS_SHOWN: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What is wrong in the files, one line each.
    #[error("{0}")]
    Invalid(Problems),
    /// A chart's dependency, a remote base or a file by URL.
    #[error(transparent)]
    Fetch(FetchError),
    /// The cluster, or the disk, did not give what the render needs.
    #[error("{0}")]
    Outside(String),
    #[error("{0} is needed to render this release, but is not on PATH; install it")]
    MissingProgram(&'static str),
    #[error("cannot run {0}: {1}")]
    Run(&'static str, io::Error),
    #[error("{0} did not finish within the limit of {limit} seconds", limit = limits::PROGRAM_TIME.as_secs())]
    Timeout(&'static str),
    #[error("{0} printed more than the limit of {limit}; split the release", limit = limits::OUTPUT)]
    TooMuchOutput(&'static str),
    #[error("{place}: {program} failed: {message}")]
    Failed { program: &'static str, place: String, message: String },
    #[error("{file}: cannot decrypt: {cause}")]
    Decrypt { file: String, cause: String },
    #[error("cannot read sopsAgeKey: {0}")]
    Key(#[from] SecretError),
    #[error("cannot copy the release's files to a temporary folder: {0}")]
    Workspace(#[from] io::Error),
}

impl Error {
    pub fn invalid(problem: String) -> Self {
        Self::Invalid(Problems { shown: vec![problem], more: 0 })
    }

    /// Whether only a change to the release's files can fix it.
    pub fn is_permanent(&self) -> bool {
        matches!(self, Self::Invalid(_) | Self::TooMuchOutput(_) | Self::Failed { .. })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Problems {
    shown: Vec<String>,
    more: usize,
}

impl Problems {
    pub(super) fn add(&mut self, problem: impl ToString) {
        let problem = problem.to_string();
        if self.shown.len() == PROBLEMS_SHOWN {
            self.more += 1;
        } else if !self.shown.contains(&problem) {
            self.shown.push(problem);
        }
    }

    pub(super) fn extend(&mut self, other: &Self) {
        other.shown.iter().for_each(|problem| self.add(problem));
        self.more += other.more;
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if self.shown.is_empty() { Ok(()) } else { Err(Error::Invalid(self.clone())) }
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.shown.join("\n"))?;
        if self.more > 0 { write!(f, "\nand {} more", self.more) } else { Ok(()) }
    }
}
