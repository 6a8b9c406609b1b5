//! Reading the stored state for a command whose user may not read Secrets.

use serde_json::json;

use super::Daemon;
use crate::{
    config::{RepositoryName, UnitName},
    control::{self, Description},
    plan::{Flags, Outcome, Request},
    report::{self, Kind, Report},
    state::Store,
    status::Answer,
    sync::{self, Options},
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

impl Daemon {
    /// What the request would do, from the stored state. It writes nothing.
    pub async fn preview(
        &self,
        repository: &RepositoryName,
        request: &Request,
    ) -> Result<Vec<Outcome>, sync::Error> {
        let (services, _running) = self.previews.acquire().await;
        let config = self.repository(repository).map(|repository| repository.config());
        let stop = self.options.stop.child_token();
        let _stop_when_abandoned = stop.clone().drop_guard();
        let options = Options { stop, ..Flags { preview: true, ..Flags::default() }.into() };
        let policy = config.as_ref().map(|config| &config.policy);
        Box::pin(control::carry_out(&services, repository, policy, request, options)).await
    }
}

pub async fn preview(daemon: &Daemon, repository: &RepositoryName, request: &Request) -> Answer {
    match daemon.preview(repository, request).await {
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
