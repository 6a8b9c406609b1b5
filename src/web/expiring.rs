//! A cache for answers that may be reused for a short time.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::manifest::Digest;

/// Enough for fifty users who each have rights to a few of a thousand releases.
const MOST_ENTRIES: usize = 100_000;

/// Keys are digests, so that it holds no token.
pub struct Expiring<T>(Mutex<HashMap<Digest, (Instant, T)>>);

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Expiring<T> {
    pub fn get(&self, key: Digest) -> Option<T> {
        let entries = self.0.lock();
        entries.get(&key).filter(|(expires, _)| Instant::now() < *expires).map(|(_, value)| value.clone())
    }

    pub fn insert(&self, key: Digest, value: T, lifetime: Duration) {
        let (mut entries, now) = (self.0.lock(), Instant::now());
        // Expired entries go whenever the table would otherwise grow.
        if entries.len() == entries.capacity() {
            entries.retain(|_, (expires, _)| now < *expires);
        }
        if entries.len() >= MOST_ENTRIES {
            entries.clear();
        }
        entries.insert(key, (now + lifetime, value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_entry_lasts_for_its_lifetime_and_then_frees_its_place() {
        let (cache, second) = (Expiring::default(), Duration::from_secs(1));
        for number in 0..1000u32 {
            let key = Digest::of(number.to_string());
            cache.insert(key, number, second);
            assert_eq!(cache.get(key), Some(number));
            tokio::time::advance(second).await;
            assert_eq!(cache.get(key), None);
        }
        assert!(cache.0.lock().len() < 10);
    }
}
