//! Settings, credentials, clusters and schedules.

/// Gives a type with `FromStr` and `Display` what serde's `try_from` and `into` ask for.
macro_rules! written_as_string {
    ($type:ty) => {
        impl TryFrom<String> for $type {
            type Error = <Self as std::str::FromStr>::Err;
            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> String {
                value.to_string()
            }
        }
    };
}

mod access;
mod argo_cd_cluster;
mod backoff;
mod clusters_from;
mod credential;
mod expression;
mod github_app;
mod health_check;
mod key_service;
mod load;
mod name;
mod notification;
mod range;
mod reference;
mod schedule;
mod secret;
mod selector;
mod settings;
mod signature;
mod text;
mod tool;
mod username;
mod window;

pub use access::{Access, Oidc, Tls, is_private_transport};
pub use argo_cd_cluster::{IN_CLUSTER_SERVER, argo_cd_kubeconfig};
pub use backoff::{Backoff, jittered};
pub use clusters_from::ClustersFrom;
pub use credential::{ANY_REGISTRY, Credential, DockerHelper};
pub use expression::Expression;
pub use github_app::{GitHubApp, GitHubAppId};
pub use health_check::HealthCheck;
pub use key_service::KeyService;
pub use load::Error;
pub use name::{
    ClusterName, InvalidName, Namespace, ReleaseId, ReleaseName, RepositoryName, StageName, UnitName,
};
pub use notification::{CommitStatus, Destination, Forge, Notification, NotificationEvent};
pub use range::VersionRange;
pub use reference::Reference;
pub use schedule::{Schedule, TimeZone};
pub use secret::{Hidden, Secret, SecretError};
pub use selector::Selector;
pub use settings::*;
pub use signature::SignatureRule;
pub use text::{MalformedText, decode_text};
pub use tool::{Alias, Plugin, Tool, Waiver};
pub use username::Username;
pub use window::Window;
