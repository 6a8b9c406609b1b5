//! One Gitea for the whole run, on loopback, with the run's certificate.

use std::{path::Path, process::Command, sync::LazyLock};

use http::Method;
use tempfile::TempDir;

use crate::support::*;

pub const USER: &str = "platform";
pub const PASSWORD: &str = "the-forge-password";

pub struct Gitea {
    pub url: String,
    pub token: String,
    _server: Process,
    _folder: TempDir,
}

/// A private repository.
pub struct Project {
    /// `OWNER/NAME`.
    path: String,
}

impl Gitea {
    pub fn shared() -> &'static Gitea {
        static SHARED: LazyLock<Gitea> = LazyLock::new(Gitea::start);
        &SHARED
    }

    fn start() -> Gitea {
        let (folder, port) = (scratch("gitea"), free_port());
        let url = format!("https://127.0.0.1:{port}");
        write_file(folder.path().join("custom/conf/app.ini"), settings(port));
        let mut server = Process::spawn(command(folder.path()).arg("web"));
        server.wait_until_serving("gitea", || {
            web::get(&format!("{url}/api/healthz")).is_ok_and(|it| it.is_success())
        });
        let created = run(command(folder.path())
            .args(["admin", "user", "create", "--username", USER, "--password", PASSWORD])
            .args(["--email", "platform@example.com", "--must-change-password=false", "--access-token"]));
        let token = created.split_whitespace().find(|word| word.len() == 40).expect("a token").to_owned();
        Gitea { url, token, _server: server, _folder: folder }
    }

    pub fn create(&self, name: &str) -> Project {
        self.post("user/repos", json!({"name": name, "private": true, "default_branch": "main"}));
        Project { path: format!("{USER}/{name}") }
    }

    /// Registers an OpenID Connect client, and gives its ID and its secret.
    pub fn add_client(&self, name: &str, redirect_url: &str) -> (String, String) {
        let client = json!({"name": name, "redirect_uris": [redirect_url], "confidential_client": true});
        let made = self.post("user/applications/oauth2", client);
        let text = |field: &str| made[field].as_str().unwrap().to_owned();
        (text("client_id"), text("client_secret"))
    }

    /// [`USER`] is its member, and so has it as a group.
    pub fn add_organisation(&self, name: &str) {
        self.post("orgs", json!({"username": name, "visibility": "public"}));
    }

    pub fn issuer(&self) -> Value {
        web::get(&format!("{}/.well-known/openid-configuration", self.url)).unwrap().json()["issuer"].take()
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        web::CLIENT.request(method, format!("{}/api/v1/{path}", self.url)).bearer_auth(&self.token)
    }

    fn post(&self, path: &str, body: Value) -> Value {
        web::send(self.request(Method::POST, path).json(&body)).unwrap().success().json()
    }
}

impl Project {
    pub fn url(&self) -> String {
        format!("{}/{}.git", Gitea::shared().url, self.path)
    }

    /// Commits the work tree and pushes it here. Returns the commit's hash.
    pub fn push(&self, repo: &Repo) -> String {
        let commit = repo.commit("Change");
        let url = self.url().replace("://", &format!("://{USER}:{}@", Gitea::shared().token));
        run(git()
            .current_dir(&repo.work)
            .env("GIT_SSL_CAINFO", &PKI.ca_file)
            .args(["push", "--quiet", &url, "main"]));
        commit
    }

    pub fn add_webhook(&self, url: &str, secret: &str) {
        let config = json!({"url": url, "content_type": "json", "secret": secret});
        let hook = json!({"type": "gitea", "active": true, "events": ["push"], "config": config});
        Gitea::shared().post(&format!("repos/{}/hooks", self.path), hook);
    }

    /// The state of a commit's newest status in a context, or null.
    pub fn status(&self, commit: &str, context: &str) -> Value {
        let request =
            Gitea::shared().request(Method::GET, &format!("repos/{}/commits/{commit}/status", self.path));
        let combined = web::send(request).unwrap().success().json();
        let mut statuses = combined["statuses"].as_array().into_iter().flatten();
        statuses.find(|it| it["context"] == context).map_or(Value::Null, |it| it["status"].clone())
    }
}

/// Gitea is meant to run as an ordinary user, so root becomes one in a user namespace, as for sshd.
fn command(folder: &Path) -> Command {
    let mut command = tools::GITEA.command();
    if rustix::process::geteuid().is_root() {
        command = tools::isolated(Path::new("unshare"));
        command.args(["--map-user=1000", "--map-group=1000"]).arg(tools::GITEA.path());
    }
    command.env("GITEA_WORK_DIR", folder).env("HOME", folder).env("TMPDIR", folder).env("USER", "git");
    command
}

fn settings(port: u16) -> String {
    let (certificate, key) = (PKI.cert_file.display(), PKI.key_file.display());
    format!(
        "
[server]
PROTOCOL = https
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = https://127.0.0.1:{port}/
LOCAL_ROOT_URL = https://127.0.0.1:{port}/
CERT_FILE = {certificate}
KEY_FILE = {key}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true

[actions]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[queue]
TYPE = channel
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
console.STDERR = true
"
    )
}
