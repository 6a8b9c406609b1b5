//! Who is behind a field manager.
//!
//! The server records only a name, which is the start of the client's User-Agent unless it gives one. A
//! controller names itself, and a person's change has the name of whatever client carried it. To strip a
//! controller's field can cause an outage, so every name that is not plainly a client's may be a controller's.

use serde_json::Value;

use crate::manifest::Live;

const DEPLOY_TOOLS: [(&str, &str); 6] = [
    ("helm", "Helm"),
    ("Helm", "Helm"),
    ("helm-controller", "Flux"),
    ("kustomize-controller", "Flux"),
    ("argocd-controller", "Argo CD"),
    ("argocd-application-controller", "Argo CD"),
];

const CONTROLLER_ROLES: &str =
    "controller operator injector manager reconciler webhook autoscaler scheduler provisioner";
/// The first word of a name. Browsers say `Mozilla`.
const PEOPLES_CLIENTS: &str = "oc k9s mozilla dashboard headlamp lens openlens freelens portainer kubenav octant \
    skooner aptakube curl wget httpie postmanruntime insomnia";
/// The last word of a name.
const INTERFACES: &str = "dashboard ui gui cli script";
/// The first word of a name. The server says `unknown` for a client that gives none.
const GENERAL_CLIENTS: &str = "openapi swagger python aiohttp axios undici okhttp java ruby faraday guzzlehttp \
    powershell ansible terraform hashicorp pulumi rancher unknown";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Manager {
    /// kubectl, a dashboard, or another program that a person works.
    Person,
    /// An HTTP or Kubernetes library under its default name. Mostly a script, and now and then a controller.
    Library,
    DeployTool,
    Controller,
    Unknown,
}

impl Manager {
    pub fn named(name: &str) -> Self {
        let lower = name.to_lowercase();
        let words: Vec<_> = lower.split(|c: char| !c.is_ascii_alphanumeric()).collect();
        let is_in = |word: Option<&&str>, list: &str| list.split(' ').any(|known| Some(&known) == word);
        let is_client_library = lower.ends_with("client") && words[0] != "fabric8";
        match &*lower {
            _ if deploy_tool(name).is_some() => Self::DeployTool,
            // Lens and its forks say `node-fetch`. The server makes up `before-first-apply`.
            "node-fetch" | "argocd-server" | "before-first-apply" => Self::Person,
            _ if lower.starts_with("kubectl") => Self::Person,
            _ if CONTROLLER_ROLES.split(' ').any(|role| lower.contains(role)) => Self::Controller,
            _ if is_in(words.first(), PEOPLES_CLIENTS) || is_in(words.last(), INTERFACES) => Self::Person,
            _ if is_in(words.first(), GENERAL_CLIENTS) || is_client_library || lower == "node" => {
                Self::Library
            }
            _ => Self::Unknown,
        }
    }

    /// Whatever its name, a program that writes an object's status, finalizers or owners is its controller.
    pub fn on(live: &Live, name: &str) -> Self {
        let controls = |entry: &Value| {
            let metadata = &entry["fieldsV1"]["f:metadata"];
            entry["subresource"] == "status"
                || ["f:finalizers", "f:ownerReferences"].iter().any(|field| metadata.get(field).is_some())
        };
        let mut entries = live.managed_fields().iter().filter(|entry| entry["manager"] == name);
        match Self::named(name) {
            Self::Library | Self::Unknown if entries.any(controls) => Self::Controller,
            by_name => by_name,
        }
    }
}

pub(super) fn deploy_tool(manager: &str) -> Option<&'static str> {
    DEPLOY_TOOLS.iter().find(|(name, _)| *name == manager).map(|(_, tool)| *tool)
}

pub(super) fn manager_of(entry: &Value) -> &str {
    entry["manager"].as_str().unwrap_or_default()
}
