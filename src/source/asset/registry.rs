//! Pulling from an OCI registry. It uses the shared HTTP client, which sends credentials only to their prefix.

use std::{collections::HashMap, path::PathBuf, sync::LazyLock};

use http::{HeaderValue, StatusCode, header};
use parking_lot::Mutex;
use regex::Regex;
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use super::download::{DOWNLOAD_LIMIT, Download, Sha256};
use crate::source::{
    Context, Error,
    address::{Address, is_under},
    credentials::bearer,
    http::{Request, Response},
    job::{LOOKUP_TIMEOUT, TOTAL_TIMEOUT},
};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.index.v1+json";
const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
const JSON_LIMIT: u64 = 4 << 20;
const MAX_TAGS: usize = 100_000;
const MAX_PAGES: usize = 1000;
const MAX_LAYERS: usize = 256;

pub struct Registry<'a> {
    context: &'a Context,
    address: &'a Address,
    /// `https://HOST/v2/NAME/`.
    base: Url,
    name: String,
    ca_file: Option<PathBuf>,
    login: Option<HeaderValue>,
    /// The token from the registry's token service, for the login or for anonymous access.
    token: Mutex<Option<HeaderValue>>,
}

pub struct Manifest {
    pub digest: Sha256,
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
    #[serde(default)]
    annotations: HashMap<String, String>,
}

impl Manifest {
    pub fn is_chart(&self) -> bool {
        self.layers.iter().any(|layer| layer.media_type == CHART_LAYER)
    }
}

impl<'a> Registry<'a> {
    pub fn new(context: &'a Context, address: &'a Address) -> Result<Self, Error> {
        let expected = "a URL of the form oci://HOST/NAME, with any tag or digest apart from it";
        let invalid_url = || Error::Scheme { url: address.to_string(), expected };
        let remote = match address {
            Address::Remote(remote) if remote.url.scheme() == "oci" => remote,
            _ => return Err(invalid_url()),
        };
        let name = remote.url.path().trim_matches('/').to_owned();
        if name.is_empty()
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte))
        {
            return Err(invalid_url());
        }
        let host = match remote.url.authority() {
            "docker.io" => "registry-1.docker.io",
            host => host,
        };
        let base = Url::parse(&format!("https://{host}/v2/{name}/")).map_err(|_| invalid_url())?;
        let credentials = &context.credentials;
        let login = credentials.configured(&remote.url)?;
        let ca_file = credentials.find(&remote.url, |entry| entry.ca_file.clone());
        Ok(Self { context, address, base, name, ca_file, login, token: Mutex::default() })
    }

    /// The tags, with `_` turned back into `+`. Helm replaces `+` because a tag cannot contain it.
    pub async fn versions(&self) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut url, mut tags) = (self.url("tags/list"), Vec::new());
        for _ in 0..MAX_PAGES {
            let mut response = self.send(Request::get(url, LOOKUP_TIMEOUT)).await?.success()?;
            let page: Page = parse(&response.bytes(JSON_LIMIT).await?, &response)?;
            tags.extend(page.tags.into_iter().flatten().map(|tag| tag.replace('_', "+")));
            let mut links = response.header(header::LINK).unwrap_or("").split(',');
            let next =
                links.find(|link| link.contains("next")).and_then(|link| link.split(['<', '>']).nth(1));
            match next {
                None => return Ok(tags),
                Some(_) if tags.len() > MAX_TAGS => break,
                Some(next) => url = response.follow(next)?,
            }
        }
        Err(Error::Answer {
            url: self.address.to_string(),
            problem: "its list of tags has no end".to_owned(),
        })
    }

    /// `version` is a tag or a digest.
    pub async fn manifest(&self, version: &str) -> Result<Manifest, Error> {
        #[derive(Deserialize)]
        struct Body {
            layers: Option<Vec<Layer>>,
        }
        let missing = || Error::MissingTag { url: self.address.to_string(), tag: version.to_owned() };
        if !version.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+:".contains(&byte)) {
            return Err(missing());
        }
        let mut request =
            Request::get(self.url(&format!("manifests/{}", version.replace('+', "_"))), LOOKUP_TIMEOUT);
        request.headers.insert(header::ACCEPT, HeaderValue::from_static(MANIFEST_TYPES));
        let mut response = match self.send(request).await? {
            response if response.status() == StatusCode::NOT_FOUND => return Err(missing()),
            response => response.success()?,
        };
        let bytes = response.bytes(JSON_LIMIT).await?;
        let digest = Sha256::of(&bytes);
        if version.starts_with("sha256:") {
            digest.verify(Sha256::parse(version)?, self.address)?;
        }
        match parse::<Body>(&bytes, &response)?.layers {
            Some(layers) if (1..=MAX_LAYERS).contains(&layers.len()) => Ok(Manifest { digest, layers }),
            _ => Err(response
                .unusable(format!("it is no artifact of 1 to {MAX_LAYERS} layers; is it an image index?"))),
        }
    }

    /// Downloads the layers. For a chart, only the package is downloaded and not its provenance file.
    pub async fn layers(&self, manifest: &Manifest) -> Result<Vec<Download>, Error> {
        let (mut downloads, mut size) = (Vec::new(), 0);
        for layer in manifest.layers.iter().filter(|it| !manifest.is_chart() || it.media_type == CHART_LAYER)
        {
            let digest = Sha256::parse(&layer.digest)?;
            let response =
                self.send(Request::get(self.url(&format!("blobs/{digest}")), TOTAL_TIMEOUT)).await?;
            let title = layer.annotations.get("org.opencontainers.image.title").cloned();
            let name = title.unwrap_or_else(|| format!("layer-{}.yaml", downloads.len() + 1));
            let download = Download::from_response(self.context, response.success()?, name).await?;
            size += download.file.metadata().map_or(0, |metadata| metadata.len());
            if size > DOWNLOAD_LIMIT {
                return Err(Error::TooLarge { url: self.address.to_string(), limit: DOWNLOAD_LIMIT });
            }
            downloads.push(download.verified(self.address, digest)?);
        }
        Ok(downloads)
    }

    fn url(&self, endpoint: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{endpoint}", self.base.path()));
        url
    }

    async fn send(&self, mut request: Request) -> Result<Response, Error> {
        let scoped = |login: Option<HeaderValue>| login.map(|login| (self.base.clone(), login));
        request.ca_file = self.ca_file.clone();
        request.login = scoped(self.token.lock().clone().or_else(|| self.login.clone()));
        let mut response = self.context.http.send(&request).await?;
        // Only the registry itself may name a token service, and not a host that it redirected to.
        if response.status() == StatusCode::UNAUTHORIZED
            && is_under(response.url(), &self.base)
            && let Some(token) = self.ask_for_token(&response).await?
        {
            *self.token.lock() = Some(token.clone());
            request.login = scoped(Some(token));
            response = self.context.http.send(&request).await?;
        }
        match (response.status(), &self.login) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, None) => {
                Err(Error::LoginNeeded(self.address.to_string()))
            }
            _ => Ok(response),
        }
    }

    async fn ask_for_token(&self, unauthorized: &Response) -> Result<Option<HeaderValue>, Error> {
        #[derive(Deserialize)]
        struct TokenResponse {
            token: Option<String>,
            access_token: Option<String>,
        }
        static PARAMETER: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"([a-z]+)="([^"]*)""#).ok());

        let challenge = unauthorized.header(header::WWW_AUTHENTICATE).unwrap_or("");
        let parameter = |name: &str| {
            let mut pairs = PARAMETER.as_ref()?.captures_iter(challenge).map(|found| found.extract().1);
            pairs.find(|[key, _]| *key == name).map(|[_, value]| value)
        };
        let Some(realm) = parameter("realm").filter(|_| challenge.to_lowercase().starts_with("bearer "))
        else {
            return Ok(None);
        };
        let mut url = unauthorized.follow(realm)?;
        let login = self.login.clone().map(|login| (url.clone(), login));
        url.query_pairs_mut()
            .extend_pairs(parameter("service").map(|service| ("service", service)))
            .append_pair("scope", &format!("repository:{}:pull", self.name));
        let request = Request { login, ca_file: self.ca_file.clone(), ..Request::get(url, LOOKUP_TIMEOUT) };
        let mut response = match self.context.http.send(&request).await? {
            response if matches!(response.status().as_u16(), 401 | 403) => return Ok(None),
            response => response.success()?,
        };
        let body: TokenResponse = parse(&response.bytes(JSON_LIMIT).await?, &response)?;
        body.token.or(body.access_token).as_deref().map(bearer).transpose()
    }
}

fn parse<T: DeserializeOwned>(bytes: &[u8], response: &Response) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|_| response.unusable("it is not what an OCI registry sends"))
}
