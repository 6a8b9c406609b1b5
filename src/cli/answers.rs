//! Asking the person before a request, and printing its answers.

use std::io::{self, IsTerminal};

use super::{Error, Format, Global, output};
use crate::{
    plan::Severity,
    report::{self, Kind, Page, Report, style},
    status::Answer,
};

pub enum Confirmation {
    Yes,
    /// The command ends with this exit code. The reason has been printed.
    No(Severity),
}

/// Steps to show before a question.
pub struct StepList {
    pub page: Page,
    pub json: serde_json::Value,
}

impl From<Report<'_>> for StepList {
    fn from(report: Report) -> Self {
        Self { page: report.step_list(), json: report.json() }
    }
}

impl From<Answer> for StepList {
    fn from(Answer { text, json, .. }: Answer) -> Self {
        let mut page = Page::default();
        text.lines().for_each(|line| page.line(style::PLAIN, line));
        Self { page, json }
    }
}

/// Lists the steps and asks the question on the terminal.
pub fn confirm(
    global: &Global,
    StepList { mut page, mut json }: StepList,
    question: &str,
) -> Result<Confirmation, Error> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        let error = "nothing was done: there is no terminal to ask on; pass --yes to go ahead";
        if let Some(json) = json.as_object_mut() {
            json.insert("errors".to_owned(), report::refusal(error).json["errors"].take());
        }
        match global.output {
            Format::Json => output::json(&json)?,
            _ => output::page(&page)?,
        }
        output::error(error);
        return Ok(Confirmation::No(Severity::Error));
    }
    page.gap();
    page.span(style::STRONG, &format!("{question} [y/N] "));
    output::to_stderr(&page);
    let mut typed = String::new();
    io::stdin().read_line(&mut typed).map_err(Error::Stream)?;
    if matches!(typed.trim().to_lowercase().as_str(), "y" | "yes") {
        return Ok(Confirmation::Yes);
    }
    let json = Report { kind: Kind::Preview, outcomes: &[], errors: &[] }.json();
    print(global, &[Answer { severity: Severity::Unfinished, text: "Nothing was done.".to_owned(), json }])
        .map(Confirmation::No)
}

pub fn print(global: &Global, answers: &[Answer]) -> Result<Severity, Error> {
    let answer = Answer::merged(answers);
    let (severity, StepList { page, json }) = (answer.severity, answer.into());
    match global.output {
        Format::Json => output::json(&json)?,
        _ => output::page(&page)?,
    }
    let errors = json["errors"].as_array().into_iter().flatten();
    errors.filter_map(|error| error["message"].as_str()).for_each(output::error);
    Ok(severity)
}
