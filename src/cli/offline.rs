//! The flags of the commands that need no cluster: `tree`, `render` and `diff --base`.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;

use super::Error;
use crate::{
    config::Config,
    desired::{Assumed, Downloads, Surroundings},
};

#[derive(clap::Args)]
pub struct OfflineArgs {
    /// Fetch nothing beyond SOURCE, and read no cluster
    #[arg(long, env = "MOORLINE_OFFLINE", value_parser = BoolishValueParser::new())]
    pub offline: bool,
    /// Objects that stand in for what the cluster would hold, such as those of varsFrom; may be repeated
    #[arg(long, env = "MOORLINE_ASSUME", value_name = "FILE")]
    assume: Vec<PathBuf>,
}

impl OfflineArgs {
    pub fn are_given(&self) -> bool {
        self.offline || !self.assume.is_empty()
    }

    /// With no cluster.
    pub fn surroundings(&self, config: &Config) -> Result<Surroundings, Error> {
        let downloads = if self.offline { Downloads::Refused } else { Downloads::Allowed };
        let assumed = Assumed::read(&self.assume).map_err(|error| Error::usage(error.to_string()))?;
        Ok(Surroundings::new(config, downloads, assumed))
    }
}
