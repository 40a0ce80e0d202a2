//! The port that wakes background functions.

use async_trait::async_trait;

use crate::Unavailable;

/// Wakes a background function ahead of its timer. A wake-up carries no work, so losing, repeating
/// or merging wake-ups costs only time.
#[async_trait]
pub trait Queue: Send + Sync {
    async fn wake(&self, function: Function) -> Result<(), Unavailable>;
}

/// The control plane's background functions. The other two, `api` and `webhook`, serve requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Function {
    ScaleUp,
    ScaleDown,
    Pool,
    JobRetry,
    Reporter,
    Housekeeping,
}

impl Function {
    pub const ALL: [Self; 6] = [
        Self::ScaleUp,
        Self::ScaleDown,
        Self::Pool,
        Self::JobRetry,
        Self::Reporter,
        Self::Housekeeping,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ScaleUp => "scale-up",
            Self::ScaleDown => "scale-down",
            Self::Pool => "pool",
            Self::JobRetry => "job-retry",
            Self::Reporter => "reporter",
            Self::Housekeeping => "housekeeping",
        }
    }
}
