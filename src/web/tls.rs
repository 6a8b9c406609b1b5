//! The server's certificate. Its files are read for each connection, so a renewed one needs no restart.

use std::{fmt, fs, path::Path, sync::Arc};

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    config::Tls,
    manifest::{Digest, Hasher},
    source::tls_provider,
};

#[derive(Debug, thiserror::Error)]
#[error("cannot use {file} for TLS: {cause}")]
pub struct Error {
    file: String,
    cause: String,
}

#[derive(Default)]
pub struct Certificates {
    /// With a digest of the files that it was made from.
    last_good: Mutex<Option<(Digest, TlsAcceptor)>>,
}

impl Certificates {
    /// The two files are not replaced at the same instant, so while they are unusable the last good pair serves.
    pub fn acceptor(&self, files: &Tls) -> Result<TlsAcceptor, Error> {
        let mut last_good = self.last_good.lock();
        match (load(files, last_good.as_ref()), &*last_good) {
            (Ok(loaded), _) => Ok(last_good.insert(loaded).1.clone()),
            (Err(error), Some((_, earlier))) => {
                tracing::warn!("the earlier certificate stays in use: {error}");
                Ok(earlier.clone())
            }
            (Err(error), None) => Err(error),
        }
    }
}

fn load(files: &Tls, known: Option<&(Digest, TlsAcceptor)>) -> Result<(Digest, TlsAcceptor), Error> {
    let read = |file: &Path| fs::read(file).map_err(|error| unusable(file, error));
    let (chain, key) = (read(&files.cert)?, read(&files.key)?);
    let digest = Hasher::default().add(&chain).add(&key).finish();
    if let Some(known) = known.filter(|(known, _)| *known == digest) {
        return Ok(known.clone());
    }
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&chain).collect::<Result<_, _>>().unwrap_or_default();
    if chain.is_empty() {
        return Err(unusable(&files.cert, "it holds no PEM certificate"));
    }
    // The parser's own error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&key)
        .map_err(|_| unusable(&files.key, "it holds no PEM private key"))?;
    let config = ServerConfig::builder_with_provider(Arc::new(tls_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    Ok((digest, Arc::new(config.map_err(|error| unusable(&files.key, error))?).into()))
}

fn unusable(file: &Path, cause: impl fmt::Display) -> Error {
    Error { file: file.display().to_string(), cause: cause.to_string() }
}
