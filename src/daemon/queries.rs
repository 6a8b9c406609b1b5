//! Reading the stored state for a command whose user may not read Secrets.

use serde_json::json;

use super::Daemon;
use crate::{
    config::{self, RepositoryName, UnitName},
    control::{self, Description},
    plan::{Flags, Request},
    report::{self, Kind, Report},
    state::Store,
    status::Answer,
    sync::Options,
};

pub async fn describe(
    daemon: &Daemon,
    repository: &RepositoryName,
    release: &UnitName,
    skip: usize,
) -> Answer {
    let store =
        Store::new(daemon.services.home.clone(), daemon.services.instance.clone(), repository.clone());
    match store.load_release(release).await {
        Ok(state) => Answer::done(String::new(), json!(Description::new(&state.stored.record).page(skip))),
        Err(error) => report::refusal(&error.to_string()),
    }
}

pub async fn preview(
    daemon: &Daemon,
    repository: &RepositoryName,
    policy: &config::Repository,
    request: &Request,
) -> Answer {
    let (services, _running) = daemon.previews.acquire().await;
    let flags = Flags { preview: true, ..Flags::default() };
    let options = Options { stop: daemon.options.stop.child_token(), ..flags.into() };
    match Box::pin(control::carry_out(&services, repository, Some(policy), request, options)).await {
        Ok(mut outcomes) => {
            // Anyone who may read the `Repository` object can read the answer, so it must hold no manifest.
            for step in outcomes.iter_mut().flat_map(|outcome| &mut outcome.steps) {
                (step.before, step.after) = (None, None);
            }
            let report = Report { kind: Kind::Preview, outcomes: &outcomes, errors: &[] };
            Answer::done(report.step_list().plain(), report.json())
        }
        Err(error) => report::refusal(&error.to_string()),
    }
}
