//! Parse, call, print: a file per command.

mod answers;
mod approve;
mod diff;
mod error;
mod global;
mod history;
mod install;
mod logging;
mod lookup;
mod names;
mod offline;
mod output;
mod parse;
mod progress;
mod refresh;
mod render;
mod request;
mod rollback;
mod run;
mod server;
mod signals;
mod source;
mod status;
mod suspend;
mod sync;
mod tool;
mod tree;
mod uninstall;

use std::{process::ExitCode, time::Duration};

use clap::{CommandFactory, Parser, Subcommand};
use tracing::level_filters::LevelFilter;

use self::{
    error::Error,
    global::{Format, Global},
};
use crate::plan::Severity;

const EXAMPLES: &str = "\
Examples:
  moorline diff .                                   What would this folder change?
  moorline sync https://example.com/deploy.git      Deploy a repository once
  moorline run https://example.com/deploy.git       Keep it deployed
  moorline status                                   What is deployed, and is it healthy?

Exit codes: 0 done (diff: no changes), 1 unhealthy, waiting or held (diff: changes), 2 error.";

/// Keeps Kubernetes clusters equal to what git says.
#[derive(Parser)]
#[command(name = "moorline", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Args),
    Sync(sync::Args),
    Diff(diff::Args),
    Render(render::Args),
    Tree(tree::Args),
    Status(status::Args),
    Approve(approve::Args),
    Suspend(suspend::Suspend),
    Resume(suspend::Resume),
    Refresh(refresh::Args),
    History(history::Args),
    Rollback(rollback::Args),
    Uninstall(uninstall::Args),
    Install(install::Args),
    /// Print the JSON Schema of moorline.yaml, for editors
    #[command(after_help = "Example:\n  moorline schema > moorline.schema.json")]
    Schema,
    /// Print a script that completes moorline's commands in a shell
    #[command(after_help = "Example:\n  source <(moorline completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

pub fn main() -> ExitCode {
    crate::allocator::tune();
    let Some(Cli { command, global }) = parse::arguments() else {
        return ExitCode::from(Severity::Error as u8);
    };
    output::set_log_format(global.log_format);
    let severity = start(command, &global).unwrap_or_else(|error| {
        output::failure(global.output, &error);
        Severity::Error
    });
    ExitCode::from(severity as u8)
}

fn start(command: Command, global: &Global) -> Result<Severity, Error> {
    logging::start(global.log_format, command.log_level())?;
    if global.output == Format::Markdown && !matches!(command, Command::Diff(_)) {
        return Err(Error::usage("only `diff` writes Markdown; use `-o text` or `-o json`"));
    }
    // The variable may be set for a whole pipeline, in which other commands use a kubeconfig.
    let is_flag = global.server.is_some() && global.server != std::env::var("MOORLINE_SERVER").ok();
    if is_flag && !command.can_use_server() {
        return Err(Error::usage(
            "--server is for status, history, approve, suspend, resume, rollback, refresh and uninstall",
        ));
    }
    crate::source::install_tls_provider();
    let runtime = tokio::runtime::Runtime::new().map_err(Error::Start)?;
    let result = runtime.block_on(Box::pin(command.run(global)));
    // A thread that is stuck in a stalled download must not keep the process alive.
    runtime.shutdown_timeout(Duration::from_millis(500));
    result
}

impl Command {
    fn can_use_server(&self) -> bool {
        matches!(
            self,
            Self::Status(_)
                | Self::History(_)
                | Self::Approve(_)
                | Self::Suspend(_)
                | Self::Resume(_)
                | Self::Rollback(_)
                | Self::Refresh(_)
                | Self::Uninstall(_)
        )
    }

    fn log_level(&self) -> LevelFilter {
        match self {
            Self::Run(_) => LevelFilter::INFO,
            _ => LevelFilter::WARN,
        }
    }

    async fn run(self, global: &Global) -> Result<Severity, Error> {
        match self {
            Self::Run(args) => args.run(global).await,
            Self::Sync(args) => args.run(global).await,
            Self::Diff(args) => args.run(global).await,
            Self::Render(args) => args.run(global).await,
            Self::Tree(args) => args.run(global).await,
            Self::Status(args) => args.run(global).await,
            Self::Approve(args) => args.run(global).await,
            Self::Suspend(args) => args.run(global).await,
            Self::Resume(args) => args.run(global).await,
            Self::Refresh(args) => args.run(global).await,
            Self::History(args) => args.run(global).await,
            Self::Rollback(args) => args.run(global).await,
            Self::Uninstall(args) => args.run(global).await,
            Self::Install(args) => args.run(global),
            Self::Schema => output::json(&crate::release::schema()).map(|()| Severity::Done),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "moorline", &mut script);
                output::verbatim(&String::from_utf8_lossy(&script)).map(|()| Severity::Done)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent_and_every_command_shows_an_example() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains(&format!("moorline {}", command.get_name())), "{}", command.get_name());
        }
    }

    #[test]
    fn the_flags_without_a_variable_are_those_that_the_manual_lists() {
        let (cli, mut exempt) = (Cli::command(), std::collections::BTreeSet::new());
        for arg in cli.get_subcommands().chain([&cli]).flat_map(clap::Command::get_arguments) {
            let Some(long) = arg.get_long() else { continue };
            match arg.get_env() {
                Some(name) => {
                    assert_eq!(*name, *format!("MOORLINE_{}", long.to_uppercase().replace('-', "_")))
                }
                None => drop(exempt.insert(format!("--{long}"))),
            }
        }
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md")).unwrap();
        let list = manual.split_once("have no variable:").unwrap().1.split('.').next().unwrap();
        assert_eq!(exempt, list.split('`').skip(1).step_by(2).map(str::to_owned).collect());
    }
}
