//! Watches how much memory a program holds.
//!
//! Resident memory is measured, as Go programs reserve far more address space than they use. It takes Linux's
//! `/proc`; elsewhere there is no limit.

use std::{fs, time::Duration};

const INTERVAL: Duration = Duration::from_millis(25);

/// Returns once the process and its children hold more than `limit` bytes.
pub async fn exceeds(pid: Option<u32>, limit: usize) {
    while pid.map_or(0, resident_bytes) <= limit {
        tokio::time::sleep(INTERVAL).await;
    }
}

/// Children count, because the program on `PATH` may be a script that starts the real one.
fn resident_bytes(pid: u32) -> usize {
    let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let kibibytes =
        |line: &str| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<usize>().ok();
    let own = read("status").lines().find_map(kibibytes).unwrap_or(0) << 10;
    let children = read(&format!("task/{pid}/children"));
    own + children
        .split_whitespace()
        .filter_map(|child| child.parse().ok())
        .map(resident_bytes)
        .sum::<usize>()
}
