use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tfleet_model::{LaunchError, Timestamp};
use tfleet_ports::Clock;

/// A launch that would wait longer is left to a later pass, within the function's timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Spaces launches out, since a burst of them would spend the whole account's allowance.
pub struct Pace {
    interval: Duration,
    burst: u32,
    clock: Arc<dyn Clock>,
    /// When the launches so far will have been paid for.
    booked_until: Mutex<Timestamp>,
}

impl Pace {
    /// Lets `burst` launches go at once, and then one each `interval`.
    pub fn new(interval: Duration, burst: u32, clock: Arc<dyn Clock>) -> Self {
        Self { interval, burst, clock, booked_until: Mutex::new(Timestamp::from_millis(0)) }
    }

    pub async fn take_turn(&self) -> Result<(), LaunchError> {
        let busy = || LaunchError::Throttled("many runners are being launched".into());
        self.clock.sleep(self.book().ok_or_else(busy)?).await;
        Ok(())
    }

    fn book(&self) -> Option<Duration> {
        let (now, mut booked_until) = (self.clock.now(), self.booked_until.lock());
        let until = now.max(*booked_until) + self.interval;
        let wait = until.since(now).saturating_sub(self.interval * self.burst);
        (wait <= LONGEST_WAIT).then(|| {
            *booked_until = until;
            wait
        })
    }
}

#[cfg(test)]
mod tests {
    use tfleet_ports::memory::ManualClock;

    use super::*;

    #[test]
    fn burst_goes_at_once_the_rest_in_turn_and_a_long_wait_is_refused() {
        let clock = Arc::new(ManualClock::default());
        let pace = Pace::new(Duration::from_secs(5), 2, clock.clone());
        let waits = |count| (0..count).map(|_| Some(pace.book()?.as_secs())).collect::<Vec<_>>();
        assert_eq!(waits(6), [Some(0), Some(0), Some(5), Some(10), None, None]);
        clock.advance(Duration::from_secs(60));
        assert_eq!(waits(3), [Some(0), Some(0), Some(5)]);
    }
}
