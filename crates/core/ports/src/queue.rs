use async_trait::async_trait;

use crate::Unavailable;

/// Wakes a function ahead of its timer. A wake-up carries no work, so losing, repeating or merging
/// them costs time alone.
#[async_trait]
pub trait Queue: Send + Sync {
    async fn wake(&self, function: Function) -> Result<(), Unavailable>;
}

/// The functions that run without a request; `api` and `webhook` are the other two.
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
