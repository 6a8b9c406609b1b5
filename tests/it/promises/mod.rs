//! The preview is the deploy, a mistake deletes nothing, and a crash loses nothing. See docs/safety.md.

mod crashes;
mod curing;
mod edges;
mod fleet_crashes;
mod histories;
mod secrecy;
mod snapshot;
mod stored_state;

use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;

/// A number from the environment.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().expect("a whole number"))
}

/// Runs every case, also after one has failed. Gives each one's result, or `None` where it panicked.
fn run_all<C: Sync, T: Send>(cases: &[C], threads: usize, run: impl Fn(&C) -> T + Sync) -> Vec<Option<T>> {
    let mut results: Vec<_> = cases.iter().map(|_| None).collect();
    let queue = Mutex::new(cases.iter().zip(&mut results));
    let next = || queue.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while let Some((case, result)) = next() {
                    *result = catch_unwind(AssertUnwindSafe(|| run(case))).ok();
                }
            });
        }
    });
    results
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(2, usize::from)
}

/// Printed if the case fails.
struct Context(String);

impl Drop for Context {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in {}\n", self.0);
        }
    }
}
