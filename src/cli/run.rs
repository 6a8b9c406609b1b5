//! `moorline run`

use std::{net::SocketAddr, num::NonZeroU16, path::PathBuf, time::Duration};

use clap::builder::BoolishValueParser;

use super::{
    Error, Global, signals,
    source::{SourceArgs, WaitArgs},
};
use crate::{
    config::{Config, Schedule, Secret, Selector},
    daemon::{self, Daemon, Loader, Setup},
    plan::{Flags, Severity},
    release::DriftMode,
    sync::Options,
    web::Server,
};

const EXAMPLES: &str = "\
Examples:
  moorline run https://example.com/deploy.git --path clusters/prod
  moorline run .                                    Deploy this folder at each save
  moorline run --config config.yaml --selector shard=a --listen 0.0.0.0:8080";

/// Keep the cluster equal to git: deploy each commit, and undo drift
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    wait: WaitArgs,
    /// How often to look for a new commit, in repositories that set no `poll`
    #[arg(long, env = "MOORLINE_POLL", value_name = "DURATION", default_value = "10s", value_parser = poll)]
    poll: Duration,
    /// Where to serve the dashboard, health, metrics and webhooks
    #[arg(long, env = "MOORLINE_LISTEN", value_name = "IP:PORT", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// A file with the dashboard's token, which it needs beyond loopback [default: MOORLINE_DASHBOARD_TOKEN]
    #[arg(long, env = "MOORLINE_DASHBOARD_TOKEN_FILE", value_name = "FILE")]
    dashboard_token_file: Option<PathBuf>,
    /// What to do about drift, in releases that set no drift.mode
    #[arg(long, env = "MOORLINE_DRIFT", value_name = "MODE", default_value = "correct")]
    drift: DriftMode,
    /// A crontab line for full checks, in releases that set no drift.schedule [default: hourly, spread out]
    #[arg(long, env = "MOORLINE_DRIFT_SCHEDULE", value_name = "CRON")]
    drift_schedule: Option<Schedule>,
    /// Run only the repositories with these labels, such as shard=a
    #[arg(long, env = "MOORLINE_SELECTOR", value_name = "LABELS")]
    selector: Option<Selector>,
    /// Requests in flight to each cluster [default: 10 per CPU, from 16 to 32]
    #[arg(long, env = "MOORLINE_CONCURRENCY", value_name = "N")]
    concurrency: Option<NonZeroU16>,
    /// Log what would be done, and write nothing
    #[arg(long, env = "MOORLINE_DRY_RUN", value_parser = BoolishValueParser::new())]
    dry_run: bool,
}

fn poll(text: &str) -> Result<Duration, String> {
    let pause = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if pause.is_zero() { Err("it is zero; give a time such as 10s".to_owned()) } else { Ok(pause) }
}

/// No flag takes the token itself, which would show in the list of processes.
fn dashboard_token(file: Option<PathBuf>) -> Result<Option<Secret>, Error> {
    const VARIABLE: &str = "MOORLINE_DASHBOARD_TOKEN";
    match (file, std::env::var_os(VARIABLE).filter(|value| !value.is_empty())) {
        (Some(_), Some(_)) => {
            Err(Error::usage(format!("both {VARIABLE} and --dashboard-token-file are set: keep one")))
        }
        (file, value) => Ok(file.map(Secret::File).or(value.map(|_| Secret::Env(VARIABLE.to_owned())))),
    }
}

impl Args {
    pub async fn run(self, global: &Global) -> Result<Severity, Error> {
        let config = global.load_config()?;
        let setup = Setup { repositories: self.source.repositories(&config)?, config };
        self.source.tool.check_for_deploy(&setup.repositories)?;
        let mut engine = global.settings()?;
        engine.concurrency = self.concurrency.map_or(engine.concurrency, |limit| limit.get().into());
        let flags = Flags {
            preview: self.dry_run,
            no_wait: self.wait.no_wait,
            timeout: self.wait.timeout,
            only: self.source.release_names(),
            drift: self.drift,
            drift_schedule: self.drift_schedule,
            ..Flags::default()
        };
        let options = Options { stop: signals::stop_token()?, ..flags.into() };
        let choose =
            move |config: &Config| self.source.repositories(config).map_err(|error| error.to_string());
        let loader = global.config.clone().map(|file| Loader { file, choose: Box::new(choose) });
        let settings = daemon::Settings {
            engine,
            options,
            poll: self.poll,
            selector: self.selector.unwrap_or_default(),
        };

        let token = dashboard_token(self.dashboard_token_file)?;
        let server = Server::bind(self.listen, token, setup.config.access.as_ref()).await?;
        let daemon = Daemon::start(settings, &setup)?;
        let (address, dry_run) = (server.address(), self.dry_run);
        tracing::info!(version = env!("CARGO_PKG_VERSION"), %address, dry_run, "started");
        tokio::join!(server.serve(daemon.clone()), daemon.run(loader, setup));
        Ok(Severity::Done)
    }
}
