//! The real Helm, behind a script that can make a render take as long as a test needs.

use std::{os::unix::fs::PermissionsExt, path::PathBuf};

use super::{World, eventually, tools, write_file};

pub struct HeldHelm {
    /// Renders wait while this file exists.
    hold: PathBuf,
    called: PathBuf,
}

impl HeldHelm {
    pub fn install(world: &mut World) -> HeldHelm {
        let (hold, called) = (world.path("helm-held"), world.path("helm-called"));
        let script = format!(
            "#!/bin/sh\nwhile [ -e {} ]; do touch {}; sleep 0.1; done\nexec {} \"$@\"\n",
            hold.display(),
            called.display(),
            tools::HELM.path().display()
        );
        let file = world.file("bin/helm", script);
        std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o755)).unwrap();
        world.set_env("PATH", format!("{}:/usr/bin:/bin", world.path("bin").display()));
        HeldHelm { hold, called }
    }

    pub fn hold(&self) {
        write_file(self.hold.clone(), "");
    }

    #[track_caller]
    pub fn wait_until_called(&self) {
        eventually("Helm to be called", || self.called.exists());
    }

    pub fn release(&self) {
        std::fs::remove_file(&self.hold).unwrap();
    }
}
