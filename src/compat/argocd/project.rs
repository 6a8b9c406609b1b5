//! An AppProject: what its Applications may deploy, from where, to where and when.

use serde::Deserialize;

use super::{
    GROUP,
    clusters::{Cluster, Destination},
    installation::{Installation, Texts},
    repositories::normalized,
    selector::LabelSelector,
    windows::SyncWindow,
};
use crate::{
    compat::{Known, KnownObject, Lookup, Stop, fields::read_spec, refuse},
    manifest::{GroupKind, ObjectId},
    release::{Glob, KindPattern, Lists, Pattern, Permitted, glob_matches, negatable_glob_matches},
};

pub const DEFAULT: &str = "default";
const NO_EFFECT: &str = "description roles orphanedResources syncWindows.description";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Project {
    #[serde(skip)]
    name: String,
    source_repos: Vec<String>,
    source_namespaces: Vec<String>,
    destinations: Vec<Destination>,
    permit_only_project_scoped_clusters: bool,
    cluster_resource_whitelist: Vec<KindPattern>,
    cluster_resource_blacklist: Vec<KindPattern>,
    namespace_resource_whitelist: Option<Vec<KindPattern>>,
    namespace_resource_blacklist: Vec<KindPattern>,
    pub sync_windows: Vec<SyncWindow>,
    pub signature_keys: Vec<SignatureKey>,
    destination_service_accounts: Vec<DestinationAccount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignatureKey {
    #[serde(rename = "keyID")]
    pub id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct DestinationAccount {
    server: String,
    namespace: String,
    default_service_account: String,
}

/// An entry of `globalProjects` in `argocd-cm`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct GlobalProject {
    project_name: String,
    label_selector: LabelSelector,
}

impl Project {
    /// `None` if nothing is to be checked: it is an absent `default`, or there is no cluster to read it from.
    pub fn find(
        name: &str,
        known: &dyn Known,
        installation: &Installation,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Self>, Stop> {
        let id = |name: &str| {
            ObjectId::new(GroupKind::new(GROUP, "AppProject"), Some(&installation.namespace), name)
        };
        let object = match known.object(&id(name))? {
            Lookup::Found(object) => object,
            _ if name == DEFAULT => return Ok(None),
            Lookup::Missing => {
                let id = id(name);
                return Err(Stop::Unavailable(format!(
                    "{id} is neither in what the repository renders nor in the cluster"
                )));
            }
            Lookup::Unknown => {
                warnings.push(format!(
                    "its project {name} is not checked, as there is no cluster to read it from"
                ));
                return Ok(None);
            }
        };
        let mut project = Self::read(&object)?;
        let labels = Texts::deserialize(&object.value["metadata"]["labels"]).unwrap_or_default();
        for global in installation.structured::<Vec<GlobalProject>>("globalProjects")? {
            if global.project_name != name
                && global.label_selector.matches(&labels)
                && let Lookup::Found(object) = known.object(&id(&global.project_name))?
            {
                project.inherit(Self::read(&object)?);
            }
        }
        Ok(Some(project))
    }

    fn read(object: &KnownObject) -> Result<Self, Stop> {
        Ok(Self { name: object.id.name.to_string(), ..read_spec(object, NO_EFFECT)? })
    }

    fn inherit(&mut self, global: Self) {
        self.source_repos.extend(global.source_repos);
        self.destinations.extend(global.destinations);
        self.cluster_resource_whitelist.extend(global.cluster_resource_whitelist);
        self.cluster_resource_blacklist.extend(global.cluster_resource_blacklist);
        if let Some(kinds) = global.namespace_resource_whitelist {
            self.namespace_resource_whitelist.get_or_insert_default().extend(kinds);
        }
        self.namespace_resource_blacklist.extend(global.namespace_resource_blacklist);
        self.sync_windows.extend(global.sync_windows);
        self.destination_service_accounts.extend(global.destination_service_accounts);
    }

    fn refuse<T>(&self, what: String, field: &str) -> Result<T, Stop> {
        refuse(format!("{what} is not permitted in project {}: see its {field}", self.name))
    }

    /// For an Application outside Argo CD's own namespace.
    pub fn check_own_namespace(&self, namespace: &str) -> Result<(), Stop> {
        let matches = |pattern: &String| match pattern.strip_prefix('/').and_then(|it| it.strip_suffix('/')) {
            Some(regex) => {
                format!(".*(?:{regex}).*").parse::<Pattern>().is_ok_and(|it| it.matches(namespace))
            }
            None => glob_matches(pattern, namespace),
        };
        if self.source_namespaces.iter().any(matches) {
            return Ok(());
        }
        self.refuse(format!("an Application in the namespace {namespace}"), "sourceNamespaces")
    }

    /// A pattern with `!` denies what it names, and allows all else. `scoped` are the project's own repositories.
    pub fn check_source(
        &self,
        url: &str,
        scoped: impl FnOnce() -> Result<Vec<String>, Stop>,
    ) -> Result<(), Stop> {
        let wanted = normalized(url);
        let names = |pattern: &str| {
            pattern == "*" || Glob::over_path(&normalized(pattern)).is_ok_and(|glob| glob.matches(&wanted))
        };
        let is_denied = self.source_repos.iter().filter_map(|it| it.strip_prefix('!')).any(names);
        let is_allowed = self.source_repos.iter().any(|pattern| pattern.starts_with('!') || names(pattern));
        if !is_denied && (is_allowed || scoped()?.iter().any(|own| normalized(own) == wanted)) {
            return Ok(());
        }
        let shown = url.rsplit_once('@').filter(|_| url.contains("://")).map_or(url, |(_, rest)| rest);
        self.refuse(format!("the repository {shown}"), "sourceRepos")
    }

    /// Fails if the destination itself is not permitted.
    pub fn permitted_on(&self, cluster: &Cluster, namespace: &str) -> Result<Permitted, Stop> {
        let any = KindPattern { group: "*".to_owned(), kind: "*".to_owned(), name: String::new() };
        let permitted = Permitted {
            project: self.name.clone(),
            namespaces: self.namespaces_on(cluster),
            cluster_kinds: Lists {
                allowed: self.cluster_resource_whitelist.clone(),
                denied: self.cluster_resource_blacklist.clone(),
            },
            namespaced_kinds: Lists {
                allowed: self.namespace_resource_whitelist.clone().unwrap_or(vec![any]),
                denied: self.namespace_resource_blacklist.clone(),
            },
        };
        let shown = if cluster.name.is_empty() { &cluster.server } else { &cluster.name };
        if self.permit_only_project_scoped_clusters && cluster.project != self.name && !cluster.is_unknown() {
            return self.refuse(format!("the cluster {shown}"), "permitOnlyProjectScopedClusters");
        } else if !permitted.has_namespace(namespace) {
            return self
                .refuse(format!("the namespace {namespace:?} on the cluster {shown}"), "destinations");
        }
        Ok(permitted)
    }

    fn namespaces_on(&self, cluster: &Cluster) -> Lists<String> {
        let mut lists = Lists::default();
        if cluster.project == self.name {
            lists.allowed =
                if cluster.namespaces.is_empty() { vec!["*".into()] } else { cluster.namespaces.clone() };
        }
        // A preview may know only the name or only the server. It gives the other the benefit of the doubt.
        let matches = |pattern: &str, own: &str| {
            !pattern.is_empty()
                && if own.is_empty() { cluster.is_unknown() } else { negatable_glob_matches(pattern, own) }
        };
        for Destination { server, name, namespace } in &self.destinations {
            if matches(server, &cluster.server) || matches(name, &cluster.name) {
                lists.allowed.push(namespace.clone());
                lists.denied.extend(namespace.strip_prefix('!').map(str::to_owned));
            } else if name.starts_with('!') {
                lists.denied.push("*".to_owned());
            } else if server.starts_with('!') {
                lists.denied.push(namespace.clone());
            }
        }
        lists
    }

    /// The namespace and the name of the account that Argo CD impersonates there, if it is set to.
    pub fn account_for<'a>(
        &'a self,
        cluster: &Cluster,
        namespace: &'a str,
    ) -> Result<(&'a str, &'a str), Stop> {
        let fits = |entry: &&DestinationAccount| {
            glob_matches(&entry.server, &cluster.server) && glob_matches(&entry.namespace, namespace)
        };
        match self.destination_service_accounts.iter().find(fits).map(|entry| &entry.default_service_account)
        {
            Some(account) => Ok(account.split_once(':').unwrap_or((namespace, account))),
            None => {
                self.refuse("a destination with no service account".to_owned(), "destinationServiceAccounts")
            }
        }
    }
}
