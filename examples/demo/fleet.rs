//! The tour's second half: production, on three clusters.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::rig::plane::Plane;
use crate::rig::process::write_file;
use crate::stage::{Stage, heading};

const PATH: &str = "clusters/production";
const RELEASES: &str = "clusters/production/moorline.yaml";

pub struct Fleet<'a> {
    stage: &'a Stage,
    /// In the order of the example's config, which starts with the canary.
    planes: [Arc<Plane>; 3],
    config: String,
}

impl<'a> Fleet<'a> {
    pub fn start(stage: &'a Stage) -> Self {
        heading("Start two more control planes. With the first they are production: canary, eu and us");
        let planes = [stage.plane.clone(), Plane::start(), Plane::start()];
        let mut config: Value = serde_yaml::from_str(&stage.repo.read("config.yaml")).unwrap();
        for (cluster, plane) in config["clusters"].as_array_mut().unwrap().iter_mut().zip(&planes) {
            cluster["kubeconfig"] = json!(plane.kubeconfig(&plane.new_admin()));
            cluster["context"] = Value::Null;
        }
        write_file(stage.repo.work.join("../fleet.yaml"), config.to_string());
        Self { stage, planes, config: "../fleet.yaml".to_owned() }
    }

    pub fn install(&self) {
        heading("Install the fleet, with a soak of 3 s for this tour. The database needs an approval");
        self.stage.repo.edit(RELEASES, "soak: 30m", "soak: 3s");
        self.stage.push("Shorten the soak");
        self.on_source("sync", &["--approve"], 0);
    }

    pub fn fail_at_the_canary(&self) {
        heading("Push an image that crashes. The diff shows the change once, for all three clusters");
        self.stage.repo.edit(RELEASES, "newTag: 1.27.3", "newName: crash-loop, newTag: 1.28.0");
        self.stage.push("Upgrade production");
        self.on_source("diff", &[], 1);

        heading("The canary fails and is rolled back, and the rollout stops there");
        self.on_source("sync", &["--timeout", "10s"], 1);
        self.stage.moorline(&["status"], 1);
        for plane in &self.planes {
            let shop = plane.api.get("Deployment", "shop-production", "shop").unwrap();
            assert_eq!(shop["spec"]["template"]["spec"]["containers"][0]["image"], "nginx:1.27.3");
        }
        println!("All three clusters run nginx:1.27.3.");
    }

    fn on_source(&self, verb: &str, flags: &[&str], expected_exit: i32) {
        let source = [verb, ".", "--path", PATH, "--name", "production", "--config", &self.config];
        self.stage.moorline(&[&source[..], flags].concat(), expected_exit);
    }
}
