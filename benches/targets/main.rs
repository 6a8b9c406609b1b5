//! moorline's speed and memory targets, measured beside kubectl, Helm and Flux on real control planes.
//!
//! `cargo bench`, or `cargo bench -- CASE...`. The report is Markdown, on standard output.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../../tests/rig/mod.rs"]
pub mod rig;
#[path = "../../tests/it/support"]
pub mod support {
    pub mod git_server;
    pub mod stall;
    pub mod visits;
}

mod commands;
mod daemons;
mod flux_tree;
mod growth;
mod measure;
mod observed;
mod peers;
mod report;
mod site;
mod workload;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use report::Report;

/// Measures moorline against its targets.
#[derive(Parser)]
struct Options {
    /// Default: all
    cases: Vec<Case>,
    /// How often each command is timed
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// The build to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_moorline"))]
    binary: PathBuf,
    /// The public corpus, which the case `flux` needs
    #[arg(long, env = "MOORLINE_CORPUS")]
    corpus: Option<PathBuf>,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    /// A first sync and a one-object commit, beside the peers
    Peers,
    /// A first sync of ten times the objects
    Scale,
    /// The daemon with 1,000 objects
    Daemon,
    /// The daemon with 10,000 objects
    Objects,
    /// The daemon with 1,000 releases
    Releases,
    /// A long history, and many pushes in a row
    History,
    /// Many objects that are not ours
    Foreign,
    /// The tree of a large Flux repository, beside flux-local
    Flux,
}

fn main() {
    if !std::env::args().any(|arg| arg == "--bench") {
        return;
    }
    let options = Options::parse();
    let binary = &options.binary.canonicalize().expect("the binary to measure");
    let wants = |case| options.cases.is_empty() || options.cases.contains(&case);
    let mut report = Report::begin();

    if wants(Case::Peers) {
        let deployed = commands::first_syncs(binary, options.runs, &mut report);
        commands::one_commit(binary, deployed, options.runs, &mut report);
    }
    if wants(Case::Scale) {
        commands::scale(binary, options.runs, &mut report);
    }
    if [Case::Daemon, Case::Objects, Case::Releases, Case::History, Case::Foreign].into_iter().any(wants) {
        let (mut daemon, small) = daemons::small(binary, &mut report);
        if wants(Case::History) {
            growth::long_history(&mut daemon, &mut report);
            growth::many_pushes(&mut daemon, &mut report);
        }
        if wants(Case::Foreign) {
            growth::foreign_objects(&mut daemon, &mut report);
        }
        drop(daemon);
        if wants(Case::Objects) {
            daemons::many_objects(binary, &small, &mut report);
        }
        if wants(Case::Releases) {
            daemons::many_releases(binary, &small, &mut report);
        }
    }
    if wants(Case::Flux) {
        match &options.corpus {
            Some(corpus) => flux_tree::tree(binary, corpus, options.runs, &mut report),
            None => report.target(
                "`tree --offline` of a Flux repository",
                "-",
                "needs --corpus".to_owned(),
                false,
            ),
        }
    }
    print!("{report}");
}
