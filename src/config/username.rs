//! The name of a signed-in user.

use std::{fmt, ops::Deref, sync::Arc};

use serde::{Deserialize, Serialize};

/// As the cluster's RBAC knows the user. It is any text, and is escaped like any other where it is shown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Username(Arc<str>);

impl From<String> for Username {
    fn from(name: String) -> Self {
        Self(name.into())
    }
}

impl Deref for Username {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Username {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}
