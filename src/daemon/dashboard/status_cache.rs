//! The status objects of every repository, whoever writes them. They are watched only while someone looks.

use std::{collections::BTreeMap, ops::ControlFlow, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use crate::{
    cluster::{Change, Client, Query, Resource},
    config::{Namespace, ReleaseId, RepositoryName},
    manifest::Live,
    status::{
        ReleaseStatus, ReleaseSummary, RepositoryStatus, RepositorySummary, StatusObject, release_resource,
        repository_resource,
    },
    sync::Services,
};

/// How long the watches outlast the last request.
const LINGER: Duration = Duration::from_secs(30);
const FIRST_LIST: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_secs(3);

pub type ReleaseObject = StatusObject<ReleaseSummary, ReleaseStatus>;
pub type RepositoryObject = StatusObject<RepositorySummary, RepositoryStatus>;

#[derive(Default)]
pub struct StatusCache {
    watched: Arc<Mutex<Option<Watched>>>,
}

/// The tables, and when they were last read.
type Watched = (Arc<Tables>, Instant);

pub struct Tables {
    pub releases: watch::Sender<Table<ReleaseId, ReleaseObject>>,
    pub repositories: watch::Sender<Table<RepositoryName, RepositoryObject>>,
}

pub struct Table<Name, Row> {
    pub rows: BTreeMap<Name, Row>,
    /// Why the rows may be out of date.
    pub problem: Option<String>,
    answered: bool,
}

impl<Name, Row> Table<Name, Row> {
    fn new() -> watch::Sender<Self> {
        let problem = Some("the cluster has not answered yet".to_owned());
        watch::Sender::new(Self { rows: BTreeMap::new(), problem, answered: false })
    }
}

impl StatusCache {
    pub async fn tables(&self, services: &Services) -> Arc<Tables> {
        let tables = {
            let mut watched = self.watched.lock();
            let (tables, used) = watched.get_or_insert_with(|| (self.watch(services), Instant::now()));
            *used = Instant::now();
            tables.clone()
        };
        let answered = async {
            drop(tables.releases.subscribe().wait_for(|table| table.answered).await);
            drop(tables.repositories.subscribe().wait_for(|table| table.answered).await);
        };
        // The tables themselves say when this runs out.
        timeout(FIRST_LIST, answered).await.ok();
        tables
    }

    fn watch(&self, services: &Services) -> Arc<Tables> {
        let tables = Arc::new(Tables { releases: Table::new(), repositories: Table::new() });
        let (client, namespace) = (services.home.clone(), services.instance.clone());
        let (fed, watched) = (tables.clone(), self.watched.clone());
        tokio::spawn(async move {
            let unused = async {
                loop {
                    let until = {
                        let mut watched = watched.lock();
                        watched.take_if(|(_, used)| used.elapsed() >= LINGER);
                        watched.as_ref().map(|(_, used)| *used + LINGER)
                    };
                    let Some(until) = until else { return };
                    sleep_until(until).await;
                }
            };
            tokio::select! {
                () = follow(&client, &namespace, release_resource(), &fed.releases) => {}
                () = follow(&client, &namespace, repository_resource(), &fed.repositories) => {}
                () = unused => {}
            }
        });
        tables
    }
}

async fn follow<Name, Summary, Status>(
    client: &Client,
    namespace: &Namespace,
    resource: Arc<Resource>,
    table: &watch::Sender<Table<Name, StatusObject<Summary, Status>>>,
) where
    Name: Ord + std::str::FromStr,
    Summary: Default + DeserializeOwned,
    Status: Default + DeserializeOwned,
{
    let query = Query::new(&resource, Some(namespace));
    let reduce =
        |live: Live| Some((live.name().replacen('.', "/", 1).parse().ok()?, StatusObject::read(&live)));
    let sink = |change: Change<Option<(Name, _)>>| {
        let failed = matches!(change, Change::Failed(_));
        table.send_modify(|table| {
            (table.answered, table.problem) = (true, None);
            match change {
                Change::Listed(rows, _) => table.rows = rows.into_iter().flatten().collect(),
                Change::Put(row) => table.rows.extend(row),
                Change::Gone(row) => drop(row.and_then(|(name, _)| table.rows.remove(&name))),
                // Without the CRD nothing is published.
                Change::Failed(error) if error.has_code(404) => table.rows.clear(),
                Change::Failed(error) => table.problem = Some(error.to_string()),
            }
        });
        if failed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    // A resumed watch may stay silent, so after a failure only a new list shows that all is well again.
    loop {
        client.follow(&query, None, reduce, sink).await;
        tokio::time::sleep(RETRY).await;
    }
}
