//! Keeping glibc's allocator from holding on to memory. Elsewhere these do nothing.
#![allow(unsafe_code)]

/// Must come before any thread is started.
pub fn tune() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these only set the allocator's parameters.
    unsafe {
        // gzip's state is an aligned block of up to 400 KiB. glibc does not reuse the hole that such a block
        // leaves in its heap for the next one, so they get mappings of their own.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 * 1024);
        // Each arena keeps free memory of its own, and the default is eight for each core.
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}

/// Gives free pages back to the system.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes the allocator's locks, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}
