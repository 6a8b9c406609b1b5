mod carrying;
mod disposal;
mod leftovers;
mod masking;
