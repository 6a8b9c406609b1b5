//! The config file as the Pod will read it.
//!
//! It is written from the parsed settings, so comments, which may hold secrets, are not copied. Each struct
//! is destructured in full, so that a new setting does not compile until it is written here too.

use serde_json::{Value, json};

use super::{Error, SecretKeys};
use crate::config::{
    Access, Cluster, CommitStatus, Config, Credential, Destination, Forge, GitHubApp, Notification, Oidc,
    Repository, SignatureRule, Tls, is_local_path,
};

pub fn write(config: &Config, keys: &mut SecretKeys) -> Result<Value, Error> {
    let Config {
        repositories,
        credentials,
        signatures,
        clusters,
        clusters_from,
        notifications,
        health_checks,
        access,
    } = config;
    Ok(without_defaults(json!({
        "repositories": each(repositories, keys, repository)?,
        "credentials": each(credentials, keys, credential)?,
        "signatures": each(signatures, keys, signature)?,
        "clusters": each(clusters, keys, cluster)?,
        "clustersFrom": clusters_from,
        "notifications": each(notifications, keys, notification)?,
        "healthChecks": health_checks,
        "access": access.as_ref().map(|it| self::access(it, keys)).transpose()?,
    })))
}

/// Refuses what a Pod cannot reach, and what a ConfigMap must not hold.
pub fn check_url(url: &str) -> Result<(), Error> {
    if is_local_path(url) || url.starts_with("file:") {
        return Err(Error::usage(format!(
            "{url:?} is on this machine, where a Pod cannot read it: push it to a git server and give that URL"
        )));
    }
    let (scheme, rest) = url.split_once("://").unwrap_or(("ssh", url));
    // Over HTTP a name alone may be a token.
    let is_secret = |(login, _): (&str, &str)| login.contains(':') || !scheme.contains("ssh");
    if rest.split_once('@').is_some_and(is_secret) || rest.contains('?') {
        return Err(Error::usage(
            "a URL holds a login or a query, which would be printed into a ConfigMap: take it out, and give \
             the login under `credentials` in a --config file, with `password: {env: NAME}`",
        ));
    }
    Ok(())
}

fn each<T>(
    entries: &[T],
    keys: &mut SecretKeys,
    write: fn(&T, &mut SecretKeys) -> Result<Value, Error>,
) -> Result<Value, Error> {
    entries.iter().map(|entry| write(entry, keys).map(without_defaults)).collect()
}

fn without_defaults(mut entry: Value) -> Value {
    // An empty list of what is allowed means "nothing", and its absence "anything".
    let is_default = |key: &str, value: &Value| {
        value.is_null() || *value == json!({}) || (*value == json!([]) && !key.starts_with("allowed"))
    };
    if let Some(fields) = entry.as_object_mut() {
        fields.retain(|key, value| !is_default(key, value));
    }
    entry
}

fn repository(repository: &Repository, keys: &mut SecretKeys) -> Result<Value, Error> {
    let Repository {
        name,
        url,
        reference,
        path,
        namespace,
        poll,
        labels,
        webhook_secret,
        trusted_keys,
        sops_age_key,
        sops_key_services,
        cluster,
        allowed_clusters,
        allowed_urls,
        service_account,
        from,
        aliases,
        assume,
        plugins,
        waive,
    } = repository;
    aliases.iter().try_for_each(|alias| check_url(&alias.url))?;
    allowed_urls.iter().flatten().try_for_each(|url| check_url(url))?;
    Ok(json!({
        "name": name,
        "url": url,
        "ref": reference,
        "path": path,
        "namespace": namespace,
        "poll": poll.map(|poll| humantime::format_duration(poll).to_string()),
        "labels": labels,
        "webhookSecret": keys.secret(webhook_secret.as_ref())?,
        "trustedKeys": each(trusted_keys, keys, |path, keys| keys.file(Some(path)))?,
        "sopsAgeKey": keys.secret(sops_age_key.as_ref())?,
        "sopsKeyServices": sops_key_services,
        "cluster": cluster,
        "allowedClusters": allowed_clusters,
        "allowedUrls": allowed_urls,
        "serviceAccount": service_account,
        "from": from,
        "aliases": aliases.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "assume": each(assume, keys, |path, keys| keys.file(Some(path)))?,
        "plugins": plugins,
        "waive": waive,
    }))
}

fn credential(credential: &Credential, keys: &mut SecretKeys) -> Result<Value, Error> {
    let Credential {
        prefix,
        username,
        password,
        token,
        helper,
        docker_config,
        github_app,
        ssh_key,
        known_hosts,
        ca_file,
    } = credential;
    check_url(prefix)?;
    Ok(json!({
        "prefix": prefix,
        "username": username,
        "password": keys.secret(password.as_ref())?,
        "token": keys.secret(token.as_ref())?,
        "helper": helper,
        "dockerConfig": keys.secret(docker_config.as_ref())?,
        "githubApp": github_app.as_ref().map(|it| app(it, keys)).transpose()?,
        "sshKey": keys.secret(ssh_key.as_ref())?,
        "knownHosts": keys.file(known_hosts.as_deref())?,
        "caFile": keys.file(ca_file.as_deref())?,
    }))
}

fn app(app: &GitHubApp, keys: &mut SecretKeys) -> Result<Value, Error> {
    let GitHubApp { id, installation, key } = app;
    Ok(json!({"id": id, "installation": installation, "key": keys.secret(Some(key))?}))
}

fn access(Access { kubernetes, oidc, tls }: &Access, keys: &mut SecretKeys) -> Result<Value, Error> {
    let mut entry = json!({"kubernetes": kubernetes});
    if let Some(Oidc {
        issuer,
        client_id,
        client_secret,
        redirect_url,
        username_claim,
        groups_claim,
        prefix,
    }) = oidc
    {
        entry["oidc"] = without_defaults(json!({
            "issuer": issuer,
            "clientId": client_id,
            "clientSecret": keys.secret(client_secret.as_ref())?,
            "redirectUrl": redirect_url,
            "usernameClaim": username_claim,
            "groupsClaim": groups_claim,
            "prefix": prefix,
        }));
    }
    if let Some(Tls { cert, key }) = tls {
        entry["tls"] = json!({"cert": keys.file(Some(cert))?, "key": keys.file(Some(key))?});
    }
    Ok(entry)
}

fn signature(rule: &SignatureRule, keys: &mut SecretKeys) -> Result<Value, Error> {
    let SignatureRule { prefix, cosign_key } = rule;
    Ok(json!({"prefix": prefix, "cosignKey": keys.file(Some(cosign_key))?}))
}

fn cluster(cluster: &Cluster, keys: &mut SecretKeys) -> Result<Value, Error> {
    let Cluster { name, kubeconfig, context, labels, vars } = cluster;
    let kubeconfig = keys.file(Some(kubeconfig))?;
    Ok(json!({"name": name, "kubeconfig": kubeconfig, "context": context, "labels": labels, "vars": vars}))
}

fn notification(notification: &Notification, keys: &mut SecretKeys) -> Result<Value, Error> {
    let Notification { destination, events, repositories } = notification;
    let mut entry = match destination {
        Destination::Slack { url } => json!({"type": "slack", "url": keys.secret(Some(url))?}),
        Destination::Webhook { url, secret } => {
            json!({"type": "webhook", "url": keys.secret(Some(url))?, "secret": keys.secret(secret.as_ref())?})
        }
        Destination::CommitStatus(CommitStatus { forge, token, api, project, context }) => {
            let forge = match forge {
                Forge::GitHub => "github",
                Forge::GitLab => "gitlab",
                Forge::Gitea => "gitea",
            };
            let token = keys.secret(Some(token))?;
            json!({"type": forge, "token": token, "api": api, "project": project, "context": context})
        }
    };
    (entry["events"], entry["repositories"]) = (json!(events), json!(repositories));
    Ok(entry)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::manifest::to_yaml;

    #[test]
    fn every_setting_reads_back_as_it_was() {
        let text = "
repositories:
  - {name: a, url: 'https://example.com/a.git', ref: 1.10, path: 010, namespace: 'no', poll: 90s, labels: {n: 1e3},
     webhookSecret: {file: /secrets/hook}, trustedKeys: [/secrets/a.pub], sopsAgeKey: {file: /secrets/age},
     cluster: eu, allowedClusters: [eu], allowedUrls: [], serviceAccount: team/deployer}
  - {url: 'git@example.com:b.git', ref: 'semver:>=1.2 <2'}
credentials:
  - {prefix: 'https://example.com/', username: me, password: {file: /secrets/password}, caFile: /secrets/ca}
  - {prefix: 'oci://example.com/', token: {file: /secrets/token}}
  - {prefix: 'ssh://git@example.com/', sshKey: {file: /secrets/id}, knownHosts: /secrets/hosts}
  - {prefix: 'oci://123.example.com/', helper: ecr-login}
  - {prefix: 'oci://', dockerConfig: {file: /secrets/config.json}}
  - {prefix: 'https://example.com/a/', githubApp: {id: 1, installation: 2, key: {file: /secrets/app.pem}}}
  - {prefix: 'https://example.com/b/', githubApp: {id: Iv1.a, installation: 3, key: {file: /secrets/app.pem}}}
signatures: [{prefix: 'oci://example.com/', cosignKey: /secrets/cosign.pub}]
clusters: [{name: eu, kubeconfig: /secrets/eu, context: admin, labels: {provider: aws}}]
notifications:
  - {type: slack, url: {file: /secrets/slack}, events: [failed, rolledBack]}
  - {type: webhook, url: {file: /secrets/url}, secret: {file: /secrets/hook}}
  - {type: gitea, token: {file: /secrets/token}, api: 'https://example.com/api/v1', project: a/b, repositories: [a]}
access:
  kubernetes: true
  oidc: {issuer: 'https://example.com', clientId: '1', clientSecret: {file: /secrets/oidc}, usernameClaim: email,
         redirectUrl: 'https://cd.example.com/auth/callback', groupsClaim: teams, prefix: ''}
  tls: {cert: /secrets/tls.crt, key: /secrets/tls.key}
";
        let config: Config = serde_yaml::from_str(text).unwrap();
        let written = to_yaml(&write(&config, &mut SecretKeys::default()).unwrap());
        assert_eq!(serde_yaml::from_str::<Config>(&written).unwrap(), config, "{written}");
    }
}
