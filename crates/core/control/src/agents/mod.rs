//! What runners call. Each call may be repeated.

pub(crate) mod backend_states;
mod boot;
mod cache;
mod credentials;
mod external;
mod leases;
mod remote_state;
