//! Decisions: pure functions from a snapshot to what should change.

mod admission;
mod binding;
mod fleet;
mod health;
mod lifecycle;
mod loss;
mod push;
mod routing;

pub use admission::*;
pub use binding::is_misplaced;
pub use fleet::*;
pub use health::*;
pub use lifecycle::*;
pub use loss::*;
pub use push::*;
pub use routing::*;
