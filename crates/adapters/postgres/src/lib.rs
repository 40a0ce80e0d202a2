//! Records, secrets and wake-ups in PostgreSQL, which several servers can share.

mod connections;
mod peers;
mod secrets;
mod store;

pub use connections::Database;
pub use peers::SharedQueue;
pub use secrets::SealedSecrets;
pub use store::PostgresStore;
