//! The CLI configuration that lets `terraform` and `tofu` on this machine reach the server.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use tempfile::NamedTempFile;
use tfleet_files::Context;
use tfleet_types::{OWN_HOST, Problem, Secret, cli_config_for, host_of};

/// Both engines read every `.tfrc` file in this directory, in the order of their names. So this one
/// outranks `credentials.tfrc.json`, whose token for a replaced host can stay for the way back.
pub(crate) fn path() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".terraform.d/tfleet.tfrc"))
}

/// The hosts to send to the server at `url`, of those that it answers for.
pub(crate) fn hosts(url: &str, mut served: Vec<String>) -> Vec<String> {
    let own = host_of(url);
    let is_loopback =
        |host: &str| tfleet_types::is_loopback(host.rsplit_once(':').map_or(host, |it| it.0));
    // The server's loopback address means another machine here.
    served.retain(|host| {
        host != OWN_HOST && *host != own && (is_loopback(&own) || !is_loopback(host))
    });
    served.insert(0, own);
    served
}

/// Only the file's owner can read it, since it holds the token.
pub(crate) fn write(hosts: &[String], url: &str, token: &Secret) -> Result<PathBuf, Problem> {
    let path = path().ok_or_else(|| Problem::failed("there is no home directory"))?;
    let dir = path.parent().unwrap_or(&path);
    let blocks: String =
        hosts.iter().map(|host| cli_config_for(host, url, token.expose())).collect();
    let write = || {
        fs::create_dir_all(dir)?;
        let mut file = NamedTempFile::new_in(dir)?;
        write!(file, "# Written by `tfleet login`, and removed by `tfleet logout`.\n\n{blocks}")?;
        std::io::Result::Ok(file.persist(&path)?)
    };
    write().doing("write", &path)?;
    Ok(path)
}

pub(crate) fn remove() -> Result<(), Problem> {
    path().map_or(Ok(()), |path| tfleet_files::remove_tree(&path))
}
