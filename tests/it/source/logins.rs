//! Logins that are looked up or issued: Docker's helpers and config files, git's helpers, and GitHub Apps.

use std::{
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst},
    },
};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use chrono::{TimeDelta, Utc};
use parking_lot::Mutex;
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use rustls::pki_types::{PrivatePkcs1KeyDer, pem::PemObject};

use super::{gateway::*, *};
use crate::rig::http::response;

fn script(path: PathBuf, body: &str) -> PathBuf {
    let path = write_file(path, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
    path
}

fn path_with(folder: &Path) -> String {
    format!("{}:{}", folder.display(), tools::system_path().display())
}

/// Shell that adds a line to `log`, and sets `$calls` to how many it has.
fn count_call(log: &Path) -> String {
    format!("echo >> {0}; calls=$(wc -l < {0})", log.display())
}

#[test]
fn a_docker_config_gives_each_registry_its_own_login() {
    let (desk, registry) = (Desk::new(), Registry::start());
    push_artifact(&registry, "team/app", "latest", "one");
    let (host, username, password) = (&*registry.host, Registry::USERNAME, Registry::PASSWORD);
    let answer = json!({"Username": username, "Secret": password});
    script(
        desk.path("bin/docker-credential-right"),
        &format!("[ \"$1 $(cat)\" = 'get {host}' ] && echo '{answer}'"),
    );
    script(desk.path("bin/docker-credential-empty"), "echo credentials not found in native keychain; exit 1");
    script(
        desk.path("bin/docker-credential-broken"),
        &format!("echo {password}; echo {password} >&2; exit 3"),
    );
    let render = |url: String, mut login: Value| {
        login["caFile"] = json!(PKI.ca_file);
        desk.render_source(json!({"oci": {"url": url}}), json!([login]))
            .env("PATH", path_with(&desk.path("bin")))
    };
    let save = |config: String| json!({"prefix": "oci://", "dockerConfig": {"file": write_file(desk.path("docker.json"), config)}});
    let with = |config: Value| render(registry.url("team/app"), save(format!("\u{feff}{config:#}\r\n")));
    let auth = |password: &str| json!({"auth": BASE64_STANDARD.encode(format!("{username}:{password}"))});

    for config in [
        json!({"auths": {host: auth(password), "example.com": auth("other")}}),
        json!({"auths": {format!("https://{host}/v2/"): {"username": username, "password": password}}}),
        json!({"auths": {host: auth("wrong"), format!("{host}/team"): auth(password)}}),
        json!({"auths": {host: {}}, "credsStore": "right"}),
        json!({"credHelpers": {host: "right"}, "credsStore": "broken"}),
        json!({"auths": {host: auth(password)}, "credsStore": "empty"}),
    ] {
        with(config).gives(&["one"]).never_mentions(&["credsStore"]);
    }
    with(json!({"credsStore": "right"})).gives(&["one"]).mentions(&["any host that a repository names"]);
    with(json!({"auths": {host: auth(password)}, "credsStore": "absent"}))
        .gives(&["one"])
        .mentions(&["docker-credential-absent", "is not on PATH"]);
    let public = Gateway::before(&registry, |visit| match &*visit.path {
        "/token" => Some(response(200, r#"{"token": "public"}"#)),
        _ => visit.header("authorization").is_none().then(|| challenge(visit, "repository:team/app:pull")),
    });
    render(public.oci("team/app"), save(json!({"credsStore": "absent"}).to_string())).gives(&["one"]);
    let helper =
        |prefix: &str| render(registry.url("team/app"), json!({"prefix": prefix, "helper": "right"}));
    helper(&registry.url("")).gives(&["one"]);
    helper("oci://").refuses(&["covers every registry"]);
    for (config, words) in [
        (json!({"credHelpers": {host: "absent"}}), "cannot run docker-credential-absent"),
        (json!({"credsStore": "broken"}), "docker-credential-broken gave no login"),
        (json!({"credsStore": "../right"}), "a helper is the NAME"),
        (json!({"auths": {host: {"auth": password}}}), "is not USERNAME:PASSWORD in base64"),
        (json!({"auths": {host: password}}), "line 3"),
    ] {
        with(config).refuses(&[words]).never_mentions(&[password]);
    }

    let other = Gateway::before(&registry, |visit| visit.refusal(Registry::USERNAME, Registry::PASSWORD));
    render(other.oci("team/app"), save(json!({"auths": {host: auth(password)}}).to_string()))
        .refuses(&["has no login for that host"]);
    assert!(other.visits.all().iter().all(|visit| visit.header("authorization").is_none()));
}

#[test]
fn a_helper_and_its_children_end_when_moorline_is_killed() {
    let (desk, server) = (Desk::new(), FileServer::start(Scheme::Https));
    server.require_password("me", "secret");
    let pids = desk.path("pids");
    let stuck = format!("sleep 100 &\necho $$ $! > {}\nwait", pids.display());
    let helper = script(desk.path("bin/docker-credential-stuck"), &stuck);
    write_file(desk.path("home/.gitconfig"), format!("[credential]\nhelper = {}\n", helper.display()));
    let registry = server.url("/").replace("https", "oci");
    let login = json!([{"prefix": registry, "helper": "stuck"}]);
    let of_docker = desk.render_source(json!({"oci": {"url": format!("{registry}app")}}), login);

    for render in [of_docker, desk.render(&[&server.url("/deploy.git")])] {
        write_file(&pids, "");
        let render = render.env("PATH", path_with(&desk.path("bin"))).env("SSL_CERT_FILE", &PKI.ca_file);
        let mut render = render.spawn();
        let read = || std::fs::read_to_string(&pids).ok().filter(|it| it.ends_with('\n'));
        let pids = eventually_some("the helper to start", read);
        let runs =
            |pid: &str| std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
        eventually("both to run", || pids.split_whitespace().all(runs));

        render.process.signal(Signal::KILL);

        eventually("both to end", || !pids.split_whitespace().any(runs));
    }
}

#[test]
fn install_says_that_the_image_needs_the_helper() {
    let desk = Desk::new();
    let config = json!({"credentials": [{"prefix": "oci://123.example.com/", "helper": "ecr-login"}]});
    let install = desk.moorline.clone().args(&["install", "https://git.example.com/deploy.git", "--config"]);
    let output = install.arg(write_file(desk.path("config.yaml"), config.to_string())).run();
    output.exits(0).mentions(&["helper: ecr-login", "needs docker-credential-ecr-login"]);
}

#[test]
fn an_identity_token_is_traded_and_a_registry_token_is_sent_as_it_is() {
    let (desk, registry) = (Desk::new(), Registry::start());
    push_artifact(&registry, "app", "latest", "one");
    let gateway = Gateway::before(&registry, |visit| {
        if visit.path != "/token" {
            let is_admitted = visit.header("authorization") == Some("Bearer access");
            return (!is_admitted).then(|| challenge(visit, "repository:app:pull"));
        }
        let form =
            ["grant_type", "refresh_token", "service", "scope"].map(|name| parameter(&visit.body, name));
        Some(
            match form.map(Option::unwrap_or_default)
                == ["refresh_token", "r+t", "test", "repository:app:pull"]
            {
                true => response(200, r#"{"access_token": "access"}"#),
                false => response(400, r#"{"error": "invalid_grant"}"#),
            },
        )
    });
    script(desk.path("bin/docker-credential-cloud"), r#"echo '{"Username": "<token>", "Secret": "r+t"}'"#);
    let render = |config: Value| {
        let login =
            json!({"prefix": gateway.oci(""), "dockerConfig": {"env": "DOCKER"}, "caFile": PKI.ca_file});
        desk.render_source(json!({"oci": {"url": gateway.oci("app")}}), json!([login]))
            .env("DOCKER", config.to_string())
            .env("PATH", path_with(&desk.path("bin")))
    };
    let entry = |entry: Value| json!({"auths": {gateway.host(): entry}});
    render(entry(json!({"registrytoken": "access"}))).gives(&["one"]);
    assert!(gateway.visits.to("/token").is_empty());
    render(entry(json!({"auth": BASE64_STANDARD.encode("0000:"), "identitytoken": "r+t"}))).gives(&["one"]);
    render(json!({"credsStore": "cloud"})).gives(&["one"]);
    render(entry(json!({"identitytoken": "too-old"})))
        .refuses(&["refused the credentials"])
        .never_mentions(&["too-old"]);
}

/// Each helper gives a new password at each call, and each server takes only the newer ones.
#[test]
fn a_daemon_keeps_a_helpers_login_until_it_expires() {
    let (mut world, registry) = (World::new(), Registry::start());
    let git = GitServer::public(&world.repo);
    let oldest_valid = Arc::new(AtomicUsize::new(1));
    let gate = || {
        let oldest_valid = oldest_valid.clone();
        move |visit: &Visit| match visit.header("authorization") {
            None => visit.refusal("me", ""),
            Some(login) if login == basic("me", &format!("pass-{}", oldest_valid.load(SeqCst))) => None,
            Some(_) => Some(response(403, "the login has expired")),
        }
    };
    let (forge, gateway) = (Gateway::start(git.server.url(), gate()), Gateway::before(&registry, gate()));
    let logs = [world.path("git-calls"), world.path("docker-calls")];
    let calls = || logs.each_ref().map(|log| std::fs::read(log).unwrap_or_default().len());
    let of_git = format!("{}; echo username=me; echo password=pass-$calls", count_call(&logs[0]));
    let of_docker =
        format!(r#"{}; echo '{{"Username":"me","Secret":"pass-'$calls'"}}'"#, count_call(&logs[1]));
    let helper = script(world.path("bin/git-helper"), &of_git);
    script(world.path("bin/docker-credential-cloud"), &of_docker);
    world.file("home/.gitconfig", format!("[credential]\nhelper = {}\n", helper.display()));
    world.trust_servers();

    push_artifact(&registry, "app", "latest", "one");
    let source = json!({"oci": {"url": gateway.oci("app")}, "interval": "1s"});
    world.repo.put("moorline.yaml", &[release("app", json!({"source": source}))]).push("First");
    let url = format!("{}/{}.git", forge.server.url(), world.repo.name);
    let config = json!({
        "repositories": [{"url": url, "namespace": world.namespace, "poll": "200ms"}],
        "credentials": [{"prefix": gateway.oci(""), "helper": "cloud"}],
    });
    let daemon = world
        .moorline(&["run", "--config", &world.file("config.yaml", config.to_string())])
        .env("PATH", path_with(&world.path("bin")))
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .daemon();
    daemon.eventually("the first version", || world.setting("settings") == "one");
    push_artifact(&registry, "app", "latest", "two");
    daemon.eventually("the second version", || world.setting("settings") == "two");
    assert_eq!(calls(), [1, 1]);

    oldest_valid.store(2, SeqCst);
    push_artifact(&registry, "app", "latest", "three");
    daemon.eventually("both logins to be renewed", || {
        world.setting("settings") == "three" && calls() == [2, 2]
    });
    daemon.terminate().never_mentions(&["refused", "pass-"]);

    // A login that is never valid is not asked for without end.
    oldest_valid.store(0, SeqCst);
    world.moorline(&["render", &url]).run().exits(2).mentions(&["refused the credentials"]);
    assert_eq!(calls(), [4, 2]);
}

/// Checks a JSON Web Token as GitHub documents it.
fn is_from_app(visit: &Visit, key: &RsaKeyPair) -> Option<bool> {
    let (message, signature) = visit.header("authorization")?.strip_prefix("Bearer ")?.rsplit_once('.')?;
    let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public());
    public.verify(message.as_bytes(), &decode(signature)?).ok()?;
    let parse = |part| serde_json::from_slice::<Value>(&decode(part)?).ok();
    let (header, claims) = message.split_once('.')?;
    let (header, claims, now) = (parse(header)?, parse(claims)?, Utc::now().timestamp());
    let is_current = claims["iat"].as_i64()? <= now && (now..now + 600).contains(&claims["exp"].as_i64()?);
    Some(header["alg"] == "RS256" && claims["iss"] == 7 && is_current)
}

#[test]
fn a_github_apps_token_is_kept_until_it_is_revoked_or_nearly_expired() {
    let world = World::new();
    let keygen = |args: &[&str], file: &Path| {
        run(tools::SSH_KEYGEN.command().args(["-q", "-N", ""]).args(args).arg("-f").arg(file))
    };
    let pkcs1 = world.path("pkcs1.pem");
    keygen(&["-t", "rsa", "-b", "2048", "-m", "PEM"], &pkcs1);
    let pkcs8 = world.path("pkcs8.pem");
    std::fs::copy(&pkcs1, &pkcs8).unwrap();
    keygen(&["-p", "-m", "PKCS8"], &pkcs8);
    let text = std::fs::read_to_string(&pkcs8).unwrap();
    assert!(text.starts_with("-----BEGIN PRIVATE KEY-----"));
    write_file(&pkcs8, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    let key =
        RsaKeyPair::from_der(PrivatePkcs1KeyDer::from_pem_file(&pkcs1).unwrap().secret_pkcs1_der()).unwrap();

    let git = GitServer::public(&world.repo);
    let (valid, minutes) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicI64::new(60)));
    let forge = Gateway::start(git.server.url(), {
        let (valid, minutes) = (valid.clone(), minutes.clone());
        move |visit| match &*visit.path {
            "/api/v3/app/installations/42/access_tokens" if is_from_app(visit, &key) == Some(true) => {
                let token = format!("ghs_{}", fastrand::u64(..));
                valid.lock().push(basic("x-access-token", &token));
                let expires_at = Utc::now() + TimeDelta::minutes(minutes.load(SeqCst));
                Some(response(201, json!({"token": token, "expires_at": expires_at}).to_string()))
            }
            _ if valid.lock().iter().any(|login| visit.header("authorization") == Some(login)) => None,
            _ => Some(response(401, "")),
        }
    });
    let command = |verb, id, key: &str| {
        let url = format!("{}/{}.git", forge.server.url(), world.repo.name);
        let app = json!({"id": id, "installation": 42, "key": {"file": key}});
        let config = json!({
            "repositories": [{"url": url, "namespace": world.namespace, "poll": "100ms"}],
            "credentials": [{"prefix": url, "githubApp": app, "caFile": PKI.ca_file}],
        });
        world.moorline(&[verb, "--config", &world.file("config.yaml", config.to_string())])
    };
    push_setting(&world.repo, "one");
    command("render", 7, "pkcs8.pem").gives(&["one"]);
    command("render", 8, "pkcs1.pem").refuses(&["gave the GitHub App no token", "`id` and `key`"]);
    command("render", 7, "pkcs1.pem.pub").refuses(&["pkcs1.pem.pub is not a GitHub App's key"]);

    let requested = || forge.visits.to("/access_tokens").len();
    let before = requested();
    let daemon = command("run", 7, "pkcs1.pem").daemon();
    let deploy = |setting| {
        push_setting(&world.repo, setting);
        daemon.eventually(setting, || world.setting("settings") == setting);
    };
    deploy("two");
    deploy("three");
    assert_eq!(requested(), before + 1);
    valid.lock().clear();
    deploy("four");
    assert_eq!(requested(), before + 2);
    minutes.store(1, SeqCst);
    valid.lock().clear();
    daemon.eventually("valid tokens to be replaced before they expire", || valid.lock().len() > 1);
    daemon.terminate().never_mentions(&["refused", "ghs_"]);
}
