//! Requests to the identity provider. They trust the CAs under `credentials`, and follow no redirect.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use http_body_util::{BodyExt, Limited};
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};

use crate::{
    config::is_private_transport,
    source::{self, root_cause},
    sync::Services,
};

const DEADLINE: Duration = Duration::from_secs(10);
const LARGEST_ANSWER: usize = 1 << 20;

pub struct Transport(pub Arc<Services>);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Setup(#[from] source::Error),
    #[error("{0} is not HTTPS")]
    PlainText(String),
    #[error("no answer: {0}")]
    NoAnswer(String),
}

impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        Self::NoAnswer(root_cause(error))
    }
}

impl<'c> AsyncHttpClient<'c> for Transport {
    type Error = Error;
    type Future = BoxFuture<'c, Result<HttpResponse, Error>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(request)?;
            if !is_private_transport(request.url()) {
                return Err(Error::PlainText(request.url().origin().ascii_serialization()));
            }
            *request.timeout_mut() = Some(DEADLINE);
            let response = self.0.sources.http_client(request.url())?.execute(request).await?;
            let (head, body) = http::Response::from(response).into_parts();
            let body = Limited::new(body, LARGEST_ANSWER).collect().await;
            let body = body.map_err(|error| Error::NoAnswer(error.to_string()))?;
            Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
        })
    }
}
