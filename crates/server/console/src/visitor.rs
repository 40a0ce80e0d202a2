//! Extractors for the signed-in user and the form that they submitted.

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use serde::de::DeserializeOwned;
use tfleet_control::{Control, Error, Session};
use tfleet_types::{Digest, JobId, JobRef, Principal, Problem, ProblemCode, Role, Timestamp};

use crate::cookies::CookieJar;
use crate::failure::{Answer, Failure};
use crate::fields::Fields;
use crate::form::Submitted;
use crate::{HOME, widgets};

pub(crate) struct Visitor {
    pub(crate) control: Arc<Control>,
    pub(crate) session: Session,
    pub(crate) jar: CookieJar,
    pub(crate) query: Fields,
    pub(crate) submitted: Option<Arc<Submitted>>,
    /// The CSRF token. Knowing it takes the session's secret or one of the session's pages.
    form_key: String,
}

/// A submitted form whose CSRF token matches the session.
pub(crate) struct VerifiedForm(pub(crate) Visitor, pub(crate) Fields);

pub(crate) struct Path<T>(pub(crate) T);

impl Visitor {
    pub(crate) fn who(&self) -> &Principal {
        self.session.principal()
    }

    pub(crate) fn is(&self, role: Role) -> bool {
        self.who().role >= role
    }

    pub(crate) fn when(&self, at: Timestamp) -> Markup {
        widgets::time(at, self.control.now())
    }

    /// Proves that a link came from one of this session's forms, and gives no other right.
    pub(crate) fn link_key(&self) -> String {
        Digest::of(format!("links of {}", self.form_key)).to_string()
    }

    /// Links to those of `jobs` that have not expired.
    pub(crate) async fn job_links<'a>(
        &self,
        jobs: Vec<&'a JobId>,
    ) -> Result<impl Fn(&JobId) -> Markup + use<'a>, Failure> {
        let kept = async |id: &'a JobId| {
            let at = JobRef { team: self.who().team.clone(), id: id.clone() };
            self.control.db().job(&at).await.map(|job| job.map(|_| id))
        };
        let kept = futures_util::future::try_join_all(jobs.into_iter().map(kept)).await?;
        Ok(move |id: &JobId| match kept.contains(&Some(id)) {
            true => widgets::job_link(id),
            false => html! { span.id { (id) } " " span.quiet { "expired" } },
        })
    }

    /// Renders a form. Its hidden field `once` is an idempotency key, so a double click acts once.
    pub(crate) fn form(&self, action: &str, class: &str, inside: Markup) -> Markup {
        html! {
            form method="post" action=(action) class=(class) {
                input type="hidden" name="csrf" value=(self.form_key);
                input type="hidden" name="once" value=(self.control.nonce());
                (inside)
            }
        }
    }

    /// Runs `act` unless this form was already submitted. For actions that take no idempotency key.
    pub(crate) async fn once<T>(
        &self,
        form: &Fields,
        act: impl Future<Output = tfleet_control::Result<T>>,
    ) -> Result<(), Failure> {
        let (request, key) = (form.digest(), form.required::<String>("once")?);
        if !self.control.storage().is_repeat(self.who(), request.as_str(), &key).await? {
            act.await?;
            self.control.storage().remember_request(self.who(), request.as_str(), &key).await?;
        }
        Ok(())
    }
}

pub(crate) fn redirect_to(path: &str) -> Answer {
    Ok(Redirect::to(path).into_response())
}

impl FromRequestParts<Arc<Control>> for Visitor {
    type Rejection = Failure;

    async fn from_request_parts(
        parts: &mut Parts,
        control: &Arc<Control>,
    ) -> Result<Self, Failure> {
        let signed_out = || {
            let here = parts.uri.path_and_query().filter(|_| parts.method.is_safe());
            Failure::SignedOut { on_the_way_to: here.map_or(HOME, |here| here.as_str()).to_owned() }
        };
        let jar = CookieJar::of(control, &parts.headers);
        let secret = jar.session().ok_or_else(signed_out)?;
        let session = match control.identity().session(&secret).await {
            Err(Error::Refused(Problem { code: ProblemCode::Unauthenticated, .. })) => {
                return Err(signed_out());
            }
            session => session?,
        };
        Ok(Self {
            control: Arc::clone(control),
            session,
            jar,
            query: Fields::of(parts.uri.query().unwrap_or_default().as_bytes()),
            submitted: parts.extensions.get().cloned(),
            form_key: Digest::of(format!("forms of {}", secret.expose())).to_string(),
        })
    }
}

impl FromRequest<Arc<Control>> for VerifiedForm {
    type Rejection = Failure;

    async fn from_request(request: Request, control: &Arc<Control>) -> Result<Self, Failure> {
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, control).await?;
        let fields = Fields::read(body).await?;
        // Compare hashes, so that timing reveals nothing about the token.
        if fields.text("csrf").map(Digest::of) != Some(Digest::of(&visitor.form_key)) {
            let problem =
                Problem::new(ProblemCode::Forbidden, "that form is not from this session");
            return Err(Failure::Forged(problem.hint("load its page again")));
        }
        Ok(Self(visitor, fields))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        Ok(Self(tfleet_http::extract::Path::from_request_parts(parts, state).await?.0))
    }
}
