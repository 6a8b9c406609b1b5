//! What a command such as `approve` prints, whether it did the work itself or a daemon did.

use super::{Kind, Report};
use crate::{
    config::ReleaseId,
    plan::{Outcome, Request, Severity},
    status::Answer,
};

/// The answer to a request that was refused without doing anything.
pub fn refusal(reason: &str) -> Answer {
    let report = Report { kind: Kind::Deploy, outcomes: &[], errors: &[reason.to_owned()] };
    Answer { severity: Severity::Error, text: String::new(), json: report.json() }
}

pub fn nothing_held(release: &ReleaseId) -> Answer {
    let json = Report { kind: Kind::Deploy, outcomes: &[], errors: &[] }.json();
    Answer::done(format!("Nothing is held in {release}."), json)
}

pub fn answer(request: &Request, result: Result<&[Outcome], &str>) -> Answer {
    let report = match result {
        Ok(outcomes) => Report { kind: Kind::Deploy, outcomes, errors: &[] },
        Err(reason) => return refusal(reason),
    };
    let text = report.text().plain();
    Answer { severity: report.worst(|outcome| request.severity(outcome)), text, json: report.json() }
}
