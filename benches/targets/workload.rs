//! Apps of four objects, one file each, in three shapes.

use serde_json::json;

use crate::rig::manifests::{app, release};
use crate::rig::repo::Repo;

pub const NAMESPACE: &str = "bench";
/// What each app's ConfigMap holds at first.
pub const FIRST_SETTING: &str = "first";

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub apps: usize,
    release_per_app: bool,
}

pub const SMALL: Shape = Shape { name: "1,000 objects", apps: 250, release_per_app: false };
pub const MANY_OBJECTS: Shape = Shape { name: "10,000 objects", apps: 2500, release_per_app: false };
pub const MANY_RELEASES: Shape = Shape { name: "1,000 releases", apps: 1000, release_per_app: true };

impl Shape {
    pub fn objects(self) -> usize {
        self.apps * 4
    }

    pub fn releases(self) -> usize {
        if self.release_per_app { self.apps } else { 1 }
    }

    /// The app to change on the given turn. The stride is a prime, so each comes up once before any repeats.
    pub fn app(self, turn: usize) -> String {
        format!("app-{}", turn * 37 % self.apps)
    }

    pub fn write(self, repo: &Repo, folder: &str) {
        for name in (0..self.apps).map(|turn| self.app(turn)) {
            self.write_app(repo, folder, &name, FIRST_SETTING);
            if self.release_per_app {
                repo.put(&format!("{folder}/{name}/moorline.yaml"), &[release(&name, json!({}))]);
            }
        }
    }

    pub fn write_app(self, repo: &Repo, folder: &str, name: &str, setting: &str) {
        let file = if self.release_per_app { format!("{name}/objects.yaml") } else { format!("{name}.yaml") };
        repo.put(&format!("{folder}/{file}"), &app(name, setting));
    }
}
