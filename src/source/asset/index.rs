//! A Helm repository's `index.yaml`.

use std::{collections::HashMap, io::BufReader, sync::Arc};

use serde::Deserialize;

use super::download::{Download, Sha256};
use crate::source::{
    Context, Error,
    address::{Address, Remote, is_under},
    job,
};

#[derive(Deserialize)]
pub struct Index {
    entries: HashMap<String, Option<Vec<Package>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Package {
    pub version: String,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

impl Index {
    pub async fn download(context: &Context, repo: &Address) -> Result<Arc<Self>, Error> {
        let address = repo.join("index.yaml")?;
        let (download, url) = (Download::from_address(context, &address).await?, address.to_string());
        job::run(url.clone(), move |_| {
            // The parser's message could quote a page that is none of the asker's business.
            let problem = "it is not the index of a Helm repository; check `repo`".to_owned();
            serde_yaml::from_reader(BufReader::new(download.file)).map_err(|_| Error::Answer { url, problem })
        })
        .await
    }

    pub fn versions(&self, chart: &str) -> Option<&[Package]> {
        self.entries.get(chart)?.as_deref()
    }
}

impl Package {
    pub fn digest(&self) -> Result<Option<Sha256>, Error> {
        self.digest.as_deref().filter(|digest| !digest.is_empty()).map(Sha256::parse).transpose()
    }

    /// A login in the repository's URL comes along only below that URL.
    pub fn address(&self, repo: &Address) -> Result<Address, Error> {
        let unusable = |problem: &str| Error::Answer {
            url: repo.to_string(),
            problem: format!("its index gives version {} {problem}", self.version.escape_debug()),
        };
        let link = self.urls.iter().flatten().next().ok_or_else(|| unusable("no URL"))?;
        let repo = match repo {
            Address::Local(folder) => return Address::parse_in(folder, link),
            Address::Remote(repo) => repo,
        };
        let mut base = repo.url.clone();
        base.set_path(&format!("{}/", repo.url.path().trim_end_matches('/')));
        let url = base.join(link).map_err(|_| unusable("an invalid URL"))?;
        if url.scheme() == "file" {
            return Address::parse(url.as_str());
        }
        let mut package = Remote::new(url)?;
        if is_under(&package.url, &repo.url) {
            (package.username, package.password) = (repo.username.clone(), repo.password.clone());
            if package.url.query().is_none() {
                package.url.set_query(repo.url.query());
            }
        }
        Ok(Address::Remote(package))
    }
}
