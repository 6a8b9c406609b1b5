//! An in-memory cache in which concurrent loads of one key share a single request.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Error;
use crate::manifest::Digest;

/// How long an unused entry is kept, beyond the age up to which it could be reused.
const KEEP_UNUSED: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub enum Reuse {
    /// Always load again: even a load that is in progress may have started before the latest push.
    Never,
    Within(Duration),
}

pub struct MemoryCache<T>(Mutex<HashMap<Digest, Slot<T>>>);

struct Slot<T> {
    used: Instant,
    lifetime: Duration,
    results: Arc<tokio::sync::Mutex<Results<T>>>,
}

struct Results<T> {
    success: Option<(Instant, T)>,
    failure: Option<(Instant, Error)>,
}

impl<T> Default for MemoryCache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> MemoryCache<T> {
    /// `load` gets the last successful value. Its failure is shared only with callers that were already
    /// waiting.
    pub async fn get<F: Future<Output = Result<T, Error>>>(
        &self,
        key: Digest,
        reuse: Reuse,
        load: impl FnOnce(Option<T>) -> F,
    ) -> Result<T, Error> {
        let requested = Instant::now();
        let slot = self.slot(key, reuse);
        let mut results = slot.lock().await;
        match (&results.success, reuse, &results.failure) {
            (Some((at, value)), Reuse::Within(age), _) if requested.duration_since(*at) <= age => {
                return Ok(value.clone());
            }
            (.., Some((at, error))) if *at > requested => return Err(error.clone()),
            _ => {}
        }
        // Boxed, or each caller's future would grow by the size of a whole download.
        let outcome = Box::pin(load(results.success.as_ref().map(|(_, value)| value.clone()))).await;
        match &outcome {
            Ok(value) => *results = Results { success: Some((Instant::now(), value.clone())), failure: None },
            Err(error) => results.failure = Some((Instant::now(), error.clone())),
        }
        outcome
    }

    /// Drops the entries that have not been used within their lifetime.
    pub fn evict_unused(&self) {
        let now = Instant::now();
        self.0.lock().retain(|_, slot| now.duration_since(slot.used) < slot.lifetime);
    }

    fn slot(&self, key: Digest, reuse: Reuse) -> Arc<tokio::sync::Mutex<Results<T>>> {
        let mut slots = self.0.lock();
        let slot = slots.entry(key).or_insert_with(|| Slot {
            used: Instant::now(),
            lifetime: KEEP_UNUSED,
            results: Arc::new(Results { success: None, failure: None }.into()),
        });
        slot.used = Instant::now();
        if let Reuse::Within(age) = reuse {
            // A caller may pass a huge age to mean "whatever is known".
            slot.lifetime = KEEP_UNUSED + age.min(Duration::from_secs(24 * 3600));
        }
        slot.results.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn those_who_wait_share_an_outcome_and_only_a_success_lasts() {
        let (memory_cache, loads) = (MemoryCache::default(), AtomicUsize::new(0));
        let ask = || {
            memory_cache.get(Digest::of("a"), Reuse::Within(Duration::from_secs(60)), |_| async {
                tokio::time::sleep(Duration::from_secs(1)).await;
                match loads.fetch_add(1, SeqCst) {
                    0 => Err(Error::NotOneSource),
                    count => Ok(count),
                }
            })
        };
        assert!(matches!(tokio::join!(ask(), ask()), (Err(_), Err(_))));
        assert!(matches!(tokio::join!(ask(), ask()), (Ok(1), Ok(1))));
        assert_eq!(ask().await.unwrap(), 1);
        tokio::time::advance(Duration::from_secs(61)).await;
        assert_eq!(ask().await.unwrap(), 2);
    }
}
