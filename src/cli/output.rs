//! Results go to standard output and all else to standard error. A closed pipe is no error.

use std::{
    io::{self, IsTerminal, Write},
    sync::OnceLock,
};

use anstyle::Style;
use chrono::Utc;
use serde_json::{Value, json};
use tracing::Level;

use super::{Error, Format, global::LogFormat, progress::BARS};
use crate::{
    plan::Severity,
    report::{Kind, Page, Report, printable, style},
};

static LOG_FORMAT: OnceLock<LogFormat> = OnceLock::new();

/// Sets the format of warnings and errors, which share standard error with the logs.
pub fn set_log_format(format: LogFormat) {
    LOG_FORMAT.get_or_init(|| format);
}

/// In colour on a terminal, unless `NO_COLOR` is set.
pub fn page(page: &Page) -> Result<(), Error> {
    write(anstream::stdout().lock(), page.coloured())
}

pub fn json(value: &Value) -> Result<(), Error> {
    write(io::stdout().lock(), &escaped(&format!("{value:#}")))
}

/// Writes the text unchanged to a pipe or file, and escaped to a terminal.
pub fn verbatim(text: &str) -> Result<(), Error> {
    let stdout = io::stdout().lock();
    if stdout.is_terminal() { write(stdout, &escaped(text)) } else { write(stdout, text) }
}

pub fn to_stderr(page: &Page) {
    // If standard error is closed, the failure cannot be reported anywhere.
    BARS.suspend(|| write(anstream::stderr().lock(), page.coloured()).ok());
}

pub fn warning(message: &str) {
    message_to_stderr(Level::WARN, style::WARNING, "warning:", message);
}

pub fn error(message: &str) {
    message_to_stderr(Level::ERROR, style::BAD, "error:", message);
}

/// Bypasses the logger, which may be filtered or may have failed to start.
fn message_to_stderr(level: Level, style: Style, label: &str, message: &str) {
    let mut page = Page::default();
    if LOG_FORMAT.get() == Some(&LogFormat::Json) {
        let event = json!({"timestamp": Utc::now(), "level": level.as_str(), "message": message});
        page.line(style::PLAIN, &event.to_string());
    } else {
        page.labelled(style.bold(), label, message);
    }
    to_stderr(&page);
}

/// Reports an error in the requested format, so that JSON or Markdown output is always produced.
pub fn failure(format: Format, cause: &Error) {
    let errors = [cause.to_string()];
    if report(format, Report { kind: Kind::Preview, outcomes: &[], errors: &errors }).is_err() {
        error(&errors[0]);
    }
}

pub fn report(format: Format, report: Report) -> Result<Severity, Error> {
    match format {
        Format::Text if report.outcomes.is_empty() && !report.errors.is_empty() => {}
        Format::Text => return page(&report.text()).map(|()| report.severity()),
        Format::Json => json(&report.json())?,
        Format::Markdown => verbatim(&report.markdown())?,
    }
    // Standard output goes to a program or a file, so errors are repeated on standard error.
    for outcome in report.outcomes {
        outcome.errors.iter().for_each(|failure| error(&format!("{}: {failure}", outcome.release)));
    }
    report.errors.iter().for_each(|message| error(message));
    Ok(report.severity())
}

fn escaped(text: &str) -> String {
    text.lines().map(|line| printable(line) + "\n").collect()
}

fn write(mut stream: impl Write, text: &str) -> Result<(), Error> {
    match stream.write_all(text.as_bytes()).and_then(|()| stream.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::Stream(error)),
        _ => Ok(()),
    }
}
