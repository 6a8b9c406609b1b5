//! Which folder of a chart an object came from.

use crate::manifest::Origin;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChartPart {
    Templates,
    /// Helm never deletes what came from `crds/`.
    Crds,
}

/// For an object of a chart. To Helm, `templates/crds/` is nothing special, and a chart may itself be named `crds`.
pub fn is_from_crds_folder(origin: &Origin) -> bool {
    let folders: Vec<_> = origin.file.rsplit('/').skip(1).collect();
    let Some(at) = folders.iter().position(|folder| matches!(*folder, "crds" | "templates")) else {
        return false;
    };
    folders[at] == "crds" && folders.get(at + 1) != Some(&"templates")
}

pub fn is_from_templates_folder(origin: &Origin) -> bool {
    origin.file.rsplit('/').skip(1).any(|folder| folder == "templates")
}
