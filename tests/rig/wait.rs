//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// Long enough for a loaded machine. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks until there is an answer, or `limit` has passed.
pub fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let answer = probe();
        if answer.is_some() || start.elapsed() > limit {
            return answer;
        }
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200)),
        );
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    eventually_some(what, || holds().then_some(()));
}

#[track_caller]
pub fn eventually_some<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(PATIENCE, probe) {
        Some(answer) => answer,
        None => panic!("waited {PATIENCE:?} in vain for: {what}"),
    }
}

/// Like [`eventually`], but a failure shows the last value seen.
#[track_caller]
pub fn eventually_eq<T: PartialEq<W> + Debug, W: Debug>(mut probe: impl FnMut() -> T, wanted: W) {
    if poll(PATIENCE, || (probe() == wanted).then_some(())).is_none() {
        assert_eq!(probe(), wanted, "after {PATIENCE:?}");
    }
}

/// For what must not happen, where there is no later event to wait for.
#[track_caller]
pub fn throughout(period: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    assert!(poll(period, || (!holds()).then_some(())).is_none(), "stopped being true: {what}");
}
