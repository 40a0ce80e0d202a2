//! Cookies, and the session in them.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use axum::response::AppendHeaders;
use cookie::{Cookie, SameSite};
use tfleet_control::{Control, SESSION_LIFE, Session};
use tfleet_types::{Secret, is_loopback};
use url::Url;

use crate::guard::header;
use crate::{HOME, session_path};

const SESSION: &str = "tfleet-session";
/// Identifies the browser's latest session, for the sign-in page. The value is not secret.
pub(crate) const LATEST: &str = "tfleet-latest-session";
/// Holds a single sign-on attempt that is in progress.
pub(crate) const ATTEMPT: &str = "tfleet-sign-in";

pub(crate) type SetCookies = AppendHeaders<Vec<(HeaderName, String)>>;

/// A request's cookies.
pub(crate) struct CookieJar {
    headers: HeaderMap,
    over_tls: bool,
}

impl CookieJar {
    pub(crate) fn of(control: &Control, headers: &HeaderMap) -> Self {
        let is_plain = control.public_url().is_some_and(|url| url.starts_with("http://"));
        Self {
            headers: headers.clone(),
            over_tls: !is_plain || header(headers, "x-forwarded-proto") == Some("https"),
        }
    }

    /// The `__Host-` prefix stops other hosts in the domain from setting the cookie.
    fn full_name(&self, name: &str) -> String {
        if self.over_tls { format!("__Host-{name}") } else { name.to_owned() }
    }

    fn find(&self, full_name: &str) -> Option<String> {
        let lines = self.headers.get_all(header::COOKIE).into_iter();
        let mut cookies = lines.flat_map(|line| {
            Cookie::split_parse(String::from_utf8_lossy(line.as_bytes())).flatten()
        });
        cookies.find(|cookie| cookie.name() == full_name).map(|cookie| cookie.value().to_owned())
    }

    fn line(&self, name: &str, value: &str, path: &str, life: Duration) -> (HeaderName, String) {
        let cookie = Cookie::build((name, value))
            .path(path)
            .http_only(true)
            .secure(self.over_tls)
            // With `Strict`, a link in a pull request would find its reader signed out.
            .same_site(SameSite::Lax)
            .max_age(life.try_into().unwrap_or_default());
        (header::SET_COOKIE, cookie.to_string())
    }

    pub(crate) fn get(&self, name: &str) -> Option<String> {
        self.find(&self.full_name(name))
    }

    pub(crate) fn set(&self, name: &str, value: &str, life: Duration) -> SetCookies {
        AppendHeaders(vec![self.line(&self.full_name(name), value, "/", life)])
    }

    pub(crate) fn clear(&self, name: &str) -> SetCookies {
        self.set(name, "", Duration::ZERO)
    }

    /// Whether a program on another port could get our cookies without a certificate for this host.
    /// On loopback, browsers send even `Secure` cookies to every port.
    fn reaches_other_ports(&self) -> bool {
        let by_host = || Some(format!("http://{}", header(&self.headers, "host")?));
        let origin = header(&self.headers, "origin").map(str::to_owned).or_else(by_host);
        let origin = origin.and_then(|origin| Url::parse(&origin).ok());
        !self.over_tls || origin.is_some_and(|it| it.host_str().is_some_and(is_loopback))
    }

    pub(crate) fn session(&self) -> Option<Secret> {
        match session_path::key(&self.headers) {
            Some(key) => Some((self.find(SESSION)? + key).into()),
            None => self.get(SESSION).filter(|_| self.over_tls).map(Secret::from),
        }
    }

    /// Returns a new session's cookies, and the path that replaces `/ui` for that session.
    pub(crate) fn start_session(&self, session: &Secret) -> (SetCookies, String) {
        let (mut cookies, home) = if self.reaches_other_ports() {
            let (cookie, home) = session_path::split(session);
            (AppendHeaders(vec![self.line(SESSION, cookie, &home, SESSION_LIFE)]), home)
        } else {
            (self.set(SESSION, session.expose(), SESSION_LIFE), HOME.to_owned())
        };
        cookies.0.extend(self.set(LATEST, Session::name_in(session), SESSION_LIFE).0);
        (cookies, home)
    }

    pub(crate) fn clear_session(&self) -> SetCookies {
        match session_path::key(&self.headers).map(session_path::home) {
            Some(home) => AppendHeaders(vec![self.line(SESSION, "", &home, Duration::ZERO)]),
            None => self.clear(SESSION),
        }
    }
}
