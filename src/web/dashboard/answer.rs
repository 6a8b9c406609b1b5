//! A command's answer as an HTTP response.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, header};

use crate::{plan::Severity, status::Answer, web::ANSWER_MEDIA_TYPE};

/// The body is what the command prints with `-o json`. `--server` asks for the text too.
pub fn respond(request: &HeaderMap, answer: Answer) -> Response {
    let status = if answer.severity == Severity::Error { StatusCode::CONFLICT } else { StatusCode::OK };
    let exit_code = [("moorline-exit-code", (answer.severity as u8).to_string())];
    match request.get(header::ACCEPT).is_some_and(|accepted| accepted == ANSWER_MEDIA_TYPE) {
        true => (status, exit_code, Json(answer)).into_response(),
        false => (status, exit_code, Json(answer.json)).into_response(),
    }
}
