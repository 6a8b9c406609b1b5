//! Requests to one repository of a registry, with whatever login the registry asks for.

use std::path::PathBuf;

use http::{HeaderValue, StatusCode, header};
use http_auth::ChallengeParser;
use parking_lot::Mutex;
use serde::Deserialize;
use url::{Url, form_urlencoded};

use super::registry::read_json;
use crate::source::{
    Context, Error,
    address::{is_under, redacted},
    credentials::bearer,
    http::{Login, Request, Response},
    job::LOOKUP_TIMEOUT,
    login::RegistryLogin,
};

/// A refused token may come with a challenge that names a further scope.
const MAX_TOKENS_PER_REQUEST: usize = 2;

pub struct Session<'a> {
    context: &'a Context,
    /// `oci://HOST/NAME`, for which the config has the credentials.
    url: &'a Url,
    /// `https://HOST/v2/NAME/`.
    pub base: Url,
    ca_file: Option<PathBuf>,
    /// The `Authorization` header that was last accepted.
    accepted: Mutex<Option<HeaderValue>>,
    challenge: Mutex<Option<Challenge>>,
}

/// Where a registry sends its clients for a Bearer token, and what they should ask for.
#[derive(Clone, PartialEq)]
struct Challenge {
    realm: Url,
    service: Option<String>,
    scopes: Vec<String>,
}

impl<'a> Session<'a> {
    pub fn new(context: &'a Context, url: &'a Url, base: Url) -> Self {
        let ca_file = context.credentials.find(url, |entry| entry.ca_file.clone());
        Self { context, url, base, ca_file, accepted: Mutex::default(), challenge: Mutex::default() }
    }

    /// The first request has no password, since a registry that wants a token may answer one with 403 and no
    /// challenge. A refused login is renewed once.
    pub async fn send(&self, request: Request) -> Result<Response, Error> {
        let accepted = self.accepted.lock().clone();
        let is_first = accepted.is_none();
        if is_first
            && let Some(token) = self.context.credentials.login_entry(self.url).and_then(|entry| entry.token)
            && let Some(response) = self.try_with(&request, bearer(&token.read()?)?).await?
        {
            return Ok(response);
        }
        let response = self.send_with(&request, accepted).await?;
        let may_be_hidden = is_first && self.may_hide_content(&response);
        if !self.is_refusal(&response) && !may_be_hidden {
            return Ok(response);
        }
        let (logins, credentials) = (&self.context.registry_logins, &self.context.credentials);
        let login = logins.get(credentials, self.url, None).await?;
        if let Some(response) = self.log_in(&request, login.as_ref()).await? {
            return Ok(response);
        }
        if login.is_some()
            && let Some(renewed) = logins.get(credentials, self.url, login.as_ref()).await?
            && Some(&renewed) != login.as_ref()
            && let Some(response) = self.log_in(&request, Some(&renewed)).await?
        {
            return Ok(response);
        }
        match login {
            _ if may_be_hidden => Ok(response),
            Some(_) => Err(Error::LoginRefused(redacted(self.url))),
            None if credentials.has_login(self.url) => Err(Error::NoStoredLogin(redacted(self.url))),
            None => Err(Error::LoginNeeded(redacted(self.url))),
        }
    }

    /// `None` if the registry or its token service refuses the login.
    async fn log_in(
        &self,
        request: &Request,
        login: Option<&RegistryLogin>,
    ) -> Result<Option<Response>, Error> {
        let wants_token = self.challenge.lock().is_some();
        let direct = match login {
            Some(RegistryLogin::Token(header)) => Some(header),
            Some(RegistryLogin::Password(header)) if !wants_token => Some(header),
            _ => None,
        };
        if let Some(header) = direct
            && let Some(response) = self.try_with(request, header.clone()).await?
        {
            return Ok(Some(response));
        }
        let mut answered = None;
        for _ in 0..MAX_TOKENS_PER_REQUEST {
            let latest = self.challenge.lock().clone();
            let Some(challenge) = latest.filter(|it| Some(it) != answered.as_ref()) else { break };
            let Some(token) = self.ask_for_token(&challenge, login).await? else { break };
            if let Some(response) = self.try_with(request, token).await? {
                return Ok(Some(response));
            }
            answered = Some(challenge);
        }
        Ok(None)
    }

    async fn try_with(&self, request: &Request, header: HeaderValue) -> Result<Option<Response>, Error> {
        let response = self.send_with(request, Some(header.clone())).await?;
        if self.is_refusal(&response) {
            return Ok(None);
        }
        *self.accepted.lock() = Some(header);
        Ok(Some(response))
    }

    /// Also keeps the challenge of a refusal.
    async fn send_with(&self, request: &Request, header: Option<HeaderValue>) -> Result<Response, Error> {
        let prefix = self.base.clone();
        let login = match header {
            Some(header) => Login::Given { prefix, header },
            None if self.context.credentials.has_login(self.url) => Login::Withheld { prefix },
            None => Login::Configured,
        };
        let request = Request { login, ca_file: self.ca_file.clone(), ..request.clone() };
        let response = self.context.http.send(&request).await?;
        if self.is_refusal(&response)
            && let Some(challenge) = self.challenge_in(&response)?
        {
            *self.challenge.lock() = Some(challenge);
        }
        Ok(response)
    }

    /// Only the registry itself may ask for a login, and not a host that it redirected to.
    fn is_refusal(&self, response: &Response) -> bool {
        response.is_refusal() && is_under(response.url(), &self.base)
    }

    /// Some registries do not ask for a login. They answer 404, or a proxy sends the client to a sign-in page.
    fn may_hide_content(&self, response: &Response) -> bool {
        let is_content = response.status() == StatusCode::OK && !response.is_web_page();
        response.status() == StatusCode::NOT_FOUND || (!is_content && !is_under(response.url(), &self.base))
    }

    fn challenge_in(&self, response: &Response) -> Result<Option<Challenge>, Error> {
        let mut offered = response
            .headers(header::WWW_AUTHENTICATE)
            .flat_map(|header| ChallengeParser::new(header).map_while(Result::ok));
        let Some(bearer) = offered.find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(None);
        };
        let parameter = |name: &str| {
            let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped()).filter(|value| !value.is_empty())
        };
        let Some(realm) = parameter("realm") else { return Ok(None) };
        let name = self.url.path().trim_matches('/');
        let scope = parameter("scope").unwrap_or_else(|| format!("repository:{name}:pull"));
        Ok(Some(Challenge {
            realm: response.follow(&realm)?,
            service: parameter("service"),
            scopes: scope.split_whitespace().map(str::to_owned).collect(),
        }))
    }

    /// `None` if the token service refuses. With no login it gives a token for what is public.
    async fn ask_for_token(
        &self,
        challenge: &Challenge,
        login: Option<&RegistryLogin>,
    ) -> Result<Option<HeaderValue>, Error> {
        #[derive(Deserialize)]
        struct Answer {
            token: Option<String>,
            access_token: Option<String>,
        }
        let request = Request { ca_file: self.ca_file.clone(), ..challenge.token_request(login) };
        let response = self.context.http.send(&request).await?;
        // OAuth 2 answers an expired refresh token with 400.
        if response.is_refusal() || (request.body.is_some() && response.status() == StatusCode::BAD_REQUEST) {
            return Ok(None);
        }
        let answer: Answer = read_json(&mut response.success()?).await?;
        let token = [answer.token, answer.access_token].into_iter().flatten().find(|it| !it.is_empty());
        token.as_deref().map(bearer).transpose()
    }
}

impl Challenge {
    /// The registry chooses the URL and then gets the answer, so no login but its own may go there.
    fn token_request(&self, login: Option<&RegistryLogin>) -> Request {
        let mut request = Request::get(self.realm.clone(), LOOKUP_TIMEOUT);
        let service = self.service.as_ref().map(|it| ("service", it));
        if let Some(RegistryLogin::IdentityToken(token)) = login {
            let form = form_urlencoded::Serializer::new(String::new())
                .extend_pairs([("grant_type", "refresh_token"), ("client_id", "moorline")])
                .extend_pairs([("refresh_token", token), ("scope", &self.scopes.join(" "))])
                .extend_pairs(service)
                .finish();
            let form_type = HeaderValue::from_static("application/x-www-form-urlencoded");
            request.headers.insert(header::CONTENT_TYPE, form_type);
            return Request { body: Some(form.into()), login: Login::InBody, ..request };
        }
        let scopes = self.scopes.iter().map(|scope| ("scope", scope));
        request.url.query_pairs_mut().extend_pairs(service).extend_pairs(scopes);
        let header = match login {
            Some(RegistryLogin::Password(header) | RegistryLogin::Token(header)) => Some(header.clone()),
            _ => None,
        };
        Request { login: Login::Only(header), ..request }
    }
}
