//! Deleting and unlabelling stale objects, stage by stage.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{
    Progress, concurrently,
    pass::{Pass, Stop},
    prune::Ground,
};
use crate::{
    manifest::{KEPT_BY, Live, labels},
    plan::{Disposal, Stale, dispose, removal_order, scrub_values},
    state::{Failure, Part, Wait},
};

/// The daemon waits this long for a stage to be gone, and is then woken by a watch.
const LINGER: Duration = Duration::from_secs(2);

impl Pass<'_> {
    /// Tells whether all that was to go has gone.
    pub async fn carry_out_disposals(
        &mut self,
        ground: &Ground<'_>,
        judged: Vec<(Stale, Disposal)>,
    ) -> Result<bool, Stop> {
        let going = self.take_stock(ground, judged);
        // A hold that depends on what is about to go must outlive a crash.
        if !going.is_empty() && !self.worker.state.record.holds.is_empty() {
            self.save().await?;
        }
        let order = |stale: &Stale| removal_order(&stale.place.id.kind, stale.entry.wave);
        for stage in going.chunk_by(|(a, _), (b, _)| order(a) == order(b)) {
            let remove = |index: usize| Box::pin(self.remove(ground, &stage[index].0, &stage[index].1));
            let results = concurrently(stage.len(), ground.access.client.window(), remove).await;
            let (errors, mut terminating) = (self.outcome.errors.len(), Vec::new());
            for ((stale, disposal), result) in stage.iter().zip(results) {
                match result {
                    Ok(Some(gone)) => {
                        let was_under_way = *disposal == Disposal::Delete
                            && stale.live.as_ref().is_some_and(Live::is_terminating);
                        self.outcome.steps.extend(
                            stale.step(disposal).filter(|_| !was_under_way || !self.session.services.daemon),
                        );
                        if gone { self.forget(&stale.place) } else { terminating.push(stale) }
                    }
                    Ok(None) => {}
                    Err(failure) => self.outcome.fail(failure),
                }
            }
            if self.is_interrupted() {
                return Err(Stop::Interrupted);
            } else if self.outcome.errors.len() > errors {
                return Err(Stop::Explained);
            } else if !self.await_gone(ground, &terminating).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Tells whether the object is out of our hands now; `None` if a newer commit or a stop came first.
    async fn remove(
        &self,
        ground: &Ground<'_>,
        stale: &Stale,
        disposal: &Disposal,
    ) -> Result<Option<bool>, Failure> {
        let (client, place) = (&ground.access.client, &stale.place);
        let mut read_again = None::<Stale>;
        for _ in 0..5 {
            let current = read_again.as_ref().unwrap_or(stale);
            let (Some(resource), Some(live)) = (ground.discovery.preferred(&place.id.kind), &current.live)
            else {
                return Ok(Some(true));
            };
            let done = match disposal {
                _ if self.is_interrupted() => return Ok(None),
                Disposal::Delete if live.is_terminating() => Ok(false),
                Disposal::Delete => client.delete(resource, live).await,
                _ => {
                    let unlabelled = Value::from_iter(labels::ALL.map(|label| (label, Value::Null)));
                    let mut metadata = match disposal {
                        Disposal::Bequeath(heir) => json!({"labels": {labels::RELEASE: heir}}),
                        Disposal::LeaveHook => json!({"labels": unlabelled}),
                        _ => json!({"labels": unlabelled, "annotations": {KEPT_BY: self.owner.release}}),
                    };
                    metadata["resourceVersion"] = live.resource_version().into();
                    client
                        .merge_patch(resource, &place.id, &json!({"metadata": metadata}))
                        .await
                        .map(|_| true)
                }
            };
            match done {
                Ok(gone) => {
                    stale.step(disposal).iter().for_each(|step| self.tell(Progress::Done(step)));
                    return Ok(Some(gone));
                }
                // It changed since it was read, so it is judged anew.
                Err(error) if error.has_code(409) || error.has_code(404) => {
                    read_again = self.read_stale(ground, place, true).await?
                }
                Err(error) => {
                    let is_secret = place.id.kind.is_secret() || stale.entry.decrypted;
                    let message =
                        if is_secret { scrub_values(&error.to_string(), &live.0) } else { error.to_string() };
                    return Err(Failure::new(Part::Prune, message, error.is_passing()).at(place, None));
                }
            }
            match dispose(&self.policy(ground), read_again.as_slice()).pop() {
                Some(Disposal::Forget) => return Ok(Some(true)),
                Some(again) if again == *disposal => {}
                _ => break,
            }
        }
        Err(Failure::new(
            Part::Prune,
            "it changed while it was being pruned, and was left for the next pass",
            true,
        )
        .at(place, None))
    }

    async fn await_gone(&mut self, ground: &Ground<'_>, terminating: &[&Stale]) -> Result<bool, Stop> {
        let deadline = Instant::now() + if self.is_daemon() { LINGER } else { self.timeout() };
        for stale in terminating {
            let (place, client) = (stale.place.clone(), ground.access.client.clone());
            let (Some(resource), Some(live)) =
                (ground.discovery.preferred(&place.id.kind).cloned(), &stale.live)
            else {
                continue;
            };
            let (uid, finalizers) =
                (live.uid().to_owned(), Arc::new(parking_lot::Mutex::new(live.finalizers())));
            self.outcome
                .waits
                .push(Wait::Terminating { place: place.clone(), finalizers: live.finalizers() });
            let latest = finalizers.clone();
            let mut gone = Box::pin(async move {
                let is_gone = |now: Option<&Live>| {
                    now.filter(|now| now.uid() == uid)
                        .map(|now| *latest.lock() = now.finalizers())
                        .is_none()
                        .then_some(())
                };
                // A 404 here is its CRD having gone. Without the right to watch, it is read now and then.
                while let Err(error) = client.wait_for(&resource, &place.id, is_gone).await {
                    if error.has_code(404)
                        || client
                            .get(&resource, &place.id)
                            .await
                            .is_ok_and(|now| is_gone(now.as_ref()).is_some())
                    {
                        break;
                    }
                    sleep(LINGER).await;
                }
            });
            let went = self.wait(Some(deadline), &mut gone).await?.is_some();
            self.outcome.waits.pop();
            if !went {
                self.outcome.waits.push(Wait::Terminating {
                    place: stale.place.clone(),
                    finalizers: finalizers.lock().clone(),
                });
                self.wake_on(gone);
                return Ok(false);
            }
            self.forget(&stale.place);
        }
        Ok(true)
    }
}
