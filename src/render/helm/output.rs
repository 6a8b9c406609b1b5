//! What `helm template` prints, as objects.

use std::sync::Arc;

use crate::{
    manifest::{Origin, yaml},
    render::{objects::Batch, sops::Secrets},
};

pub fn objects(chart: &str, output: &str, secrets: &Secrets, decrypts: bool) -> Batch {
    // Helm names the template above each document, by a path that starts with the chart's name.
    let sources = output.lines().zip(1..).filter_map(|(line, number): (&str, u32)| {
        let (_, path) = line.strip_prefix("# Source: ")?.split_once('/')?;
        Some((number, Arc::from(if chart == "." { path.to_owned() } else { format!("{chart}/{path}") })))
    });
    let sources: Vec<(u32, Arc<str>)> = sources.collect();
    let origin = |line: u32| {
        let source = sources[..sources.partition_point(|(start, _)| *start <= line)].last();
        Origin { file: source.map_or_else(|| chart.into(), |(_, file)| file.clone()), line: None }
    };
    let mut batch = Batch::default();
    for document in yaml::Reader::new(output) {
        match document {
            _ if batch.is_full() => break,
            Ok(document) => {
                let encryption = secrets.encryption(&document.value, decrypts);
                batch.add_as_written(document.value, &origin(document.line), encryption);
            }
            Err(error) => {
                batch.problems.add(format!("{}: once rendered: {}", origin(error.line), error.cause))
            }
        }
    }
    batch
}
