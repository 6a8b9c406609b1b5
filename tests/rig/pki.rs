//! One private certificate authority per run, and the certificate that every loopback server presents.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use super::process::{scratch_root, write_file};

pub struct Pki {
    pub ca_pem: String,
    pub ca_file: PathBuf,
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub server: Arc<ServerConfig>,
    pub client: ClientConfig,
}

/// P-256, since a handshake with rcgen's default, P-384, takes a debug build many times as long.
pub fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

pub static PKI: LazyLock<Pki> = LazyLock::new(|| {
    #[expect(deprecated, reason = "loopback needs no post-quantum key exchange")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());

    let mut ca = CertificateParams::default();
    ca.distinguished_name.push(DnType::CommonName, "moorline test authority");
    ca.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    let ca = CertifiedIssuer::self_signed(ca, new_key()).unwrap();

    let key = new_key();
    let mut cert = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()]).unwrap();
    cert.distinguished_name.push(DnType::CommonName, "localhost");
    let cert = cert.signed_by(&key, &ca).unwrap();

    let mut roots = RootCertStore::empty();
    roots.add(ca.der().clone()).unwrap();
    let server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![cert.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();

    let folder = scratch_root().join("pki");
    Pki {
        ca_pem: ca.pem(),
        ca_file: write_file(folder.join("ca.pem"), ca.pem()),
        cert_file: write_file(folder.join("server.pem"), cert.pem()),
        key_file: write_file(folder.join("server.key"), key.serialize_pem()),
        server: Arc::new(server),
        client: ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth(),
    }
});
