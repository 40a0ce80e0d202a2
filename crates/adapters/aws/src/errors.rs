//! Classifies AWS errors and formats them for people.

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use tfleet_ports::Unavailable;
use tfleet_types::{LaunchError, shorten};

/// Throttling is recognized by error code, because some services send it with status 400.
const THROTTLES: [&str; 6] = [
    "RequestLimitExceeded",
    "RequestThrottled",
    "Throttling",
    "ThrottlingException",
    "ThrottledException",
    "TooManyRequestsException",
];

/// The kind of a failed AWS call, which decides whether to retry it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// The call had no effect, and a retry would fail too.
    Refused,
    Throttled,
    /// The call may have taken effect.
    Unknown,
}

impl FailureKind {
    pub fn of<E: ProvideErrorMetadata>(error: &SdkError<E>) -> Self {
        match error.raw_response().map(|response| response.status().as_u16()) {
            _ if error.code().is_some_and(is_throttle) => Self::Throttled,
            Some(429) => Self::Throttled,
            Some(408 | 409) => Self::Unknown,
            Some(400..500) => Self::Refused,
            _ => Self::Unknown,
        }
    }

    pub fn into_launch_error(self, cause: String) -> LaunchError {
        match self {
            Self::Refused => LaunchError::Invalid(cause),
            Self::Throttled => LaunchError::Throttled(cause),
            Self::Unknown => LaunchError::Unconfirmed(cause),
        }
    }
}

pub fn is_throttle(code: &str) -> bool {
    THROTTLES.contains(&code)
}

/// AWS's error code and message, without the encoded blob that IAM appends to a denial.
pub fn format_error(code: &str, message: Option<&str>) -> String {
    let words = message.and_then(|text| text.split(" Encoded authorization failure").next());
    words.map_or_else(|| code.to_owned(), |words| format!("{code}: {}", shorten(words, 1000)))
}

/// AWS's own message, which names a missing permission or resource. Falls back to the HTTP status
/// or the root cause.
pub fn cause<E>(error: &SdkError<E>) -> String
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let status = error.raw_response().map(|response| response.status());
    match (error.code(), status.filter(|status| !status.is_success())) {
        (Some(code), _) => format_error(code, error.message()),
        (None, Some(status)) => format!("HTTP {status}"),
        (None, None) => tfleet_types::root_cause(error),
    }
}

pub fn unavailable<E>(doing: &str, error: &SdkError<E>) -> Unavailable
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    Unavailable::because(doing, cause(error))
}
