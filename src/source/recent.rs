//! Recent answers by question, so that many who ask at once cost one request.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Error;
use crate::manifest::Digest;

/// How long an answer is held for nobody, beyond the age at which it could be reused.
const GRACE: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub enum Reuse {
    /// A load that is under way may have looked before the push that the caller was told of.
    Never,
    Within(Duration),
}

pub struct Recent<T>(Mutex<HashMap<Digest, Slot<T>>>);

struct Slot<T> {
    used: Instant,
    lifetime: Duration,
    answers: Arc<tokio::sync::Mutex<Answers<T>>>,
}

struct Answers<T> {
    success: Option<(Instant, T)>,
    failure: Option<(Instant, Error)>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Recent<T> {
    /// `load` is handed the last success. Its failure is shared only with those who were already waiting.
    pub async fn get<F: Future<Output = Result<T, Error>>>(
        &self,
        key: Digest,
        reuse: Reuse,
        load: impl FnOnce(Option<T>) -> F,
    ) -> Result<T, Error> {
        let asked = Instant::now();
        let slot = self.slot(key, reuse);
        let mut answers = slot.lock().await;
        match (&answers.success, reuse, &answers.failure) {
            (Some((at, value)), Reuse::Within(age), _) if asked.duration_since(*at) <= age => {
                return Ok(value.clone());
            }
            (.., Some((at, error))) if *at > asked => return Err(error.clone()),
            _ => {}
        }
        // Boxed, or each caller's future would grow by the size of a whole download.
        let outcome = Box::pin(load(answers.success.as_ref().map(|(_, value)| value.clone()))).await;
        match &outcome {
            Ok(value) => *answers = Answers { success: Some((Instant::now(), value.clone())), failure: None },
            Err(error) => answers.failure = Some((Instant::now(), error.clone())),
        }
        outcome
    }

    /// Lets go of what nobody has asked for in a long time.
    pub fn sweep(&self) {
        let now = Instant::now();
        self.0.lock().retain(|_, slot| now.duration_since(slot.used) < slot.lifetime);
    }

    fn slot(&self, key: Digest, reuse: Reuse) -> Arc<tokio::sync::Mutex<Answers<T>>> {
        let mut slots = self.0.lock();
        let slot = slots.entry(key).or_insert_with(|| Slot {
            used: Instant::now(),
            lifetime: GRACE,
            answers: Arc::new(Answers { success: None, failure: None }.into()),
        });
        slot.used = Instant::now();
        if let Reuse::Within(age) = reuse {
            // A caller may pass a huge age to mean "whatever is known".
            slot.lifetime = GRACE + age.min(Duration::from_secs(24 * 3600));
        }
        slot.answers.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn those_who_wait_share_an_outcome_and_only_a_success_lasts() {
        let (recent, loads) = (Recent::default(), AtomicUsize::new(0));
        let ask = || {
            recent.get(Digest::of("a"), Reuse::Within(Duration::from_secs(60)), |_| async {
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
