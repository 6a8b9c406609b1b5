//! `moorline status`

mod ancestry;
mod blocker;
mod commit;
mod outages;
mod overview;
mod reader;
mod tool_objects;
mod wait;

use std::time::Duration;

use chrono::Utc;
use clap::builder::BoolishValueParser;

use futures::future::join_all;

use self::reader::Reader;
use super::{
    Error, Format, Global,
    names::{self, Selection},
    output,
    server::Server,
};
use crate::{
    plan::Severity,
    report::Overview,
    source::Sources,
    sync::{self, Services},
};

const EXAMPLES: &str = "\
Examples:
  moorline status                                  Every release
  moorline status shop                             One release, with its objects
  moorline status --wait --commit \"$GITHUB_SHA\"    Until that commit, or a later one, is deployed

Exit codes: 0 all is Ready, 1 something is unhealthy, waiting, held or without its daemon, 2 error.";

/// Show the releases, or one release's objects
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// NAME, or REPOSITORY/NAME
    release: Option<String>,
    /// Wait until all is Ready. Ends at once on a failure, hold, suspension, pin or closed window
    #[arg(long, env = "MOORLINE_WAIT", value_parser = BoolishValueParser::new())]
    wait: bool,
    /// With --wait, first wait for this commit, or a later one, to arrive
    #[arg(long, env = "MOORLINE_COMMIT", value_name = "SHA", value_parser = commit_id)]
    commit: Option<String>,
    /// How long --wait waits
    #[arg(long, env = "MOORLINE_TIMEOUT", value_name = "DURATION", default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

fn commit_id(text: &str) -> Result<String, &'static str> {
    let is_id = (7..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id
        .then(|| text.to_ascii_lowercase())
        .ok_or("give 7 to 40 digits of a commit's SHA, as from `git rev-parse HEAD`")
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        // clap's `requires` would accept MOORLINE_WAIT=false.
        if self.commit.is_some() && !self.wait {
            return Err(Error::usage("--commit (or MOORLINE_COMMIT) goes with --wait"));
        }
        if let Some(server) = Server::of(global)? {
            return self
                .show(global, &Reader::Server(&server), &global.sources(&global.load_config()?)?)
                .await;
        }
        let services = Services::new(global.settings()?, &global.load_config()?);
        let reader = Reader::Cluster(&services);
        // The first probe comes after some seconds, so a cluster that answers promptly gets none.
        tokio::select! {
            severity = self.show(global, &reader, &services.sources) => severity,
            never = services.home.probe(|| ()) => never,
        }
    }

    async fn show(&self, global: &Global, reader: &Reader<'_>, sources: &Sources) -> Result<Severity, Error> {
        let target = wait::WaitTarget { release: self.release.as_deref(), commit: self.commit.as_deref() };
        let waited = if self.wait { Some(target.wait(reader, sources, self.timeout).await?) } else { None };
        let mut overview = reader.overview().await?;
        if let Some(repositories) = waited.as_ref().and_then(|waited| waited.repositories.as_ref()) {
            overview.repositories.retain(|repository| repositories.contains(&repository.name));
            overview.releases.retain(|release| repositories.contains(&release.id.repository));
        }
        let unmet = waited.as_ref().and_then(|waited| waited.unmet.as_ref());
        if let Some(typed) = &self.release {
            let known =
                overview.releases.iter().map(|it| (it.id.clone(), it.status.declared_by.clone())).collect();
            match names::pick(&known, typed, reader.place()) {
                Ok(selection) => self.narrow_to(&selection, &mut overview, reader).await,
                // The commit that adds the release has not been deployed.
                Err(_) if unmet.is_some() => {}
                Err(error) => return Err(error),
            }
        }
        overview.errors.extend(unmet.cloned());
        match global.output {
            Format::Json => output::json(&overview.json(Utc::now()))?,
            _ => output::page(&overview.text(Utc::now()))?,
        }
        overview.errors.iter().for_each(|error| output::error(error));
        Ok(match (&waited, unmet) {
            (None, _) => overview.severity(),
            (Some(_), None) => Severity::Done,
            (Some(_), Some(_)) => Severity::Unfinished,
        })
    }

    /// Keeps only one release, and adds its objects.
    async fn narrow_to(&self, selection: &Selection, overview: &mut Overview, reader: &Reader<'_>) {
        overview.repositories.retain(|repository| repository.name == selection.named.repository);
        overview.releases.retain(|release| selection.units.contains_key(&release.id));
        overview.stale_tool_objects.clear();
        // `--wait` leaves out the objects, so that a pipeline needs rights only to the status objects.
        if self.wait {
            return;
        }
        let services = match reader {
            Reader::Cluster(services) => services,
            Reader::Server(server) => {
                return match server.overview(Some(&selection.named)).await {
                    Ok(with_objects) => *overview = with_objects,
                    Err(error) => overview.errors.push(error.to_string()),
                };
            }
        };
        let inspected = join_all(selection.units.keys().map(|unit| sync::inspect(services, unit))).await;
        match inspected.into_iter().collect::<Result<Vec<_>, _>>() {
            Ok(objects) => overview.objects = Some(objects.into_iter().flatten().collect()),
            Err(sync::Error::State(error)) if error.is_forbidden() => {
                output::warning("its objects are left out: that takes the right to read the state's Secrets")
            }
            Err(error) => overview.errors.push(error.to_string()),
        }
    }
}
