//! The figures as Markdown tables. Each row also goes to standard error as it is measured.

use std::fmt;
use std::time::{Duration, Instant};

use crate::daemons::Figures;
use crate::measure::Cost;
use crate::workload::Shape;

pub struct Report {
    started: Instant,
    load_before: String,
    targets: Table,
    commands: Table,
    reactions: Table,
    memory: Table,
}

struct Table {
    title: &'static str,
    columns: &'static [&'static str],
    rows: Vec<String>,
}

impl Report {
    pub fn begin() -> Report {
        let table = |title, columns| Table { title, columns, rows: Vec::new() };
        Report {
            started: Instant::now(),
            load_before: proc_file("loadavg").split(' ').next().unwrap().to_owned(),
            targets: table("Targets", &["Case", "Target", "Measured", "Verdict"]),
            commands: table("Commands", &["Command", "Wall time", "CPU time", "Requests", "Peak MiB"]),
            reactions: table("The daemon's delays", &["Case", "Median", "Slowest", "CPU time", "Requests"]),
            memory: table(
                "The daemon's memory",
                &[
                    "MiB resident",
                    "First deploy",
                    "50 changes later",
                    "Of that, anonymous",
                    "Restarted",
                    "Peak",
                    "Requests to restart",
                ],
            ),
        }
    }

    pub fn target(&mut self, case: &str, target: &str, measured: String, is_met: bool) {
        let verdict = if is_met { "met" } else { "**missed**" };
        self.targets.add(format!("{case} | {target} | {measured} | {verdict}"));
    }

    pub fn command(&mut self, name: &str, Cost { wall, cpu, requests, peak_mib }: Cost) {
        self.commands.add(format!("{name} | {} | {} | {requests} | {peak_mib:.0}", time(wall), time(cpu)));
    }

    pub fn daemon(&mut self, Shape { name, .. }: Shape, figures: &Figures) {
        for (what, reaction) in figures.reactions() {
            let times = [reaction.median, reaction.slowest, reaction.cpu].map(time).join(" | ");
            self.reactions.add(format!("{name}: {what} | {times} | {}", reaction.requests));
        }
        let sizes = [
            figures.deployed_mib,
            figures.changed_mib,
            figures.anonymous_mib,
            figures.restarted_mib,
            figures.peak_mib,
        ];
        let sizes = sizes.map(|mib| format!("{mib:.1}")).join(" | ");
        self.memory.add(format!("{name} | {sizes} | {}", figures.restart_requests));
    }
}

impl Table {
    fn add(&mut self, cells: String) {
        eprintln!("{} {cells}", chrono::Local::now().format("%T"));
        self.rows.push(cells);
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let processors = proc_file("cpuinfo");
        let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        writeln!(
            f,
            "{} cores of {}. The load average was {} at the start, and the run took {} s.",
            std::thread::available_parallelism().unwrap(),
            model.map_or(std::env::consts::ARCH, |(_, name)| name),
            self.load_before,
            self.started.elapsed().as_secs()
        )?;
        let tables = [&self.targets, &self.commands, &self.reactions, &self.memory];
        for Table { title, columns, rows } in tables.into_iter().filter(|table| !table.rows.is_empty()) {
            writeln!(f, "\n## {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()))?;
            rows.iter().try_for_each(|cells| writeln!(f, "| {cells} |"))?;
        }
        Ok(())
    }
}

pub fn time(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{} ms", duration.as_millis()),
        _ => format!("{:.1} s", duration.as_secs_f64()),
    }
}

fn proc_file(name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{name}")).expect("Linux's /proc")
}
