//! Translations, with a map of objects in place of a repository and a cluster.
