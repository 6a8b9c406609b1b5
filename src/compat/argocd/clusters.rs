//! The clusters that an Application can name: Argo CD's own, those of its Secrets, and those of the config.

use std::sync::Arc;

use serde::Deserialize;

use super::installation::{Installation, Texts};
use crate::{
    compat::{Known, KnownObject, Stop, Translation, refuse},
    config::{ClusterName, Hidden, IN_CLUSTER_SERVER},
    release::SecretKey,
};

const IN_CLUSTER_NAME: &str = "in-cluster";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Destination {
    pub server: String,
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Default)]
pub struct Cluster {
    pub name: String,
    pub server: String,
    /// The project that its Secret is scoped to.
    pub project: String,
    /// Those that its Secret is limited to.
    pub namespaces: Vec<String>,
    /// `None` for Argo CD's own cluster, if that has no Secret.
    pub labels: Option<Texts>,
    pub annotations: Texts,
    route: Route,
}

/// How moorline reaches a cluster.
#[derive(Clone, Default)]
enum Route {
    /// The repository's `cluster`, or else the one that holds the state.
    #[default]
    Own,
    Config(ClusterName),
    Secret(Arc<KnownObject>),
    /// There is no cluster to read its Secret from.
    Unknown,
}

pub struct Clusters {
    pub all: Vec<Cluster>,
    /// The name and the server that the config has for Argo CD's own cluster.
    own_names: Vec<(String, String)>,
    /// Argo CD's Secrets were read from the cluster too.
    pub is_complete: bool,
    must_be_known: bool,
}

impl Clusters {
    pub fn find(known: &dyn Known, installation: &Installation) -> Result<Self, Stop> {
        let secrets = installation.secrets(known, "cluster")?;
        let mut all: Vec<_> = secrets.objects.iter().map(Cluster::of_secret).collect();
        let mut own_names = Vec::new();
        for configured in known.clusters() {
            let (name, server) = (configured.name.to_string(), without_slash(&configured.server));
            let mut same =
                all.iter_mut().filter(|it| it.name == name || (it.server == server && it.is_from_secret()));
            match same.next() {
                // The config's way in counts, since only there may a kubeconfig run a plugin.
                Some(cluster) if cluster.is_from_secret() => cluster.route = Route::Config(configured.name),
                Some(_) => {}
                None if name == IN_CLUSTER_NAME
                    || known.policy().cluster.as_ref() == Some(&configured.name) =>
                {
                    own_names.push((name, server));
                }
                None => {
                    let (labels, route) = (Some(configured.labels), Route::Config(configured.name));
                    all.push(Cluster { name, server, labels, route, ..Cluster::default() });
                }
            }
        }
        let has_own =
            all.iter().any(|cluster| cluster.server == IN_CLUSTER_SERVER || cluster.name == IN_CLUSTER_NAME);
        if !has_own && installation.setting("cluster.inClusterEnabled") != Some("false") {
            let (name, server) = (IN_CLUSTER_NAME.to_owned(), IN_CLUSTER_SERVER.to_owned());
            all.push(Cluster { name, server, ..Cluster::default() });
        }
        Ok(Self {
            all,
            own_names,
            is_complete: secrets.is_complete,
            must_be_known: secrets.is_complete || known.deploys(),
        })
    }

    pub fn matching(&self, destination: &Destination) -> Result<Cluster, Stop> {
        let (name, server) = (&destination.name, without_slash(&destination.server));
        if name.is_empty() == server.is_empty() {
            return refuse("spec.destination needs either a server or a name");
        }
        let is_it = |cluster: &&Cluster| {
            if name.is_empty() { cluster.server == server } else { cluster.name == *name }
        };
        let shown = if name.is_empty() { &server } else { name };
        match self.all.iter().filter(is_it).collect::<Vec<_>>()[..] {
            [only] => Ok(only.clone()),
            [first, ..] if name.is_empty() && !first.is_from_secret() => Ok(first.clone()),
            [_, ..] => {
                refuse(format!("spec.destination: several of Argo CD's Secrets define the cluster {shown}"))
            }
            [] if self
                .own_names
                .iter()
                .any(|own| if name.is_empty() { own.1 == server } else { own.0 == *name }) =>
            {
                // A project is checked against both, so neither may stay unknown.
                let name = if name.is_empty() { IN_CLUSTER_NAME.to_owned() } else { name.clone() };
                let server = if server.is_empty() { IN_CLUSTER_SERVER.to_owned() } else { server };
                Ok(Cluster { name, server, ..Cluster::default() })
            }
            [] if self.must_be_known => Err(Stop::Unavailable(format!(
                "spec.destination: the cluster {shown} is neither in the config nor in a cluster Secret of Argo CD"
            ))),
            [] => Ok(Cluster { name: name.clone(), server, route: Route::Unknown, ..Cluster::default() }),
        }
    }
}

impl Cluster {
    fn of_secret(secret: &Arc<KnownObject>) -> Self {
        let texts = secret.texts();
        let text = |key: &str| texts.get(key).map_or("", |text| text.trim());
        let entries = |field: &str| Texts::deserialize(&secret.value["metadata"][field]).unwrap_or_default();
        let (server, mut annotations) = (without_slash(text("server")), entries("annotations"));
        // It would have the Secret's data.
        annotations.remove(LAST_APPLIED);
        Self {
            name: text("name").to_owned(),
            project: text("project").to_owned(),
            namespaces: text("namespaces")
                .split([',', ' '])
                .filter(|it| !it.is_empty())
                .map(Into::into)
                .collect(),
            labels: Some(entries("labels")),
            annotations,
            route: if server == IN_CLUSTER_SERVER { Route::Own } else { Route::Secret(secret.clone()) },
            server,
        }
    }

    fn is_from_secret(&self) -> bool {
        matches!(self.route, Route::Secret(_))
    }

    pub fn is_own(&self) -> bool {
        matches!(self.route, Route::Own)
    }

    /// Only the name or only the server is known.
    pub fn is_unknown(&self) -> bool {
        matches!(self.route, Route::Unknown) || self.server.is_empty()
    }

    pub fn set_on(
        &self,
        translation: &mut Translation,
        installation: &Installation,
        known: &dyn Known,
    ) -> Result<(), Stop> {
        translation.translated.is_elsewhere = !self.is_own();
        match &self.route {
            Route::Own => {}
            Route::Config(name) => translation.spec.cluster = Some(name.clone()),
            Route::Secret(secret) => {
                let place = SecretKey::of_argo_cd(&installation.namespace, &secret.id.name);
                translation.kubeconfig = place.kubeconfig_in(&secret.data()).map(Hidden::new);
                if translation.kubeconfig.is_none() && known.deploys() {
                    return refuse(format!(
                        "spec.destination: the config in {} does not parse or logs in through a plugin, which moorline \
                         runs for no Secret; add a cluster named {} to the config",
                        secret.id, self.name
                    ));
                }
                translation.translated.kubeconfig = Some(place);
            }
            Route::Unknown => {
                let shown = format!("{}{}", self.name, self.server);
                translation
                    .warnings
                    .push(format!("the cluster {shown} is unknown, as its Secret cannot be read here"));
                translation.translated.kubeconfig =
                    Some(SecretKey::of_argo_cd(&installation.namespace, &shown));
            }
        }
        Ok(())
    }
}

fn without_slash(server: &str) -> String {
    server.trim_end_matches('/').to_owned()
}
