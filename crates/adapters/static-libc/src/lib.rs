//! A static glibc still loads the name-service modules that `/etc/nsswitch.conf` lists. They were
//! built for the machine's glibc and not for ours, so a DNS lookup could crash the program.

/// Restricts name lookups to the modules that are built into glibc since 2.34. It does nothing in a
/// dynamically linked program. Call it first in `main`.
pub fn use_own_name_services() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if cfg!(target_feature = "crt-static") {
        use std::ffi::{c_char, c_int};

        // Declared in <nss.h>.
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
        }
        for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
            // SAFETY: both are static strings that end in NUL, which glibc only reads.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}
