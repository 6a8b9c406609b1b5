//! Narrowing the statuses to what a caller may see, and finding the units that a route names.

use std::collections::BTreeSet;

use super::{Dashboard, hidden::Hidden, statuses::Statuses};
use crate::{
    cluster::User,
    config::ReleaseId,
    status::Problem,
    web::{
        auth::Caller,
        error::ApiError,
        rights::{Freshness, Scope, Verb},
    },
};

/// The problem's own text may name any file or release of the repository.
pub const PROBLEM_WITHHELD: &str =
    "the repository has a problem, which someone who may see all its releases can look up";

/// A route's `REPOSITORY/NAME`.
pub type Route = (String, String);

/// A release with all its units, or one unit.
pub struct Selection {
    pub named: ReleaseId,
    /// Never empty.
    pub units: Vec<ReleaseId>,
}

impl Statuses {
    pub async fn visible_to(dashboard: &Dashboard, caller: &Caller) -> Result<Self, ApiError> {
        Self::all(dashboard).await.narrow(dashboard, caller).await
    }

    pub async fn narrow(mut self, dashboard: &Dashboard, caller: &Caller) -> Result<Self, ApiError> {
        let Caller::User(user) = caller else { return Ok(self) };
        let review = dashboard.rights.review(user, Verb::Get, Freshness::Recent);
        if !review.allows_all().await? {
            let visible = review.allowed(&self.scopes(self.releases.keys())).await?;
            self.retain(&visible);
        }
        Ok(self)
    }

    fn retain(&mut self, visible: &BTreeSet<ReleaseId>) {
        let declaring = |is_visible: bool| -> BTreeSet<String> {
            let units = self.releases.iter().filter(|(id, _)| visible.contains(*id) == is_visible);
            let objects = units.filter_map(|(_, (object, _))| object.status.declared_by.as_ref());
            objects.filter(|it| it.kind != "Release").map(ToString::to_string).collect()
        };
        let hidden =
            Hidden::new(self.releases.keys(), visible).with_objects(&declaring(false) - &declaring(true));
        self.releases.retain(|id, _| visible.contains(id));
        for (id, (object, _)) in &mut self.releases {
            hidden.remove_from_status(id, object);
        }
        let used: BTreeSet<_> = visible.iter().map(|id| &id.repository).collect();
        self.repositories.retain(|name, _| used.contains(name));
        for (_, repository) in self.repositories.iter_mut().filter(|(name, _)| hidden.has_any_of(name)) {
            let status = &repository.status;
            if status.problem().is_some() {
                let problem = Problem { message: PROBLEM_WITHHELD, commit: status.problem_commit.as_ref() };
                repository.status = status.next(None, Some(problem));
            }
        }
        (self.hidden, self.sees_all) = (hidden, false);
    }

    pub fn scopes<'a>(&self, units: impl IntoIterator<Item = &'a ReleaseId>) -> Vec<Scope> {
        units.into_iter().filter_map(|id| Some(Scope::of(id, &self.releases.get(id)?.0))).collect()
    }

    /// Finds the one unit that a route names.
    pub fn find(&self, route: &Route) -> Result<ReleaseId, ApiError> {
        let Selection { named, units } = self.select(route)?;
        if units.contains(&named) {
            return Ok(named);
        }
        Err(ApiError::not_found(format!("{named} is a fleet; name one of its units, such as {}", units[0])))
    }

    /// As in Kubernetes, someone who may not see every release cannot tell whether one exists.
    pub fn select(&self, route: &Route) -> Result<Selection, ApiError> {
        let text = format!("{}/{}", route.0, route.1);
        match (self.covered_by(route), &self.problem) {
            (Some(selection), _) => Ok(selection),
            (None, Some(problem)) => Err(ApiError::unavailable(problem)),
            (None, None) if self.sees_all => Err(ApiError::not_found(format!("there is no release {text}"))),
            (None, None) => Err(denied(Verb::Get, route)),
        }
    }

    /// For an action or for logs: the user needs the verb, as of now, on every unit that the route names.
    pub async fn authorize(
        &self,
        dashboard: &Dashboard,
        user: &User,
        verb: Verb,
        route: &Route,
    ) -> Result<Selection, ApiError> {
        let review = dashboard.rights.review(user, verb, Freshness::Now);
        if review.allows_all().await? {
            return self.select(route);
        }
        // A unit's namespace, or a fleet's units, may have changed since the statuses were last read.
        if let Some(problem) = &self.problem {
            return Err(ApiError::unavailable(problem));
        }
        let selection = self.covered_by(route).ok_or_else(|| denied(verb, route))?;
        let allowed = review.allowed(&self.scopes(&selection.units)).await?;
        if selection.units.iter().all(|unit| allowed.contains(unit)) {
            Ok(selection)
        } else {
            Err(denied(verb, route))
        }
    }

    pub fn covered_by(&self, (repository, name): &Route) -> Option<Selection> {
        let named: ReleaseId = format!("{repository}/{name}").parse().ok()?;
        let is_covered = |id: &&ReleaseId| id.repository == named.repository && named.name.covers(&id.name);
        let units: Vec<_> = self.releases.keys().filter(is_covered).cloned().collect();
        (!units.is_empty()).then_some(Selection { named, units })
    }
}

pub fn denied(verb: Verb, (repository, name): &Route) -> ApiError {
    ApiError::forbidden(format!(
        "there is no release {repository}/{name} on which you have the right `{verb}`; that takes a Role with \
         this verb on releases.moorline.dev, for a fleet on every unit"
    ))
}
