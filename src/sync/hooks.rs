//! Running hooks: one at a time, and once per revision.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{
    Progress,
    pass::{Goal, Pass, Role, Stop},
    readiness::pods_of,
    services::Access,
    write::{Setback, displace, prepare, resource_of},
};
use crate::{
    cluster::{Client, Resource},
    health::{self, Verdict},
    manifest::{HookCleanup, HookPhase, Live, ObjectId, PruneMarker},
    plan::{Action, Stage, Wanted, Write, scrub},
    state::{Ailing, Failure, Health, Part},
};

/// Names the run that made a hook object, so that the same run finds it again after a crash.
const RUN: &str = "moorline.dev/run";

impl Pass<'_> {
    /// Plans and runs a phase that is no part of a rollout's own plan.
    pub async fn run_phase(&mut self, goal: &Goal, phase: HookPhase) -> Result<(), Stop> {
        if !goal.claim.objects.iter().any(|object| {
            object.markers.hook.as_ref().is_some_and(|hook| hook.phases.iter().any(|(own, _)| *own == phase))
        }) {
            return Ok(());
        }
        let access = self.access(&goal.claim.target.cluster)?;
        let (wanted, _) = self.resolve(&access, &goal.claim).await?;
        let due =
            wanted.iter().filter(|wanted| !self.due(goal, wanted, &[phase]).is_empty()).cloned().collect();
        let plan = self.examine(goal, &access, due, &[phase]).await?;
        if self.role == Role::Preview {
            self.list(plan);
            return Ok(());
        }
        if let Some(step) = plan.namespace {
            self.create_namespace(&access, step).await?;
        }
        self.run_hooks(&access, &wanted, phase, &plan.writes, None).await
    }

    /// Runs those of `hooks` that belong to `phase`, and to `wave` if one is given. Without one, the phase then ends.
    pub async fn run_hooks(
        &mut self,
        access: &Access,
        wanted: &[Wanted],
        phase: HookPhase,
        hooks: &[Write],
        wave: Option<i32>,
    ) -> Result<(), Stop> {
        let belongs = |hook: &&Write| {
            hook.step.action == Action::Hook(phase)
                && wave.is_none_or(|wave| wave == hook.wanted.object.markers.wave)
        };
        let mut own: Vec<_> = hooks.iter().filter(belongs).collect();
        own.sort_by_key(|hook| {
            let object = &hook.wanted.object;
            (object.markers.wave, object.kind.runs_to_completion(), Stage::of(&object.kind))
        });
        for hook in own {
            let (place, ledger) = (&hook.wanted.place, &self.worker.state.record.hooks);
            if let Some((_, _, message)) =
                ledger.failed.iter().find(|(own, failed, _)| *own == phase && failed == place)
            {
                self.outcome.health =
                    Health::Failed(vec![Ailing { place: place.clone(), message: message.clone() }]);
                return Err(Stop::Explained);
            }
            self.intend(std::slice::from_ref(hook));
            self.save().await?;
            self.run_hook(access, phase, hook).await?;
            self.worker.state.record.hooks.done.insert((phase, place.clone()));
            self.worker.last_write = Some(Instant::now());
        }
        if wave.is_none() { self.finish_phase(access, wanted, phase).await } else { Ok(()) }
    }

    async fn run_hook(&mut self, access: &Access, phase: HookPhase, hook: &Write) -> Result<(), Stop> {
        let Wanted { object, place } = &hook.wanted;
        let ailing = |message: String| vec![Ailing { place: place.clone(), message }];
        let running = Health::Waiting(ailing(format!("the {phase} hook is running")));
        let health = std::mem::replace(&mut self.outcome.health, running);
        let is_rollout = super::observe::ROLLOUT_PHASES.contains(&phase);
        let (resource, live, is_new) = self.start_hook(access, phase, hook).await?;
        let deadline = if is_rollout && !is_new { self.deadline() } else { Instant::now() + self.timeout() };
        if is_new || !self.is_daemon() {
            self.outcome.steps.push(hook.step.clone());
        }
        let end = |now: Option<&Live>| match now
            .filter(|now| now.uid() == live.uid())
            .map(|now| (health::assess(&object.kind, now), now))
        {
            Some((Verdict::Failed(why), now)) => Some(Err((why, now.clone()))),
            Some((_, now)) => has_succeeded(now).then_some(Ok(())),
            None => Some(Err(("it was deleted before it finished".to_owned(), live.clone()))),
        };
        let ended = match end(Some(&live)) {
            _ if !object.kind.runs_to_completion() => Some(Ok(())),
            Some(ended) => Some(ended),
            None => self
                .wait(Some(deadline), access.client.wait_from(&resource, &place.id, Some(&live), end))
                .await?
                .transpose()?,
        };
        let message = match ended {
            Some(Ok(())) => {
                self.outcome.health = health;
                self.tell(Progress::Done(&hook.step));
                return Ok(());
            }
            Some(Err((why, last))) => {
                let log = log_of(access, &resource, &last).await;
                let message = format!("the {phase} hook failed: {why}; {}{log}", self.way_out(phase));
                let message = scrub(&message, object);
                self.worker.state.record.hooks.failed.push((phase, place.clone(), message.clone()));
                self.save().await?;
                if matches!(cleanup(&hook.wanted), HookCleanup::Policy { on_failure: true, .. }) {
                    self.remove_hook(access, &hook.wanted).await?;
                }
                message
            }
            // It is left running, and counts if it still succeeds.
            None => {
                self.wake_on(end_of(access.client.clone(), resource.clone(), place.id.clone()));
                let trouble = health::pod_trouble(&pods_of(access, &resource, &live).await);
                let trouble = trouble.map(|trouble| format!("; {trouble}")).unwrap_or_default();
                let timeout = humantime::format_duration(self.timeout());
                scrub(&format!("the {phase} hook has not finished after {timeout}{trouble}"), object)
            }
        };
        self.outcome.health = Health::Failed(ailing(message));
        Err(Stop::Explained)
    }

    /// Delete hooks come from the stored revision, so no commit mends them.
    fn way_out(&self, phase: HookPhase) -> String {
        let release = &self.owner.release;
        match phase {
            HookPhase::PreDelete | HookPhase::PostDelete => format!(
                "run it again with `moorline uninstall {release}`, or add --keep to skip it and delete nothing more"
            ),
            _ => format!("push a fix, or run it again with `moorline resume {release}`"),
        }
    }

    /// Gives the hook's object, and whether it was made just now.
    async fn start_hook(
        &mut self,
        access: &Access,
        phase: HookPhase,
        hook: &Write,
    ) -> Result<(Arc<Resource>, Live, bool), Stop> {
        let (started, deadline, mut refresh) = (Instant::now(), Instant::now() + self.timeout(), None);
        loop {
            if self.is_interrupted() {
                return Err(Stop::Interrupted);
            }
            let setback = match self.try_start(access, phase, hook, refresh).await {
                Ok(running) => return Ok(running),
                Err(setback) => setback,
            };
            if Instant::now() >= self.patience(hook, &setback, started, deadline) {
                let Wanted { object, place } = &hook.wanted;
                let failure =
                    Failure::new(Part::Apply, scrub(&setback.describe(), object), setback.is_passing());
                return Err(failure.at(place, Some(&object.origin)).into());
            }
            self.wait(
                None,
                sleep((started.elapsed() / 4).clamp(Duration::from_millis(50), Duration::from_secs(2))),
            )
            .await?;
            refresh = Some(Instant::now());
        }
    }

    async fn try_start(
        &self,
        access: &Access,
        phase: HookPhase,
        hook: &Write,
        refresh: Option<Instant>,
    ) -> Result<(Arc<Resource>, Live, bool), Setback> {
        let (client, id) = (&access.client, &hook.wanted.place.id);
        let resource = resource_of(client, hook, refresh).await?;
        let run = format!("{:08x}-{phase}", self.worker.state.record.hooks.run);
        let mut body = hook.wanted.body(&self.owner);
        body["metadata"]["annotations"][RUN] = run.as_str().into();
        match client.get(&resource, id).await? {
            Some(live) if live.annotation(RUN) == Some(&run) && !live.is_terminating() => {
                return Ok((resource, live, false));
            }
            Some(live) if hook.is_foreign(&live, &self.owner) => {
                return Err(Setback::Overtaken);
            }
            // Other kinds may hold something, such as a certificate, and are updated in place.
            Some(old) if id.kind.runs_to_completion() || hook.displaces.is_some() || old.is_terminating() => {
                displace(client, &resource, old, &self.owner, true).await?;
            }
            Some(live) => prepare(client, &resource, hook, live, &mut body).await?,
            None => {}
        }
        let live = client.apply(&resource, id, &body).await?.live;
        Ok((resource, live, true))
    }

    /// Hooks are cleaned up together, as a later one may need an earlier one's account or configuration.
    async fn finish_phase(
        &mut self,
        access: &Access,
        wanted: &[Wanted],
        phase: HookPhase,
    ) -> Result<(), Stop> {
        let ledger = &self.worker.state.record.hooks;
        if ledger.finished.contains(&phase) || !ledger.done.iter().any(|(own, _)| *own == phase) {
            return Ok(());
        }
        let has_chart = self.has_chart();
        let is_spent = |wanted: &&Wanted| match cleanup(wanted) {
            _ if !ledger.done.contains(&(phase, wanted.place.clone()))
                || wanted.object.markers.prune == PruneMarker::Never =>
            {
                false
            }
            // Helm leaves a finished Job until its next run, and a chart's Pods may wait to see it.
            HookCleanup::Unset => {
                wanted.object.kind.runs_to_completion() && !(has_chart && is_helm_hook(wanted))
            }
            HookCleanup::Policy { on_success, .. } => on_success,
        };
        let stays = |hook: &&Wanted| {
            wanted.iter().any(|other| other.place == hook.place && other.object.markers.hook.is_none())
        };
        let spent: Vec<_> = wanted.iter().filter(is_spent).filter(|hook| !stays(hook)).collect();
        self.save().await?;
        for wanted in spent {
            self.remove_hook(access, wanted).await?;
        }
        self.worker.state.record.hooks.finished.insert(phase);
        Ok(())
    }

    /// A policy does not reach to what holds data: that stays until it leaves git, and is then held.
    async fn remove_hook(&mut self, access: &Access, wanted: &Wanted) -> Result<(), Stop> {
        let (client, id) = (&access.client, &wanted.place.id);
        let discovery = client.discovery().await?;
        let Some(resource) = discovery.preferred(&id.kind).filter(|_| !crate::plan::holds_data(&id.kind))
        else {
            return Ok(());
        };
        for _ in 0..5 {
            let deleted = match client
                .get(resource, id)
                .await?
                .filter(|live| live.owner().as_ref() == Some(&self.owner))
            {
                Some(live) if live.prune_marker() == PruneMarker::Never => return Ok(()),
                Some(live) => client.delete(resource, &live).await,
                None => Ok(true),
            };
            match deleted {
                Err(error) if error.has_code(409) => continue,
                Ok(false) => {}
                gone => gone.map(|_| self.worker.state.set(&wanted.place, None))?,
            }
            break;
        }
        Ok(())
    }
}

fn is_helm_hook(wanted: &Wanted) -> bool {
    wanted.object.markers.hook.as_ref().is_some_and(|hook| hook.is_helm)
}

fn cleanup(wanted: &Wanted) -> HookCleanup {
    wanted.object.markers.hook.as_ref().map_or(HookCleanup::Unset, |hook| hook.cleanup)
}

async fn end_of(client: Client, resource: Arc<Resource>, id: ObjectId) {
    let has_ended =
        |now: &Live| has_succeeded(now) || matches!(health::assess(&id.kind, now), Verdict::Failed(_));
    if client.wait_for(&resource, &id, |now| now.is_none_or(has_ended).then_some(())).await.is_err() {
        sleep(Duration::from_secs(60)).await;
    }
}

fn has_succeeded(live: &Live) -> bool {
    let mut conditions = live.0["status"]["conditions"].as_array().into_iter().flatten();
    live.0["status"]["phase"] == "Succeeded"
        || conditions.any(|condition| condition["type"] == "Complete" && condition["status"] == "True")
}

async fn log_of(access: &Access, resource: &Resource, hook: &Live) -> String {
    let pods = pods_of(access, resource, hook).await;
    let (Some((pod, container)), Some(namespace)) =
        (health::failed_container(&pods), hook.id(&resource.kind).namespace)
    else {
        return String::new();
    };
    match access.client.log_tail(&namespace, &pod, &container).await {
        Ok(log) if !log.trim().is_empty() => {
            format!(". The end of the log of Pod {pod}:\n{}", log.trim_end())
        }
        _ => String::new(),
    }
}
