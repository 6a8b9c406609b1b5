//! Gitea and other forges: clones, webhooks and commit statuses.
