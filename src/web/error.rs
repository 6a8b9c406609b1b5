//! Error responses of the API.

use std::{fmt, time::Duration};

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde_json::json;

/// An error response, in the same JSON form as the commands' errors.
#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl fmt::Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(cause: impl fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn unauthorized(cause: impl fmt::Display) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, cause)
    }

    pub fn forbidden(cause: impl fmt::Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, cause)
    }

    pub fn not_found(cause: impl fmt::Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }

    pub fn conflict(cause: impl fmt::Display) -> Self {
        Self::new(StatusCode::CONFLICT, cause)
    }

    pub fn unavailable(cause: impl fmt::Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"errors": [{"message": self.message}]}))).into_response()
    }
}

/// Turns a failure or a timeout into status 503. `goal` completes the sentence "cannot ...".
pub async fn within<T, E: fmt::Display>(
    deadline: Duration,
    goal: &str,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, ApiError> {
    match tokio::time::timeout(deadline, call).await {
        Ok(result) => result.map_err(|cause| ApiError::unavailable(format!("cannot {goal}: {cause}"))),
        Err(_) => Err(ApiError::unavailable(format!(
            "cannot {goal}: no answer came within {} s",
            deadline.as_secs()
        ))),
    }
}
