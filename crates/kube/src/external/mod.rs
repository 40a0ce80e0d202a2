//! The calls to the tfleet server that reconcile each managed kind.

mod declared;
mod drift;
mod outputs;
mod sources;
mod team;
mod template;
mod token;
mod workspace;
