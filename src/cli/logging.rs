//! Logs, on standard error.

use std::io::{self, Write};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{EnvFilter, Layer, filter::filter_fn, fmt, layer::SubscriberExt};

use super::{Error, global::LogFormat, progress::BARS};
use crate::report::printable;

/// Logs from `level` up, unless `MOORLINE_LOG` names another. JSON logs also carry progress, which is `INFO`.
pub fn start(format: LogFormat, level: LevelFilter) -> Result<(), Error> {
    let level = if format == LogFormat::Json { LevelFilter::INFO } else { level };
    let wanted = EnvFilter::builder().with_default_directive(level.into());
    let wanted = wanted
        .parse(std::env::var("MOORLINE_LOG").unwrap_or_default())
        .map_err(|error| Error::usage(format!("MOORLINE_LOG: {error}; set it to a level such as debug")))?;
    // Libraries may log the bodies of requests, and so Secrets. No filter turns them on.
    let ours = filter_fn(|event| event.target().split("::").next() == Some("moorline"));
    let layer = fmt::layer().with_writer(|| EscapingWriter).with_ansi(false).with_target(false);
    let layer = match format {
        LogFormat::Text => layer.boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let subscriber = tracing_subscriber::registry().with(layer).with(wanted).with(ours);
    tracing::subscriber::set_global_default(subscriber).map_err(|error| Error::Start(io::Error::other(error)))
}

/// Receives one whole event at a time, and writes it as one line.
struct EscapingWriter;

impl Write for EscapingWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = format!("{}\n", printable(String::from_utf8_lossy(event).trim_end()));
        // If standard error is closed, the failure cannot be reported anywhere.
        BARS.suspend(|| io::stderr().write_all(line.as_bytes()).ok());
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
