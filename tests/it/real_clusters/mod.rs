//! What kubectl can apply, and what controllers then do to it.
