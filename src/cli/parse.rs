//! Reading the command line and its variables, and refusing them in the format that was asked for.

use std::{env, ffi::OsString};

use clap::{Command, Parser, error::ErrorKind};

use super::{Error, Format, global::LogFormat, output};

/// Returns `None` after reporting a usage error.
pub fn arguments<T: Parser>() -> Option<T> {
    let mut command = without_empty_variables(T::command());
    let matches = command.try_get_matches_from_mut(env::args_os());
    let parsed = matches.and_then(|it| T::from_arg_matches(&it).map_err(|error| error.format(&mut command)));
    parsed.map_err(report_error).ok()
}

/// CI systems set a variable to nothing when it has no value.
fn without_empty_variables(command: Command) -> Command {
    let is_empty = |name| env::var_os(name).is_some_and(|value: OsString| value.is_empty());
    command
        .mut_args(
            |arg| if arg.get_env().map(OsString::from).is_some_and(is_empty) { arg.env(None) } else { arg },
        )
        .mut_subcommands(without_empty_variables)
}

fn report_error(error: clap::Error) {
    let is_help = !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand;
    let json_output = asks_for_json(&["--output", "-o"], "MOORLINE_OUTPUT");
    let json_logs = asks_for_json(&["--log-format"], "MOORLINE_LOG_FORMAT");
    if is_help || !(json_output || json_logs) {
        error.exit();
    }
    output::set_log_format(if json_logs { LogFormat::Json } else { LogFormat::Text });
    let text = error.to_string();
    let cause = Error::usage(text.trim_start_matches("error: ").trim_end());
    output::failure(if json_output { Format::Json } else { Format::Text }, &cause);
}

/// clap stops at the first mistake, and the flag may come after it.
fn asks_for_json(spellings: &[&str], variable: &str) -> bool {
    let words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut words = words.take_while(|word| word != "--");
    let mut chosen = env::var(variable).ok();
    while let Some(word) = words.next() {
        match spellings.iter().find_map(|flag| word.strip_prefix(flag)) {
            Some("") => chosen = words.next(),
            Some(attached) => chosen = Some(attached.trim_start_matches('=').to_owned()),
            None => {}
        }
    }
    chosen.as_deref() == Some("json")
}
