//! Sources, against real servers. Most tests only render, which needs no cluster.

mod archives;
mod cache;
mod charts;
mod cosign;
mod deploying;
mod folders;
mod gateway;
mod hosted;
mod https;
mod logins;
mod refs;
mod signatures;
mod ssh;
mod submodules;

use std::path::PathBuf;

use tempfile::TempDir;

use crate::support::*;

/// A repository, and moorline with a home and a cache of its own.
struct Desk {
    repo: Repo,
    moorline: Invocation,
    folder: TempDir,
}

impl Desk {
    fn new() -> Desk {
        let folder = scratch("source");
        let moorline = offline(folder.path())
            .env("HOME", folder.path().join("home"))
            .env("MOORLINE_CACHE_DIR", folder.path().join("cache"))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        Desk { repo: Repo::create(folder.path(), "deploy"), moorline, folder }
    }

    /// With one commit, whose setting is `one`.
    fn with_commit() -> Desk {
        let desk = Desk::new();
        push_setting(&desk.repo, "one");
        desk
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    fn another_repo(&self, name: &str) -> Repo {
        Repo::create(self.folder.path(), name)
    }

    fn render(&self, args: &[&str]) -> Invocation {
        self.moorline.clone().arg("render").args(args)
    }

    fn render_config(&self, repository: Value, credentials: Value) -> Invocation {
        let config = json!({"repositories": [repository], "credentials": credentials});
        self.render(&["--config"]).arg(write_file(self.path("config.yaml"), yaml(&[config])))
    }

    /// Renders a release with this source from the work tree.
    fn render_source(&self, source: Value, credentials: Value) -> Invocation {
        self.repo.put("moorline.yaml", &[release("app", json!({"source": source}))]);
        self.render_config(json!({"url": self.repo.folder()}), credentials)
    }

    /// A credential with the loopback servers' CA and a password.
    fn login(&self, prefix: &str, username: &str, password: &str) -> Value {
        let file = write_file(self.path(&format!("secrets/{}", sha256(password))), format!("{password}\n"));
        json!({"prefix": prefix, "username": username, "password": {"file": file}, "caFile": PKI.ca_file})
    }

    /// Every file in the cache.
    fn cached(&self) -> Vec<PathBuf> {
        files_below(self.path("cache/sources"))
    }
}

fn files_below(folder: PathBuf) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.flat_map(|path| if path.is_dir() { files_below(path) } else { vec![path] }).collect()
}

fn manifest(setting: &str) -> String {
    yaml(&[config_map("settings", setting)])
}

fn push_setting(repo: &Repo, setting: &str) -> String {
    repo.write("settings.yaml", manifest(setting)).push(setting)
}

/// The files of a chart whose setting is its version.
fn chart_files(version: &str) -> [(&'static str, String); 2] {
    [
        ("shop/Chart.yaml", format!("apiVersion: v2\nname: shop\nversion: {version}\n")),
        ("shop/templates/settings.yaml", manifest("v{{ .Chart.Version }}")),
    ]
}

/// Serves these versions of the chart `shop`, and returns the repository's URL.
fn publish_charts(server: &FileServer, versions: &[&str]) -> String {
    let entry = |version: &&str| {
        let files = chart_files(version);
        let package = tar_gz(&files.each_ref().map(|(path, content)| (*path, content.as_str())));
        let name = format!("shop-{version}.tgz");
        server.put(&format!("/charts/{name}"), package.clone());
        json!({"name": "shop", "version": version, "urls": [name], "digest": sha256(package)})
    };
    let entries: Vec<_> = versions.iter().map(entry).collect();
    server.put("/charts/index.yaml", yaml(&[json!({"apiVersion": "v1", "entries": {"shop": entries}})]));
    server.url("/charts")
}

fn push_chart(registry: &Registry, version: &str) -> String {
    let folder = scratch("chart");
    for (path, content) in chart_files(version) {
        write_file(folder.path().join(path), content);
    }
    registry.push_chart(&folder.path().join("shop"), version)
}

/// Returns the manifest's digest.
fn push_artifact(registry: &Registry, name: &str, tag: &str, setting: &str) -> String {
    registry.push_artifact(name, tag, &tar_gz(&[("a.yaml", &manifest(setting))]))
}

fn chart(repo: &str, version: &str) -> Value {
    json!({"chart": {"repo": repo, "name": "shop", "version": version}})
}

trait Rendering {
    /// It succeeds, and the ConfigMaps hold these settings, in any order.
    fn gives(&self, settings: &[&str]) -> Output;
    /// It fails with all these words, and prints no object.
    fn refuses(&self, words: &[&str]) -> Output;
}

impl Rendering for Invocation {
    #[track_caller]
    fn gives(&self, settings: &[&str]) -> Output {
        let output = self.run().exits(0);
        let documents = output.documents();
        let mut found: Vec<_> = documents.iter().filter_map(|it| it["data"]["key"].as_str()).collect();
        let mut wanted = settings.to_vec();
        found.sort_unstable();
        wanted.sort_unstable();
        assert_eq!(found, wanted, "\n{output}");
        output
    }

    #[track_caller]
    fn refuses(&self, words: &[&str]) -> Output {
        self.run().exits(2).mentions(words).never_mentions(&["kind: ConfigMap"])
    }
}
