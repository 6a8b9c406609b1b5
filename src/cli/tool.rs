//! The flags for a repository that was written for Flux or Argo CD.

use std::path::PathBuf;

use super::Error;
use crate::config::{Alias, Plugin, Repository, Tool, Waiver};

pub const ONLY_WITH_BASE: &str =
    "--offline and --assume go with --base; without it, `diff` reads the cluster";

#[derive(Clone, clap::Args)]
pub struct ToolArgs {
    /// Read --path as this tool would
    #[arg(long, env = "MOORLINE_FROM", value_name = "TOOL")]
    from: Option<Tool>,
    /// With --from: another spelling of this repository, as its own objects name it; may be repeated
    #[arg(
        long = "alias",
        env = "MOORLINE_ALIAS",
        value_name = "URL[#BRANCH]",
        value_delimiter = ',',
        hide_env_values = true
    )]
    aliases: Vec<Alias>,
    /// Objects that stand in for what the cluster would hold, or with --from that were made outside git; may be repeated
    #[arg(long, env = "MOORLINE_ASSUME", value_name = "FILE")]
    pub assume: Vec<PathBuf>,
    /// With --from argocd: a plugin that only runs `kustomize build --enable-helm`; may be repeated
    #[arg(long = "plugin", env = "MOORLINE_PLUGIN", value_name = "NAME=kustomize", value_delimiter = ',', value_parser = plugin)]
    plugins: Vec<String>,
    /// With --from: deploy without a check that moorline cannot make
    #[arg(long, env = "MOORLINE_WAIVE", value_name = "CHECK", value_delimiter = ',')]
    waive: Vec<Waiver>,
}

/// Its name.
fn plugin(text: &str) -> Result<String, &'static str> {
    let name = text.strip_suffix("=kustomize").filter(|name| !name.is_empty());
    name.map(str::to_owned).ok_or("write NAME=kustomize; moorline runs no other plugin")
}

impl ToolArgs {
    pub fn add_to(&self, repository: &mut Repository) -> Result<(), Error> {
        repository.from = self.from.or(repository.from);
        repository.aliases.extend_from_slice(&self.aliases);
        repository.assume.extend_from_slice(&self.assume);
        repository.plugins.extend(self.plugins.iter().map(|name| (name.clone(), Plugin::Kustomize)));
        repository.waive.extend_from_slice(&self.waive);
        if repository.has_tool_settings_without_tool() {
            return Err(Error::usage("--alias, --plugin and --waive go with --from"));
        }
        Ok(())
    }

    /// A Release's settings always come from the cluster when it is deployed.
    pub fn check_for_deploy(&self, repositories: &[Repository]) -> Result<(), Error> {
        if !self.assume.is_empty() && repositories.iter().all(|repository| repository.from.is_none()) {
            return Err(Error::usage(format!("{ONLY_WITH_BASE}. With a cluster, --assume needs --from")));
        }
        Ok(())
    }
}
