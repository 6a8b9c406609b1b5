//! What a command such as `approve` prints, whether it did the work itself or a daemon did.

use super::{Kind, Report};
use crate::{
    state::{Outcome, mailbox::Answer},
    sync::Request,
};

pub fn answer(request: &Request, result: Result<&[Outcome], &str>) -> Answer {
    let errors: Vec<_> = result.err().map(str::to_owned).into_iter().collect();
    let report = Report { kind: Kind::Deploy, outcomes: result.unwrap_or_default(), errors: &errors };
    let text = if result.is_ok() { report.text().plain() } else { String::new() };
    Answer { severity: report.worst(|outcome| request.severity(outcome)), text, json: report.json() }
}
