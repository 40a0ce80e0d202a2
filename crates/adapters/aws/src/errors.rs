//! What an error from AWS means, and how to tell it.

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use tfleet_ports::Unavailable;
use tfleet_types::{LaunchError, shorten};

/// Some services send these with status 400, so they are known by name.
const THROTTLES: [&str; 6] = [
    "RequestLimitExceeded",
    "RequestThrottled",
    "Throttling",
    "ThrottlingException",
    "ThrottledException",
    "TooManyRequestsException",
];

/// What a failed call says about trying it again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// Nothing was done, and the same call would fare no better.
    Refused,
    Throttled,
    /// It may have been carried out.
    Unknown,
}

impl Fault {
    pub fn of<E: ProvideErrorMetadata>(error: &SdkError<E>) -> Self {
        match error.raw_response().map(|response| response.status().as_u16()) {
            _ if error.code().is_some_and(is_throttle) => Self::Throttled,
            Some(429) => Self::Throttled,
            Some(408 | 409) => Self::Unknown,
            Some(400..500) => Self::Refused,
            _ => Self::Unknown,
        }
    }

    pub fn of_a_launch(self, cause: String) -> LaunchError {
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

/// AWS's code and words, less the encoded blob that follows a refusal by IAM.
pub fn in_words(code: &str, message: Option<&str>) -> String {
    let words = message.and_then(|text| text.split(" Encoded authorization failure").next());
    words.map_or_else(|| code.to_owned(), |words| format!("{code}: {}", shorten(words, 1000)))
}

/// AWS's own words, which name a missing permission or resource; else the root cause.
pub fn cause<E>(error: &SdkError<E>) -> String
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let status = error.raw_response().map(|response| response.status());
    match (error.code(), status.filter(|status| !status.is_success())) {
        (Some(code), _) => in_words(code, error.message()),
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
