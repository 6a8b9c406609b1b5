//! Pauses between tries. `backon` does the doubling and the cap.
//!
//! Its jitter is not used: it adds up to 100% after the cap, so a pause could be twice the longest.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use fastrand::Rng;

/// A pause that doubles at each failure in a row, and never exceeds `longest`.
#[derive(Debug)]
pub struct Backoff {
    builder: ExponentialBuilder,
    pauses: ExponentialBackoff,
    longest: Duration,
    /// `None` for exact pauses.
    jitter: Option<Rng>,
}

impl Backoff {
    /// Each pause is up to a fifth shorter, at random.
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self::seeded(first, longest, fastrand::u64(..))
    }

    /// As `new`, but the same seed always gives the same pauses.
    pub fn seeded(first: Duration, longest: Duration, seed: u64) -> Self {
        Self { jitter: Some(Rng::with_seed(seed)), ..Self::exact(first, longest) }
    }

    /// No jitter.
    pub fn exact(first: Duration, longest: Duration) -> Self {
        let builder =
            ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times();
        Self { builder, pauses: builder.build(), longest, jitter: None }
    }

    /// The pause after one more failure.
    pub fn next(&mut self) -> Duration {
        let pause = self.pauses.next().unwrap_or(self.longest);
        match &mut self.jitter {
            Some(rng) => shorten(pause, rng.f64()),
            None => pause,
        }
    }

    /// Starts again from the first pause.
    pub fn reset(&mut self) {
        self.pauses = self.builder.build();
    }
}

/// For calls to the cluster.
impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(250), Duration::from_secs(10))
    }
}

/// Up to a fifth shorter at random, so that timers that started together do not keep firing together.
pub fn jittered(pause: Duration) -> Duration {
    shorten(pause, fastrand::f64())
}

/// Takes off `share` (0 to 1) of a fifth of the pause.
fn shorten(pause: Duration, share: f64) -> Duration {
    pause - (pause / 5).mul_f64(share)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Duration = Duration::from_secs(5);
    const LONGEST: Duration = Duration::from_secs(60);

    fn pauses(mut backoff: Backoff) -> [Duration; 6] {
        std::array::from_fn(|_| backoff.next())
    }

    #[test]
    fn pauses_double_up_to_the_longest_and_start_over_after_a_success() {
        let mut backoff = Backoff::new(FIRST, LONGEST);
        let is_near =
            |pause: Duration, seconds: f64| (seconds * 0.8..=seconds).contains(&pause.as_secs_f64());
        for seconds in [5.0, 10.0, 20.0, 40.0].into_iter().chain([60.0; 100]) {
            assert!(is_near(backoff.next(), seconds));
        }
        assert_ne!(backoff.next(), backoff.next());
        backoff.reset();
        assert!(is_near(backoff.next(), 5.0));
    }

    #[test]
    fn exact_pauses_have_no_jitter() {
        assert_eq!(pauses(Backoff::exact(FIRST, LONGEST)), [5, 10, 20, 40, 60, 60].map(Duration::from_secs));
    }

    #[test]
    fn the_first_pause_is_capped_too() {
        assert_eq!(pauses(Backoff::exact(LONGEST, FIRST)), [FIRST; 6]);
    }

    #[test]
    fn seeded_pauses_follow_from_the_seed() {
        let seeded = |seed| pauses(Backoff::seeded(FIRST, LONGEST, seed));
        assert_eq!(seeded(1), seeded(1));
        assert_ne!(seeded(1), seeded(2));
    }

    #[test]
    fn it_can_be_shared_between_threads() {
        fn is_shareable(_: impl Send + Sync) {}
        is_shareable(Backoff::default());
    }
}
