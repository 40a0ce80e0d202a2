//! The control plane's operations are grouped by area, as in `control.jobs().submit(job)`.
//!
//! An area is a view of the one [`Control`], and its methods are in the module of the same name.

use std::ops::Deref;

use ref_cast::RefCast;

use crate::Control;

macro_rules! areas {
    ($($(#[$doc:meta])* $accessor:ident: $area:ident,)*) => {$(
        $(#[$doc])*
        #[derive(RefCast)]
        #[repr(transparent)]
        pub struct $area(Control);

        impl Deref for $area {
            type Target = Control;

            fn deref(&self) -> &Control {
                &self.0
            }
        }

        impl Control {
            $(#[$doc])*
            pub fn $accessor(&self) -> &$area {
                $area::ref_cast(self)
            }
        }
    )*};
}

areas! {
    /// The operations that runners call.
    agents: Agents,
    /// Each team's log of who did what.
    audit_log: AuditLog,
    /// Pools, runners and the background functions.
    fleet: Fleet,
    /// Teams, members, tokens, sessions and runner keys.
    identity: Identity,
    /// Submitting, reading and canceling jobs; freezes.
    jobs: Jobs,
    /// State versions, outputs and recovery.
    states: States,
    /// Bundles, idempotency keys and the repair of a store.
    storage: Storage,
    /// Variable sets, webhook secrets and the keys of the server.
    vault: Vault,
    /// Finding, renaming, binding and deleting workspaces.
    workspaces: Workspaces,
}
