//! Asking a Docker credential helper for a registry's login.

use std::{io, process::Stdio, time::Duration};

use serde::Deserialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
    time::{Instant, timeout},
};
use url::Url;

use super::RegistryLogin;
use crate::{
    config::DockerHelper,
    manifest::Hasher,
    source::{
        Error,
        job::LOOKUP_TIMEOUT,
        memory_cache::{MemoryCache, Reuse},
        prefix::DOCKER_HUB,
    },
    watchdog::Watchdog,
};

/// A helper does not say when its login expires. This is far shorter than any cloud's lifetime.
const LIFETIME: Duration = Duration::from_secs(300);
const ANSWER_LIMIT: u64 = 1 << 20;
/// The name under which Docker stores its login for Docker Hub.
const DOCKER_HUB_SERVER: &str = "https://index.docker.io/v1/";
/// How a helper says that it has no login for a registry.
const NOT_FOUND: &str = "credentials not found in native keychain";
/// The user name that marks the secret as an identity token.
const TOKEN_USERNAME: &str = "<token>";

#[derive(Default)]
pub struct Helpers(MemoryCache<(Instant, Option<RegistryLogin>)>);

impl Helpers {
    /// `None` if the helper has no login for this registry.
    pub async fn get(
        &self,
        helper: &DockerHelper,
        registry: &Url,
        refused: Option<&RegistryLogin>,
    ) -> Result<Option<RegistryLogin>, Error> {
        let server = match registry.authority() {
            DOCKER_HUB => DOCKER_HUB_SERVER,
            host => host,
        };
        let key = Hasher::default().add_json(&(helper, server)).finish();
        let load = |known: Option<(Instant, Option<RegistryLogin>)>| async move {
            match known {
                Some((at, Some(login))) if at.elapsed() < LIFETIME && Some(&login) != refused => {
                    Ok((at, Some(login)))
                }
                _ => Ok((Instant::now(), ask(&helper.program(), server).await?)),
            }
        };
        Ok(self.0.get(key, Reuse::Never, load).await?.1)
    }

    pub fn evict_unused(&self) {
        self.0.evict_unused();
    }
}

/// What the helper prints is never shown, since it may hold the login.
async fn ask(program: &str, server: &str) -> Result<Option<RegistryLogin>, Error> {
    #[derive(Deserialize)]
    struct Answer {
        #[serde(rename = "Username", alias = "username", default)]
        username: String,
        #[serde(rename = "Secret", alias = "secret")]
        secret: String,
    }
    let failed =
        |problem: String| Error::Helper { program: program.to_owned(), server: server.to_owned(), problem };
    let mut command = Command::new(program);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let (mut helper, watchdog) = Watchdog::spawn(&mut command).await.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::MissingHelper(program.to_owned()),
        _ => Error::Credential(format!("cannot run {program}: {error}")),
    })?;
    let mut output = Vec::new();
    let exchange = async {
        if let Some(mut input) = helper.stdin.take() {
            // A helper may answer without reading.
            let _ = input.write_all(server.as_bytes()).await;
        }
        helper
            .stdout
            .take()
            .ok_or(io::ErrorKind::BrokenPipe)?
            .take(ANSWER_LIMIT)
            .read_to_end(&mut output)
            .await?;
        helper.wait().await
    };
    let status = timeout(LOOKUP_TIMEOUT, exchange)
        .await
        .map_err(|_| failed("it timed out".to_owned()))?
        .map_err(|error| failed(error.to_string()))?;
    watchdog.dismiss().await;
    if output.trim_ascii() == NOT_FOUND.as_bytes() {
        return Ok(None);
    }
    if !status.success() {
        return Err(failed(status.to_string()));
    }
    let Answer { username, secret } = serde_json::from_slice(&output).map_err(|_| {
        Error::Credential(format!("{program} did not answer with the JSON of a Docker credential helper"))
    })?;
    match &*username {
        _ if secret.is_empty() => Ok(None),
        TOKEN_USERNAME => Ok(Some(RegistryLogin::IdentityToken(secret))),
        _ => RegistryLogin::password(&username, &secret).map(Some),
    }
}
