//! Pulling from an OCI registry. It uses the shared HTTP client, which sends credentials only to their prefix.

use std::collections::HashMap;

use http::{HeaderValue, StatusCode, header};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

use super::{
    download::{DOWNLOAD_LIMIT, Download, Sha256},
    registry_session::Session,
};
use crate::source::{
    Context, Error,
    address::Address,
    http::{Request, Response},
    job::{LOOKUP_TIMEOUT, TOTAL_TIMEOUT},
    prefix::with_registry_host,
};

use crate::release::Layers;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.index.v1+json";
const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
const JSON_LIMIT: u64 = 4 << 20;
const MAX_LISTED: usize = 100_000;
const MAX_PAGES: usize = 1000;
const MAX_LAYERS: usize = 256;

pub struct Registry<'a> {
    context: &'a Context,
    address: &'a Address,
    session: Session<'a>,
}

pub struct Manifest {
    pub digest: Sha256,
    pub layers: Vec<Descriptor>,
}

/// A reference to a layer, or to another manifest.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub artifact_type: Option<String>,
    #[serde(default)]
    pub annotations: HashMap<String, String>,
}

/// An image index, which is also the answer of the referrers API.
#[derive(Deserialize)]
struct ImageIndex {
    manifests: Option<Vec<Descriptor>>,
}

impl Manifest {
    pub fn is_chart(&self) -> bool {
        self.package_digest().is_some()
    }

    /// The checksum of a chart's `.tgz`.
    pub fn package_digest(&self) -> Option<&str> {
        self.layers.iter().find(|layer| layer.media_type == CHART_LAYER).map(|layer| &*layer.digest)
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
        let name = remote.url.path().trim_matches('/');
        if name.is_empty()
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/".contains(&byte))
        {
            return Err(invalid_url());
        }
        let host = with_registry_host(&remote.url).authority().to_owned();
        let scheme = if context.extras.registry.uses_plain_http { "http" } else { "https" };
        let base = Url::parse(&format!("{scheme}://{host}/v2/{name}/")).map_err(|_| invalid_url())?;
        Ok(Self { context, address, session: Session::new(context, &remote.url, base) })
    }

    pub fn address(&self) -> &Address {
        self.address
    }

    /// The tags, with `_` turned back into `+`. Helm replaces `+` because a tag cannot contain it.
    pub async fn versions(&self) -> Result<Vec<String>, Error> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        match self.list("tags/list", |page: Page| page.tags).await {
            Ok(tags) => Ok(tags.iter().map(|tag| tag.replace('_', "+")).collect()),
            Err(error @ (Error::LoginRefused(_) | Error::LoginNeeded(_))) => {
                Err(Error::TagsRefused(Box::new(error)))
            }
            Err(error) => Err(error),
        }
    }

    /// The manifests whose subject is `digest`. There are none if the registry lacks the referrers API.
    pub async fn referrers(&self, digest: Sha256) -> Result<Vec<Descriptor>, Error> {
        match self.list(&format!("referrers/{digest}"), |page: ImageIndex| page.manifests).await {
            // Such a registry should answer 404, but not all do.
            Err(error) if !error.is_transient() => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    /// The entries of all pages.
    async fn list<Page: DeserializeOwned, T>(
        &self,
        endpoint: &str,
        entries_of: fn(Page) -> Option<Vec<T>>,
    ) -> Result<Vec<T>, Error> {
        let (mut url, mut entries) = (self.url(endpoint), Vec::new());
        for _ in 0..MAX_PAGES {
            let mut response = self.session.send(Request::get(url, LOOKUP_TIMEOUT)).await?.success()?;
            entries.extend(entries_of(read_json(&mut response).await?).into_iter().flatten());
            let mut links = response.header(header::LINK).unwrap_or("").split(',');
            let next =
                links.find(|link| link.contains("next")).and_then(|link| link.split(['<', '>']).nth(1));
            match next {
                None => return Ok(entries),
                Some(_) if entries.len() > MAX_LISTED => break,
                Some(next) => url = response.follow(next)?,
            }
        }
        Err(Error::Answer { url: self.address.to_string(), problem: format!("its {endpoint} has no end") })
    }

    /// `version` is a tag or a digest.
    pub async fn manifest(&self, version: &str) -> Result<Manifest, Error> {
        #[derive(Deserialize)]
        struct Body {
            layers: Option<Vec<Descriptor>>,
        }
        let mut response = self.ask_for_manifest(version).await?;
        let bytes = response.bytes(JSON_LIMIT).await?;
        let digest = Sha256::of(&bytes);
        if version.starts_with("sha256:") {
            digest.verify(Sha256::parse(version)?, self.address)?;
        }
        match parse::<Body>(&bytes, &response)?.layers {
            // An index's digest names one package, so a second could bring files that it does not cover.
            Some(layers) if layers.iter().filter(|layer| layer.media_type == CHART_LAYER).count() > 1 => {
                Err(response.unusable("it has more than one chart layer; push the chart with `helm push`"))
            }
            Some(layers) if (1..=MAX_LAYERS).contains(&layers.len()) => Ok(Manifest { digest, layers }),
            _ => Err(response
                .unusable(format!("it is no artifact of 1 to {MAX_LAYERS} layers; is it an image index?"))),
        }
    }

    /// The manifests of the image index with this tag.
    pub async fn index(&self, tag: &str) -> Result<Vec<Descriptor>, Error> {
        let index: ImageIndex = read_json(&mut self.ask_for_manifest(tag).await?).await?;
        Ok(index.manifests.unwrap_or_default())
    }

    async fn ask_for_manifest(&self, version: &str) -> Result<Response, Error> {
        let missing = || Error::MissingTag { url: self.address.to_string(), tag: version.to_owned() };
        if !version.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-+:".contains(&byte)) {
            return Err(missing());
        }
        let mut request =
            Request::get(self.url(&format!("manifests/{}", version.replace('+', "_"))), LOOKUP_TIMEOUT);
        request.headers.insert(header::ACCEPT, HeaderValue::from_static(MANIFEST_TYPES));
        match self.session.send(request).await? {
            response if response.status() == StatusCode::NOT_FOUND => Err(missing()),
            response => response.success(),
        }
    }

    /// A layer that is small enough to hold in memory, such as a signature.
    pub async fn small_blob(&self, layer: &Descriptor) -> Result<Vec<u8>, Error> {
        let digest = Sha256::parse(&layer.digest)?;
        let request = Request::get(self.url(&format!("blobs/{digest}")), LOOKUP_TIMEOUT);
        let bytes = self.session.send(request).await?.success()?.bytes(JSON_LIMIT).await?;
        Sha256::of(&bytes).verify(digest, self.address).map(|()| bytes)
    }

    /// Downloads the layers. For a chart, only the package is downloaded and not its provenance file.
    pub async fn layers(&self, manifest: &Manifest) -> Result<Vec<Download>, Error> {
        let (mut downloads, mut size) = (Vec::new(), 0);
        for layer in self.chosen_layers(manifest)? {
            let digest = Sha256::parse(&layer.digest)?;
            let response =
                self.session.send(Request::get(self.url(&format!("blobs/{digest}")), TOTAL_TIMEOUT)).await?;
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

    fn chosen_layers<'m>(&self, manifest: &'m Manifest) -> Result<Vec<&'m Descriptor>, Error> {
        let (media_type, most) = match &self.context.extras.registry.layers {
            Layers::FirstOfType(media_type) => (Some(media_type.as_str()), 1),
            _ if manifest.is_chart() => (Some(CHART_LAYER), usize::MAX),
            Layers::First => (None, 1),
            Layers::All => (None, usize::MAX),
        };
        let of_type =
            manifest.layers.iter().filter(|layer| media_type.is_none_or(|it| layer.media_type == it));
        let chosen: Vec<_> = of_type.take(most).collect();
        if chosen.is_empty() {
            let problem = format!("it has no layer of the type {}", media_type.unwrap_or_default());
            return Err(Error::Answer { url: self.address.to_string(), problem });
        }
        Ok(chosen)
    }

    fn url(&self, endpoint: &str) -> Url {
        let mut url = self.session.base.clone();
        url.set_path(&format!("{}{endpoint}", self.session.base.path()));
        url
    }
}

pub async fn read_json<T: DeserializeOwned>(response: &mut Response) -> Result<T, Error> {
    parse(&response.bytes(JSON_LIMIT).await?, response)
}

fn parse<T: DeserializeOwned>(bytes: &[u8], response: &Response) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|_| response.unusable("it is not what an OCI registry sends"))
}
