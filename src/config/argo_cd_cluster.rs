//! A cluster as Argo CD's Secrets describe it.

use serde_json::{Value, json};

/// What Argo CD writes for the cluster that it runs in.
pub const IN_CLUSTER_SERVER: &str = "https://kubernetes.default.svc";

/// From the Secret's keys `server` and `config`. `None` if it logs in through a plugin.
pub fn argo_cd_kubeconfig(server: &str, config: &Value) -> Option<String> {
    if !config["execProviderConfig"].is_null() || !config["awsAuthConfig"].is_null() {
        return None;
    }
    let tls = &config["tlsClientConfig"];
    let given = |value: &Value| value.as_str().filter(|text| !text.is_empty()).map(str::to_owned);
    let kubeconfig = json!({
        "current-context": "cluster",
        "contexts": [{"name": "cluster", "context": {"cluster": "cluster", "user": "cluster"}}],
        "clusters": [{"name": "cluster", "cluster": {
            "server": server,
            "certificate-authority-data": given(&tls["caData"]),
            "insecure-skip-tls-verify": tls["insecure"],
            "tls-server-name": given(&tls["serverName"]),
            "proxy-url": given(&config["proxyUrl"]),
        }}],
        "users": [{"name": "cluster", "user": {
            "token": given(&config["bearerToken"]),
            "username": given(&config["username"]),
            "password": given(&config["password"]),
            "client-certificate-data": given(&tls["certData"]),
            "client-key-data": given(&tls["keyData"]),
        }}],
    });
    Some(kubeconfig.to_string())
}
