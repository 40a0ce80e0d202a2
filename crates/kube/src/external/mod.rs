//! The calls to the tfleet server that reconcile each managed kind.

mod declared;
mod drift;
mod group;
mod outputs;
mod runner_key;
mod sources;
mod team;
mod template;
mod template_version;
mod token;
mod user;
mod variable_set;
mod workspace;
