//! `tfleet migrate`.

mod hcp;
mod local;
