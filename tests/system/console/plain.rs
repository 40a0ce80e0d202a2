//! A plain HTTP client for the console, which can send requests that a browser would not.

use std::collections::BTreeMap;

use reqwest::header::{COOKIE, HeaderMap, LOCATION, SET_COOKIE};
use reqwest::{Method, Url};

use crate::support::*;

pub(crate) struct Plain {
    http: reqwest::Client,
    base: Url,
    pub(crate) cookies: BTreeMap<String, String>,
    /// The path prefix of the session's pages. Tests write `/ui` for it, in paths and in redirects.
    pub(crate) home: String,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    headers: HeaderMap,
    pub(crate) body: String,
}

pub(crate) struct Form {
    action: String,
    fields: Vec<String>,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn is(self, status: u16, part: &str) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        assert_has(if status == 303 { self.header("location") } else { &self.body }, part);
        self
    }

    /// The form that has this button, with the fields that pressing the button submits.
    #[track_caller]
    pub(crate) fn form(&self, button: &str) -> Form {
        let end = format!(">{button}</button>");
        assert_has(&self.body, &end);
        let form = self.body.split(&end).next().unwrap().rsplit("<form").next().unwrap();
        let attribute = |tag: &str, name: &str| {
            Some(tag.split_once(&format!(" {name}=\""))?.1.split('"').next()?.to_owned())
        };
        let hidden = form.split('<').filter(|tag| tag.contains(r#"type="hidden""#));
        let fields = hidden.chain(form.rsplit('<').next()).filter_map(|tag| {
            Some(format!("{}={}", attribute(tag, "name")?, attribute(tag, "value")?))
        });
        Form { action: attribute(form, "action").unwrap(), fields: fields.collect() }
    }

    #[track_caller]
    pub(crate) fn after(&self, marker: &str) -> &str {
        assert_has(&self.body, marker);
        self.body.split_once(marker).unwrap().1.split(['"', '<']).next().unwrap()
    }
}

impl Plain {
    pub(crate) fn new(server: &Server) -> Self {
        Self::at(&server.url)
    }

    pub(crate) fn at(url: &str) -> Self {
        let http =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let (http, base) = (http.build().unwrap(), url.parse().unwrap());
        Self { http, base, cookies: BTreeMap::new(), home: "/ui".into() }
    }

    pub(crate) fn signed_in(server: &Server, token: &str) -> Self {
        let mut visitor = Self::new(server);
        visitor.send(Method::POST, "/ui/sign-in", &format!("token={token}"), &[]).is(303, "/ui");
        visitor
    }

    pub(crate) fn send(
        &mut self,
        method: Method,
        path: &str,
        body: &str,
        headers: &[(&str, &str)],
    ) -> Reply {
        let cookies: Vec<_> =
            self.cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let path = path.strip_prefix("/ui").map_or(path.into(), |page| self.home.clone() + page);
        let request = self
            .http
            .request(method, self.base.join(&path).unwrap())
            .header(COOKIE, cookies.join("; "));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let response = block_on(request.body(body.to_owned()).send()).unwrap();
        for line in response.headers().get_all(SET_COOKIE) {
            let (name, value) =
                line.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.cookies.insert(name.into(), value.into());
        }
        let (status, mut headers) = (response.status().as_u16(), response.headers().clone());
        let location = headers.get(LOCATION).map_or("", |it| it.to_str().unwrap()).to_owned();
        if let Some(rest) = location.strip_prefix("/ui/s/") {
            self.home = format!("/ui/s/{}", rest.split('/').next().unwrap());
            headers.insert(LOCATION, location.replace(&self.home, "/ui").parse().unwrap());
        }
        Reply { status, headers, body: block_on(response.text()).unwrap() }
    }

    pub(crate) fn get(&mut self, path: &str) -> Reply {
        self.send(Method::GET, path, "", &[])
    }

    pub(crate) fn form_key(&mut self) -> String {
        self.get("/ui/account").after(r#"name="csrf" value=""#).to_owned()
    }

    /// Submits a form from a fetched page, with `typed` filled in.
    pub(crate) fn submit(&mut self, form: &Form, typed: &str) -> Reply {
        let url = self.base.join(&form.action).unwrap();
        let body = format!("{}&{typed}", form.fields.join("&"));
        self.send(Method::POST, url.as_str(), &body, &[("sec-fetch-site", "same-origin")])
    }

    /// Posts `fields` with the CSRF token, as the console's own forms do.
    pub(crate) fn post(&mut self, path: &str, fields: &str) -> Reply {
        let body = format!("csrf={}&{fields}", self.form_key());
        self.send(Method::POST, path, &body, &[("sec-fetch-site", "same-origin")])
    }
}
