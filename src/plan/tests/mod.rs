mod carrying;
mod leftovers;
mod masking;
mod stale;
