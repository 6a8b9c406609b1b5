//! The flags of the commands that need no cluster: `tree`, `render` and `diff --base`.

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
}

impl OfflineArgs {
    /// With no cluster.
    pub fn surroundings(
        &self,
        config: &Config,
        source: &super::source::SourceArgs,
    ) -> Result<Surroundings, Error> {
        let downloads = if self.offline { Downloads::Refused } else { Downloads::Allowed };
        let assumed = Assumed::read(&source.tool.assume).map_err(|error| Error::usage(error.to_string()))?;
        Ok(Surroundings::new(config, downloads, assumed))
    }
}
