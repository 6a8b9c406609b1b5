//! `moorline diff`

mod compare;

use super::{Error, Global, output, signals, sync::PassArgs};
use crate::{
    config::{Reference, Repository},
    report::{Kind, Report},
    state::Severity,
    sync::render_offline,
};

const EXAMPLES: &str = "\
Examples:
  moorline diff .                              This folder, uncommitted edits included
  moorline diff . -o markdown > comment.md     For a pull request
  moorline diff . --base origin/main           Against another commit, with no cluster

Exit codes: 0 no changes, 1 changes, 2 error.";

/// Show what `sync` would do, and write nothing
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pass: PassArgs,
    /// Compare with the render of this ref instead, which needs no cluster and no keys
    #[arg(long, env = "MOORLINE_BASE", value_name = "REF")]
    base: Option<Reference>,
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        match &self.base {
            Some(base) => signals::until_stopped(self.against(base, global)).await,
            None => self.pass.preview(global, self.pass.options()).await,
        }
    }

    async fn against(&self, base: &Reference, global: &Global) -> Result<Severity, Error> {
        let (config, only) = (global.load_config()?, &self.pass.source.releases);
        let (sources, mut outcomes) = (global.sources(&config)?, Vec::new());
        for repository in self.pass.source.repositories(&config)? {
            let earlier = Repository { reference: Some(base.clone()), ..repository.clone() };
            // All are rendered whatever --release says, or a move would pass for a deletion.
            let (old, new) = tokio::join!(
                render_offline(&sources, &earlier, &[]),
                render_offline(&sources, &repository, &[])
            );
            let (new, old) =
                (new?, old.map_err(|cause| Error::Base { base: base.to_string(), cause: cause.into() })?);
            outcomes.extend(compare::compare(&old, new, &global.state_namespace));
        }
        if let Some(unknown) = only.iter().find(|name| outcomes.iter().all(|it| it.release.name != **name)) {
            return Err(Error::usage(format!("there is no release {unknown} on either side")));
        }
        outcomes.retain(|outcome| only.is_empty() || only.contains(&outcome.release.name));
        let kind = Kind::Comparison { base: &base.to_string() };
        output::report(global.output, Report { kind, outcomes: &outcomes, errors: &[] })
    }
}
