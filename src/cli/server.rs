//! `--server`: asking a daemon over HTTP, with a token in place of a kubeconfig.

use std::{env, time::Duration};

use http::{HeaderValue, Method, header};
use reqwest::{Client, RequestBuilder};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::{
    Error, Global,
    answers::{self, Confirmation},
    names, output,
};
use crate::{
    config::{ReleaseId, is_private_transport},
    plan::{RequestKind, Severity},
    report::Overview,
    source::root_cause,
    status::Answer,
    web::ANSWER_MEDIA_TYPE,
};

/// No flag takes the token, which would show in the list of processes.
const TOKEN: &str = "MOORLINE_TOKEN";
const READ_DEADLINE: Duration = Duration::from_secs(60);
/// A little longer than the daemon itself waits for a rollout.
const ACTION_DEADLINE: Duration = Duration::from_secs(31 * 60);

pub struct Server<'a> {
    global: &'a Global,
    /// Ends in `/api/v1/`.
    api: Url,
    client: Client,
    authorization: Option<HeaderValue>,
}

fn parse_url(text: &str) -> Result<Url, &'static str> {
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none() && url.query().is_none();
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https") && is_plain(url));
    url.ok_or("write the dashboard's address, such as https://moorline.example.com; the token goes in MOORLINE_TOKEN")
}

impl<'a> Server<'a> {
    /// `None` without `--server`.
    pub fn of(global: &'a Global) -> Result<Option<Self>, Error> {
        let Some(text) = &global.server else { return Ok(None) };
        // clap would quote the value in its error, and that may hold a login.
        let mut api = parse_url(text).map_err(|advice| Error::usage(format!("--server: {advice}")))?;
        api.set_path(&format!("{}/api/v1/", api.path().trim_end_matches('/')));
        let token = env::var(TOKEN).ok().filter(|token| !token.trim().is_empty());
        let authorization = token.map(|token| HeaderValue::try_from(format!("Bearer {}", token.trim())));
        let mut authorization = authorization
            .transpose()
            .map_err(|_| Error::usage(format!("{TOKEN} must be one line of text")))?;
        if let Some(value) = &mut authorization {
            value.set_sensitive(true);
            if !is_private_transport(&api) {
                output::warning("--server is not HTTPS, so the token crosses the network in plain text");
            }
        }
        let client = global.sources(&global.load_config()?)?.http_client(&api)?;
        Ok(Some(Self { global, api, client, authorization }))
    }

    /// What `status` shows. With `release`, only its units, and their objects.
    pub async fn overview(&self, release: Option<&ReleaseId>) -> Result<Overview, Error> {
        let route = release.map_or("status".to_owned(), |release| format!("releases/{release}/status"));
        self.send(self.request(Method::GET, &route).timeout(READ_DEADLINE)).await
    }

    pub async fn history(&self, typed: &str) -> Result<Answer, Error> {
        let route = format!("releases/{}/history", self.release(typed).await?);
        self.send(self.request(Method::GET, &route).timeout(READ_DEADLINE)).await
    }

    pub async fn release_route(&self, typed: &str, action: RequestKind) -> Result<String, Error> {
        Ok(format!("releases/{}/{action}", self.release(typed).await?))
    }

    /// For an action whose RELEASE may be left out, to mean all.
    pub async fn route(&self, typed: Option<&str>, action: RequestKind) -> Result<String, Error> {
        match typed {
            Some(typed) => self.release_route(typed, action).await,
            None => Ok(format!("all/{action}")),
        }
    }

    /// Prints the answer.
    pub async fn submit(&self, route: &str, options: &Value) -> Result<Severity, Error> {
        answers::print(self.global, &[self.post(route, options).await?])
    }

    /// Unless `yes`, first lists the steps and asks. The request then covers only what was listed.
    pub async fn confirm_and_submit(
        &self,
        route: &str,
        mut options: Value,
        yes: bool,
    ) -> Result<Severity, Error> {
        if !yes {
            options["dryRun"] = true.into();
            let preview = self.post(route, &options).await?;
            // There is no question if nothing is held.
            let Some(question) = preview.json["question"].as_str().map(str::to_owned) else {
                return answers::print(self.global, &[preview]);
            };
            (options["dryRun"], options["seen"]) = (json!(false), preview.json["seen"].clone());
            if let Confirmation::No(severity) = answers::confirm(self.global, preview.into(), &question)? {
                return Ok(severity);
            }
        }
        self.submit(route, &options).await
    }

    /// A full name needs no list, and so no right to `get`.
    async fn release(&self, typed: &str) -> Result<ReleaseId, Error> {
        if let Ok(id) = crate::release::DeclaredBy::typed_as_name(typed).parse() {
            return Ok(id);
        }
        let views = self.overview(None).await?.releases.into_iter();
        let known = views.map(|view| (view.id, view.status.declared_by)).collect();
        Ok(names::pick(&known, typed, names::Place::Server)?.named)
    }

    async fn post(&self, route: &str, options: &Value) -> Result<Answer, Error> {
        self.send(self.request(Method::POST, route).json(options).timeout(ACTION_DEADLINE)).await
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{route}", self.api));
        let headers = self.authorization.iter().map(|value| (header::AUTHORIZATION, value.clone()));
        request.header(header::ACCEPT, ANSWER_MEDIA_TYPE).headers(headers.collect())
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let server = self.api.origin().ascii_serialization();
        let unreachable =
            |error| Error::ServerUnavailable(format!("no answer from {server}: {}", root_cause(error)));
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let body: Value =
            serde_json::from_slice(&response.bytes().await.map_err(unreachable)?).unwrap_or_default();
        // An action that has failed is an answer too, and has a `severity`.
        if (status.is_success() || body["severity"].is_string())
            && let Ok(answer) = T::deserialize(&body)
        {
            return Ok(answer);
        }
        let message = match body["errors"][0]["message"].as_str() {
            Some(_) if status == 401 && self.authorization.is_none() => {
                format!("{server} needs a token: set {TOKEN}")
            }
            Some(message) => message.to_owned(),
            None => format!(
                "{server} answered {status}, and not as this version of moorline does; check --server"
            ),
        };
        Err(if status.is_server_error() { Error::ServerUnavailable(message) } else { Error::Usage(message) })
    }
}
