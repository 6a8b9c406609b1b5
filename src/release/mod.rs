//! The Release spec, finding releases in a tree, and their graph.

mod dialect;
mod document;
mod extends;
mod finder;
mod glob;
mod graph;
mod jq_path;
mod permitted;
mod source_identity;
mod spec;
mod target_path;
#[cfg(test)]
mod tests;
mod tool_objects;
mod translated;
mod validate;
mod values;
pub mod variables;

pub use dialect::{
    Added, Dialect, Layers, ListedFiles, PostBuild, RegistryOptions, Sops, SopsKeys, SourceAccess,
};
pub use document::{is_release_file, schema, unknown};
pub use extends::UnreadBases;
pub use finder::{Broken, Error, Finder, Found};
pub use glob::{Glob, glob_matches, negatable_glob_matches};
pub use jq_path::JqPath;
pub use permitted::{KindPattern, Lists, Permitted};
pub use source_identity::{Commit, Identity, Resolved};
pub use spec::*;
pub use target_path::TargetPath;
pub use tool_objects::{is_tool_kind, is_tool_object, spec_digest};
pub use translated::{DeclaredBy, KeptFields, ObjectSelector, Pattern, SecretKey, Sequence, Translated};
pub use validate::{exclusions, has_credentials, is_helm_name};
pub use values::{merge_values, merge_values_file};
