//! Reading a cluster from a Secret, as Cluster API or Argo CD writes it.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::Kubeconfig;
use serde_json::Value;

use super::connect::SecretKubeconfig;
use crate::{
    config::{ClusterFacts, ClusterName, IN_CLUSTER_SERVER, argo_cd_kubeconfig},
    manifest::Live,
};

const CLUSTER_API_NAME: &str = "cluster.x-k8s.io/cluster-name";
const ARGO_CD_TYPE: &str = "argocd.argoproj.io/secret-type";
const VARIABLE_PREFIX: &str = "vars.moorline.dev/";

#[derive(Clone, PartialEq)]
pub struct ClusterSecret {
    pub name: ClusterName,
    pub facts: ClusterFacts,
    /// `None` is the cluster that holds the state.
    pub kubeconfig: Option<SecretKubeconfig>,
}

/// No message quotes the Secret's data, apart from the cluster's name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    #[error("{0}")]
    Name(String),
    #[error("it has no key `{0}`")]
    MissingKey(&'static str),
    #[error("its key `{0}` does not parse")]
    Malformed(&'static str),
    #[error(
        "it logs in through a plugin, which moorline does not run for a Secret; give a token or a client certificate"
    )]
    Plugin,
    #[error("it names a file, which would be read from moorline's own disk; put the content into the Secret")]
    File,
}

impl ClusterSecret {
    /// `None` for a Secret of another kind. Cluster API labels a cluster's CA and keys as it does its kubeconfig.
    pub fn read(secret: &Live) -> Option<Result<Self, Unusable>> {
        if secret.label(ARGO_CD_TYPE) == Some("cluster") {
            return Some(of_argo_cd(secret));
        }
        let name =
            secret.label(CLUSTER_API_NAME).filter(|name| secret.name() == format!("{name}-kubeconfig"))?;
        Some(value(secret, "value").and_then(|kubeconfig| Self::new(secret, name, Some(kubeconfig))))
    }

    fn new(secret: &Live, name: &str, kubeconfig: Option<String>) -> Result<Self, Unusable> {
        let name = name.parse::<ClusterName>().map_err(|error| Unusable::Name(error.to_string()))?;
        kubeconfig.as_deref().map_or(Ok(()), check_self_contained)?;
        let entries = |field: &str| secret.metadata()[field].as_object().into_iter().flatten();
        let labels =
            entries("labels").filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())));
        let vars: BTreeMap<_, _> = entries("annotations")
            .filter_map(|(key, value)| Some((key.strip_prefix(VARIABLE_PREFIX)?.to_owned(), value.clone())))
            .collect();
        let facts = ClusterFacts { labels: labels.collect(), vars };
        Ok(Self { name, facts, kubeconfig: kubeconfig.map(SecretKubeconfig::new) })
    }
}

fn value(secret: &Live, key: &'static str) -> Result<String, Unusable> {
    let encoded = secret.0["data"][key].as_str().ok_or(Unusable::MissingKey(key))?;
    let bytes = BASE64_STANDARD.decode(encoded).or(Err(Unusable::Malformed(key)))?;
    String::from_utf8(bytes).or(Err(Unusable::Malformed(key)))
}

fn of_argo_cd(secret: &Live) -> Result<ClusterSecret, Unusable> {
    let (name, server) = (value(secret, "name")?, value(secret, "server")?);
    let (name, server) = (name.trim(), server.trim());
    if server.trim_end_matches('/') == IN_CLUSTER_SERVER {
        return ClusterSecret::new(secret, name, None);
    }
    let config: Value =
        serde_json::from_str(&value(secret, "config")?).or(Err(Unusable::Malformed("config")))?;
    let kubeconfig = argo_cd_kubeconfig(server, &config).ok_or(Unusable::Plugin)?;
    ClusterSecret::new(secret, name, Some(kubeconfig))
}

/// Whoever can write such a Secret must not be able to run a program as moorline, or to have its token sent
/// to a server of their choice.
pub fn check_self_contained(kubeconfig: &str) -> Result<(), Unusable> {
    let kubeconfig = Kubeconfig::from_yaml(kubeconfig).or(Err(Unusable::Malformed("value")))?;
    for user in kubeconfig.auth_infos.iter().flat_map(|named| &named.auth_info) {
        if user.exec.is_some() || user.auth_provider.is_some() {
            return Err(Unusable::Plugin);
        }
        if user.token_file.is_some() || user.client_certificate.is_some() || user.client_key.is_some() {
            return Err(Unusable::File);
        }
    }
    let mut clusters = kubeconfig.clusters.iter().flat_map(|named| &named.cluster);
    if clusters.any(|cluster| cluster.certificate_authority.is_some()) { Err(Unusable::File) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(name: &str, labels: Value, data: &[(&str, &str)]) -> Live {
        let data = Value::from_iter(data.iter().map(|(key, text)| (*key, BASE64_STANDARD.encode(text))));
        Live(json!({"metadata": {"name": name, "labels": labels}, "data": data}))
    }

    fn of_cluster_api(user: &str) -> Option<Unusable> {
        let kubeconfig = format!("users: [{{name: a, user: {user}}}]");
        let secret = secret("eu-kubeconfig", json!({CLUSTER_API_NAME: "eu"}), &[("value", &kubeconfig)]);
        ClusterSecret::read(&secret).unwrap().err()
    }

    #[test]
    fn a_secret_runs_no_program_and_reads_no_file() {
        assert_eq!(of_cluster_api("{token: abc}"), None);
        assert_eq!(of_cluster_api("{exec: {command: login}}"), Some(Unusable::Plugin));
        assert_eq!(of_cluster_api("{auth-provider: {name: gcp}}"), Some(Unusable::Plugin));
        assert_eq!(of_cluster_api("{tokenFile: token}"), Some(Unusable::File));
        assert_eq!(of_cluster_api("{client-key: key.pem}"), Some(Unusable::File));

        let data =
            [("name", "eu"), ("server", "https://eu.example.com"), ("config", r#"{"awsAuthConfig": {}}"#)];
        let of_argo_cd = ClusterSecret::read(&secret("eu", json!({ARGO_CD_TYPE: "cluster"}), &data));
        assert_eq!(of_argo_cd.unwrap().err(), Some(Unusable::Plugin));
    }

    #[test]
    fn the_other_secrets_of_a_cluster_are_passed_over() {
        for name in ["eu-ca", "eu-user-kubeconfig"] {
            assert!(
                ClusterSecret::read(&secret(name, json!({CLUSTER_API_NAME: "eu"}), &[("value", "")]))
                    .is_none()
            );
        }
    }
}
