//! What Helm accepts and keeps working, moorline does too.
