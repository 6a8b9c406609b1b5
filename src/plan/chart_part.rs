//! Which folder of a chart an object came from.

use crate::manifest::Origin;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChartPart {
    Templates,
    /// Helm never deletes what came from `crds/`.
    Crds,
}

pub fn is_from_templates_folder(origin: &Origin) -> bool {
    origin.file.rsplit('/').skip(1).any(|folder| folder == "templates")
}
