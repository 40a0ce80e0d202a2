//! Helpers for code that calls other servers.

use std::error::Error;
use std::net::IpAddr;

/// Whether a URL's host is this machine, and so must not be reached through a proxy.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// The innermost cause of `error`. The outer errors say only that a request failed.
pub fn root_cause(mut error: &dyn Error) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machines_own_names_are_loopback() {
        assert_eq!(["localhost", "127.0.0.1", "127.8.0.1", "[::1]"].map(is_loopback), [true; 4]);
        let others = ["localhost.example", "127.0.0.1.example", "10.0.0.1", "[::2]", ""];
        assert_eq!(others.map(is_loopback), [false; 5]);
    }
}
