//! `moorline history`

use super::{Error, Format, Global, answers, names, output, server::Server};
use crate::{plan::Severity, report::history};

/// List a release's stored revisions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  moorline history shop")]
pub struct Args {
    /// NAME, or REPOSITORY/NAME
    release: String,
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        if let Some(server) = Server::of(global)? {
            return answers::print(global, &[server.history(&self.release).await?]);
        }
        let units = names::stored(&global.client(), &global.state_namespace, &self.release).await?.units;
        let records: Vec<_> = units.iter().map(|(unit, state)| (unit, &state.stored.record)).collect();
        match global.output {
            Format::Json => output::json(&history::json(&records))?,
            _ => output::page(&history::text(&records))?,
        }
        Ok(Severity::Done)
    }
}
