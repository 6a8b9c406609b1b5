//! A git work tree and the bare remote that it pushes to.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::manifests::{release, yaml};
use super::process::{run, scratch_root, write_file};
use super::tools::isolated;

pub struct Repo {
    /// moorline's default name for it.
    pub name: String,
    pub work: PathBuf,
    pub remote: PathBuf,
}

impl Repo {
    /// An empty repository on branch `main`, at `folder/work/NAME` and `folder/remotes/NAME.git`.
    pub fn create(folder: &Path, name: &str) -> Repo {
        let repo = Repo {
            name: name.to_owned(),
            work: folder.join("work").join(name),
            remote: folder.join("remotes").join(format!("{name}.git")),
        };
        let init = ["init", "--quiet", "--initial-branch=main", "--template="];
        run(git().args(init).arg("--bare").arg(&repo.remote));
        run(git().args(init).arg(&repo.work));
        repo.git(&["remote", "add", "origin", &repo.url()]);
        repo
    }

    pub fn url(&self) -> String {
        format!("file://{}", self.remote.display())
    }

    /// The work tree, as a command-line argument.
    pub fn folder(&self) -> &str {
        self.work.to_str().unwrap()
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Repo {
        write_file(self.work.join(path), content);
        self
    }

    /// Writes the objects as one YAML file.
    pub fn put(&self, path: &str, objects: &[Value]) -> &Repo {
        self.write(path, yaml(objects))
    }

    /// Declares a release in a folder of its name, with the objects in `objects.yaml` there.
    pub fn put_release(&self, name: &str, objects: &[Value]) -> &Repo {
        self.put(&format!("{name}/moorline.yaml"), &[release(name, json!({}))])
            .put(&format!("{name}/objects.yaml"), objects)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.work.join(path)).unwrap()
    }

    /// Replaces text that must be there.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) -> &Repo {
        let text = self.read(path);
        assert!(text.contains(old), "{path} does not contain {old:?}");
        self.write(path, text.replace(old, new))
    }

    /// Removes a file or a folder.
    pub fn remove(&self, path: &str) -> &Repo {
        let path = self.work.join(path);
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }.unwrap();
        self
    }

    pub fn rename(&self, from: &str, to: &str) -> &Repo {
        let to = self.work.join(to);
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        fs::rename(self.work.join(from), to).unwrap();
        self
    }

    /// Copies what `folder` holds to `path`.
    pub fn copy_in(&self, folder: &Path, path: &str) -> &Repo {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let inner = Path::new(path).join(entry.file_name());
            let inner = inner.to_str().unwrap();
            if entry.path().is_dir() {
                self.copy_in(&entry.path(), inner);
            } else {
                self.write(inner, fs::read(entry.path()).unwrap());
            }
        }
        self
    }

    /// Commits every change, or none, and returns the commit's hash.
    pub fn commit(&self, subject: &str) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", subject]);
        self.head()
    }

    /// Commits every change and publishes it. Returns the commit's hash.
    pub fn push(&self, subject: &str) -> String {
        let commit = self.commit(subject);
        self.publish();
        commit
    }

    /// Force-pushes the current branch and all tags.
    pub fn publish(&self) {
        self.git(&["push", "--quiet", "--force", "--tags", "origin", "HEAD"]);
    }

    /// Tags the last commit and publishes it.
    pub fn tag(&self, name: &str) {
        self.git(&["tag", "--force", name]);
        self.publish();
    }

    /// Pushes a commit that undoes the last one.
    pub fn revert(&self) -> String {
        self.git(&["revert", "--no-commit", "HEAD"]);
        self.push("Revert the last commit")
    }

    pub fn head(&self) -> String {
        self.git(&["rev-parse", "HEAD"])
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        run(git().current_dir(&self.work).args(args)).trim_end().to_owned()
    }
}

pub const AUTHOR: &str = "Test Author";

/// git with none of the user's or the system's settings.
pub fn git() -> Command {
    // Otherwise each commit and each push starts one more process, to see whether it should pack.
    const SETTINGS: &str = "[maintenance]\nauto = false\n[receive]\nautogc = false\n";
    static FILE: LazyLock<PathBuf> = LazyLock::new(|| write_file(scratch_root().join("gitconfig"), SETTINGS));
    let mut git = isolated(Path::new("git"));
    git.env("GIT_CONFIG_GLOBAL", &*FILE).envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_TERMINAL_PROMPT", "0"),
        ("GIT_AUTHOR_NAME", AUTHOR),
        ("GIT_AUTHOR_EMAIL", "author@example.com"),
        ("GIT_COMMITTER_NAME", AUTHOR),
        ("GIT_COMMITTER_EMAIL", "author@example.com"),
    ]);
    git
}
