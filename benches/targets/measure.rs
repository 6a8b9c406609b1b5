//! What a process costs, from `/proc` and the audit log.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::rig::audit::Calls;
use crate::rig::output::Output;
use crate::rig::plane::{Plane, User};
use crate::rig::process::Pid;
use crate::rig::runner::Invocation;

/// The unit of processor time in `/proc`.
const TICK: Duration = Duration::from_millis(10);
pub const DEADLINE: Duration = Duration::from_secs(1800);

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub wall: Duration,
    pub cpu: Duration,
    pub requests: usize,
    pub peak_mib: f64,
}

impl Cost {
    /// Of each figure by itself.
    pub fn median(runs: &[Cost]) -> Cost {
        Cost {
            wall: median(runs.iter().map(|run| run.wall)),
            cpu: median(runs.iter().map(|run| run.cpu)),
            requests: median(runs.iter().map(|run| run.requests)),
            peak_mib: median(runs.iter().map(|run| run.peak_mib)),
        }
    }
}

pub fn median<T: PartialOrd>(values: impl Iterator<Item = T>) -> T {
    let mut values: Vec<_> = values.collect();
    values.sort_by(|a, b| a.partial_cmp(b).unwrap());
    values.swap_remove(values.len() / 2)
}

pub struct Usage {
    pub cpu: Duration,
    pub resident_mib: f64,
    /// The part that is not mapped from files, such as the program itself.
    pub anonymous_mib: f64,
    pub peak_mib: f64,
}

impl Usage {
    /// `None` once the process has ended.
    pub fn of(pid: Pid) -> Option<Usage> {
        let read = |file| fs::read_to_string(format!("/proc/{}/{file}", pid.as_raw_pid())).ok();
        let (status, stat) = (read("status")?, read("stat")?);
        let mib = |field| {
            let kib = status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
            Some(kib.parse::<f64>().unwrap() / 1024.0)
        };
        let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
        let ticks: u32 = user_and_system.map(|ticks| ticks.parse::<u32>().unwrap()).sum();
        Some(Usage {
            cpu: TICK * ticks,
            resident_mib: mib("VmRSS:")?,
            anonymous_mib: mib("RssAnon:")?,
            peak_mib: mib("VmHWM:")?,
        })
    }
}

/// Runs a command that talks to `plane` as `user`, and must end with `exit`.
pub fn run(plane: &Plane, user: &User, command: &Invocation, exit: i32) -> (Cost, Output, Calls) {
    let mark = plane.audit.mark();
    let (mut cost, started) = (Cost::default(), Instant::now());
    let mut running = command.spawn();
    while running.process.status().is_none() && started.elapsed() < DEADLINE {
        if let Some(usage) = Usage::of(running.process.pid()) {
            (cost.cpu, cost.peak_mib) = (usage.cpu, usage.peak_mib);
        }
        // Often enough to be within a percent, and no more, as it takes from the same cores.
        std::thread::sleep((started.elapsed() / 100).clamp(TICK / 10, TICK * 2));
    }
    cost.wall = started.elapsed();
    let output = running.finish_within(Duration::ZERO).exits(exit);
    let calls = plane.audit.calls(&user.name, mark);
    cost.requests = calls.len();
    (cost, output, calls)
}

pub fn folder_kib(folder: &Path) -> f64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let sizes = entries.filter_map(|entry| {
        let metadata = entry.metadata().ok()?;
        Some(if metadata.is_dir() { folder_kib(&entry.path()) } else { metadata.len() as f64 / 1024.0 })
    });
    sizes.sum()
}
