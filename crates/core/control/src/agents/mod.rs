//! The operations that runners call. Each is safe to repeat.

pub(crate) mod backend_states;
mod boot;
mod cache;
mod cloud_blocks;
mod credentials;
mod external;
mod leases;
mod remote_state;
