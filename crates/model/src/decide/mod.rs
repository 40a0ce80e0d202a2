//! Decisions: pure functions from a snapshot to what should change.

mod admission;
mod authority;
mod binding;
mod external;
mod fleet;
mod health;
mod lifecycle;
mod loss;
mod ownership;
mod push;

pub use admission::*;
pub use authority::*;
pub use binding::is_misplaced;
pub use external::*;
pub use fleet::*;
pub use health::*;
pub use lifecycle::*;
pub use loss::*;
pub use push::*;
