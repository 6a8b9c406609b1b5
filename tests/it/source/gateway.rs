//! A server in front of a real registry or git server, which adds what a hosted one does.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;
use crate::rig::http::{Response, Server, response};

pub struct Gateway {
    pub server: Server,
    pub visits: Visits,
}

impl Gateway {
    /// `answer` may answer a request itself. Otherwise it goes to `backend`, with the registry's password.
    pub fn start(
        backend: String,
        answer: impl Fn(&Visit) -> Option<Response> + Send + Sync + 'static,
    ) -> Gateway {
        let visits = Visits::default();
        let shared = Arc::new((backend, answer, visits.clone()));
        let server = Server::start(Scheme::Https, move |request| {
            let shared = shared.clone();
            async move {
                let (backend, answer, visits) = &*shared;
                let visit = visits.record(request).await?;
                match answer(&visit) {
                    Some(answer) => Ok(answer),
                    None => forward(backend, visit).await.map_err(std::io::Error::other),
                }
            }
        });
        Gateway { server, visits }
    }

    pub fn before(
        registry: &Registry,
        answer: impl Fn(&Visit) -> Option<Response> + Send + Sync + 'static,
    ) -> Gateway {
        Gateway::start(format!("https://{}", registry.host), answer)
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.server.port)
    }

    pub fn oci(&self, path: &str) -> String {
        format!("oci://{}/{path}", self.host())
    }
}

async fn forward(backend: &str, mut visit: Visit) -> reqwest::Result<Response> {
    visit.headers.remove("authorization");
    let url = format!("{backend}{}?{}", visit.path, visit.query);
    let request = web::CLIENT.request(visit.method.parse().unwrap(), url).headers(visit.headers);
    let reply =
        request.basic_auth(Registry::USERNAME, Some(Registry::PASSWORD)).body(visit.body).send().await?;
    let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
    let mut answer = response(status, reply.bytes().await?);
    answer
        .headers_mut()
        .extend(headers.get("content-type").map(|it| (http::header::CONTENT_TYPE, it.clone())));
    Ok(answer)
}

pub fn with_header(mut answer: Response, name: &'static str, value: &str) -> Response {
    answer.headers_mut().insert(name, value.parse().unwrap());
    answer
}

/// Sends the client to `/token` on the same server.
pub fn challenge(visit: &Visit, scope: &str) -> Response {
    let host = visit.header("host").unwrap();
    let challenge = format!(r#"Bearer realm="https://{host}/token",service=test,scope="{scope}""#);
    with_header(response(401, ""), "www-authenticate", &challenge)
}

pub fn basic(username: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{username}:{password}")))
}

/// A parameter of a query or a form.
pub fn parameter(encoded: impl AsRef<[u8]>, name: &str) -> Option<String> {
    url::form_urlencoded::parse(encoded.as_ref()).find(|(key, _)| key == name).map(|(_, value)| value.into())
}
