//! A real OCI registry on loopback, with TLS and a password.

use std::path::Path;

use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{PKI, Process, free_port, run, scratch, sha256, tools, web, write_file, yaml};

/// [`Registry::PASSWORD`] under bcrypt, the only hash that the registry reads.
const PASSWORD_HASH: &str = "$2b$04$moorlinemoorlinemoorle8Z.cQPNZDKhq0t0xsxksjbnNUTaj.Yq";

pub struct Registry {
    /// `127.0.0.1:PORT`.
    pub host: String,
    _process: Process,
    _folder: TempDir,
}

impl Registry {
    pub const USERNAME: &str = "puller";
    pub const PASSWORD: &str = "registry-password";

    pub fn start() -> Registry {
        let folder = scratch("registry");
        let host = format!("127.0.0.1:{}", free_port());
        let logins =
            write_file(folder.path().join("htpasswd"), format!("{}:{PASSWORD_HASH}\n", Self::USERNAME));
        let config = json!({
            "version": 0.1,
            "log": {"level": "error"},
            "storage": {"filesystem": {"rootdirectory": folder.path().join("data")}},
            "auth": {"htpasswd": {"realm": "test", "path": logins}},
            "http": {"addr": host, "tls": {"certificate": PKI.cert_file, "key": PKI.key_file}},
        });
        let config = write_file(folder.path().join("config.yaml"), yaml(&[config]));
        let mut process = Process::spawn(
            tools::isolated(&tools::oci_registry())
                .env("OTEL_TRACES_EXPORTER", "none")
                .arg("serve")
                .arg(config),
        );
        process.wait_until_serving("the registry", || web::get(&format!("https://{host}/v2/")).is_ok());
        Registry { host, _process: process, _folder: folder }
    }

    /// `oci://HOST/PATH`.
    pub fn url(&self, path: &str) -> String {
        format!("oci://{}/{path}", self.host)
    }

    /// Packages a chart's folder at `version` and pushes it with Helm. Returns the URL above the chart's name.
    pub fn push_chart(&self, chart: &Path, version: &str) -> String {
        let packages = scratch("chart");
        run(tools::HELM.command().args(["package", "--version", version]).arg(chart).current_dir(&packages));
        let package = std::fs::read_dir(&packages).unwrap().next().unwrap().unwrap().path();
        run(tools::HELM
            .command()
            .args(["push", "--username", Self::USERNAME, "--password", Self::PASSWORD, "--ca-file"])
            .args([&PKI.ca_file, &package])
            .arg(self.url("charts")));
        self.url("charts")
    }

    /// Pushes a `.tar.gz` with the media types of `flux push artifact`. Returns the manifest's digest.
    pub fn push_artifact(&self, name: &str, tag: &str, archive: &[u8]) -> String {
        let media_type = "application/vnd.oci.image.manifest.v1+json";
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": media_type,
            "config": self.push_blob(name, "application/vnd.cncf.flux.config.v1+json", b"{}"),
            "layers": [self.push_blob(name, "application/vnd.cncf.flux.content.v1.tar+gzip", archive)],
        })
        .to_string();
        let request = self.request(Method::PUT, &format!("{name}/manifests/{tag}"));
        web::send(request.header("content-type", media_type).body(manifest.clone())).unwrap().success();
        format!("sha256:{}", sha256(manifest))
    }

    /// A request below `/v2/`, with the password.
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        signed_in(method, &format!("https://{}/v2/{path}", self.host))
    }

    fn push_blob(&self, name: &str, media_type: &str, content: &[u8]) -> Value {
        let digest = format!("sha256:{}", sha256(content));
        let opened =
            web::send(self.request(Method::POST, &format!("{name}/blobs/uploads/"))).unwrap().success();
        let upload = format!("{}&digest={digest}", opened.headers["location"].to_str().unwrap());
        web::send(signed_in(Method::PUT, &upload).body(content.to_vec())).unwrap().success();
        json!({"mediaType": media_type, "digest": digest, "size": content.len()})
    }
}

fn signed_in(method: Method, url: &str) -> reqwest::RequestBuilder {
    web::CLIENT.request(method, url).basic_auth(Registry::USERNAME, Some(Registry::PASSWORD))
}
