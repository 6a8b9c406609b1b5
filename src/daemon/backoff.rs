//! Pauses between tries.

use std::time::Duration;

/// Doubles at each failure in a row.
pub struct Backoff {
    first: Duration,
    longest: Duration,
    failures: u32,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, failures: 0 }
    }

    pub fn next(&mut self) -> Duration {
        let pause = self.first.saturating_mul(2u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        jittered(pause.min(self.longest))
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

/// For calls to the cluster.
impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(10))
    }
}

/// Up to a fifth shorter, so that what started together does not stay together.
pub fn jittered(pause: Duration) -> Duration {
    pause - (pause / 5).mul_f64(fastrand::f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest_and_start_over_after_a_success() {
        let mut backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(60));
        let is_near =
            |pause: Duration, seconds: f64| (seconds * 0.8..=seconds).contains(&pause.as_secs_f64());
        for seconds in [5.0, 10.0, 20.0, 40.0].into_iter().chain([60.0; 100]) {
            assert!(is_near(backoff.next(), seconds));
        }
        assert_ne!(backoff.next(), backoff.next());
        backoff.reset();
        assert!(is_near(backoff.next(), 5.0));
    }
}
