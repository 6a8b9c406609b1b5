//! The daemon's delays, requests and memory in each shape.

use std::path::Path;
use std::time::Duration;

use crate::observed::{Observed, Reaction};
use crate::report::{Report, time};
use crate::site::touches_workload;
use crate::workload::{MANY_OBJECTS, MANY_RELEASES, SMALL, Shape};

const DELAY: Duration = Duration::from_millis(250);

pub struct Figures {
    pub push: Reaction,
    pub edit: Reaction,
    /// Resident once settled, after each of these.
    pub deployed_mib: f64,
    pub changed_mib: f64,
    pub restarted_mib: f64,
    /// The anonymous part of `changed_mib`.
    pub anonymous_mib: f64,
    /// Of the process that made the first deploy.
    pub peak_mib: f64,
    pub restart_requests: usize,
    restart_dry_runs: usize,
    restart_writes: usize,
}

pub fn small(binary: &Path, report: &mut Report) -> (Observed, Figures) {
    let (daemon, figures) = measure(binary, SMALL, report);
    for (what, reaction) in figures.reactions() {
        report.target(
            &format!("Daemon, {}: {what}", SMALL.name),
            &format!("median {}", time(DELAY)),
            format!("{}, {} requests", time(reaction.median), reaction.requests),
            reaction.median <= DELAY,
        );
    }
    judge_memory(SMALL, &figures, 30.0, report);
    (daemon, figures)
}

pub fn many_objects(binary: &Path, small: &Figures, report: &mut Report) {
    let Figures { restart_dry_runs, restart_writes, .. } = large(binary, MANY_OBJECTS, small, report);
    report.target(
        &format!("Daemon, {}: restart with nothing changed", MANY_OBJECTS.name),
        "no dry run, no write to a managed object",
        format!("{restart_dry_runs} dry runs, {restart_writes} writes"),
        restart_dry_runs + restart_writes == 0,
    );
}

pub fn many_releases(binary: &Path, small: &Figures, report: &mut Report) {
    large(binary, MANY_RELEASES, small, report);
}

fn large(binary: &Path, shape: Shape, small: &Figures, report: &mut Report) -> Figures {
    let (_, figures) = measure(binary, shape, report);
    for ((what, reaction), (_, small)) in figures.reactions().into_iter().zip(small.reactions()) {
        report.target(
            &format!("Daemon, {}: {what}", shape.name),
            &format!("median {}, no more requests than at {}", time(DELAY * 2), SMALL.name),
            format!("{}, {} requests", time(reaction.median), reaction.requests),
            reaction.median <= DELAY * 2 && reaction.requests <= small.requests,
        );
    }
    judge_memory(shape, &figures, 80.0, report);
    figures
}

fn measure(binary: &Path, shape: Shape, report: &mut Report) -> (Observed, Figures) {
    let mut daemon = Observed::deploy(binary, shape);
    let deployed_mib = daemon.usage().resident_mib;
    let (push, edit) = (daemon.pushes(), daemon.edits());
    daemon.settle();
    let changed = daemon.usage();
    let restart = daemon.restart();
    let figures = Figures {
        push,
        edit,
        deployed_mib,
        changed_mib: changed.resident_mib,
        restarted_mib: daemon.usage().resident_mib,
        anonymous_mib: changed.anonymous_mib,
        peak_mib: changed.peak_mib,
        restart_requests: restart.len(),
        restart_dry_runs: restart.dry_runs().len(),
        restart_writes: restart.writes().matching(touches_workload).len(),
    };
    report.daemon(shape, &figures);
    (daemon, figures)
}

fn judge_memory(shape: Shape, figures: &Figures, limit: f64, report: &mut Report) {
    let most = figures.deployed_mib.max(figures.changed_mib).max(figures.restarted_mib);
    report.target(
        &format!("Daemon, {}: memory when settled", shape.name),
        &format!("{limit} MiB"),
        format!("{most:.1} MiB"),
        most <= limit,
    );
}

impl Figures {
    pub fn reactions(&self) -> [(&'static str, Reaction); 2] {
        [("push to object changed", self.push), ("edit to repaired", self.edit)]
    }
}
