//! Schedules, written as cron patterns with a time zone.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::ZonedDateTime;
use jiff::tz::{TimeZone, TimeZoneDatabase};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Problem, Timestamp, limits, shorten};

const CRON_BYTES: usize = 200;

pub fn read_cron(text: &str) -> Result<Cron, Problem> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    let shown = shorten(text, CRON_BYTES);
    if text.len() > CRON_BYTES {
        return Err(Problem::invalid(format!("{shown:?} is over the limit of {CRON_BYTES} bytes")));
    }
    parser.parse(text).map_err(|error| {
        Problem::invalid(format!("{shown:?} is not a cron pattern of five fields: {error}"))
    })
}

/// Parses a cron pattern that describes a period by matching every minute of it.
pub fn parse_cron_period(text: &str) -> Result<Cron, Problem> {
    // `0 8 * * *` looks like "from 8:00 on", but would match only that one minute.
    let minutes = text.split_whitespace().next().unwrap_or_default();
    if minutes != "*" && !minutes.contains('-') {
        let text = shorten(text, CRON_BYTES);
        return Err(Problem::invalid(format!(
            "{text:?} must match each minute of the period, as `* 8-17 * * MON-FRI` does"
        )));
    }
    read_cron(text)
}

pub fn read_time_zone(name: &str) -> Result<TimeZone, Problem> {
    let unknown = |_| {
        Problem::invalid(format!(
            "{:?} is not a time zone such as Europe/Berlin",
            shorten(name, 100)
        ))
    };
    // Use the bundled time zone database, since a Lambda may have none.
    TimeZoneDatabase::bundled().get(name).map_err(unknown)
}

/// The minutes that a pattern matches in a time zone.
#[derive(Debug, Clone, PartialEq)]
pub struct Calendar {
    pub cron: Cron,
    pub zone: TimeZone,
}

impl Calendar {
    /// An empty `zone` is UTC.
    pub fn of_period(cron: &str, zone: &str) -> Result<Self, Problem> {
        Self::new(parse_cron_period(cron)?, zone)
    }

    fn new(cron: Cron, zone: &str) -> Result<Self, Problem> {
        let zone = if zone.is_empty() { TimeZone::UTC } else { read_time_zone(zone)? };
        Ok(Self { cron, zone })
    }

    fn minute_of(&self, time: Timestamp) -> ZonedDateTime {
        let minute = Timestamp::from_millis(time.as_millis() / 60_000 * 60_000);
        jiff::Timestamp::from(minute).to_zoned_datetime(self.zone.clone())
    }

    pub fn holds_at(&self, now: Timestamp) -> bool {
        self.cron.is_time_matching(&self.minute_of(now).datetime()) == Ok(true)
    }

    pub fn next_after(&self, now: Timestamp) -> Option<Timestamp> {
        let next = self.cron.find_next_occurrence(&self.minute_of(now), false).ok()?;
        // In the hour that repeats when clocks go back, the next match may already be in the past.
        let next = Timestamp::from(next.timestamp());
        if next > now { Some(next) } else { self.next_after(now + Duration::from_secs(3600)) }
    }

    /// The latest matching minute at or before `now`.
    pub fn last_by(&self, now: Timestamp) -> Option<Timestamp> {
        let last = self.cron.find_previous_occurrence(&self.minute_of(now), true).ok()?;
        Some(Timestamp::from(last.timestamp()).min(now))
    }
}

/// When a workspace is automatically started, stopped and deleted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Schedule {
    /// A cron pattern. `stop_at` is one too.
    pub start_at: Option<String>,
    pub stop_at: Option<String>,
    /// The time zone of both patterns; UTC when absent.
    pub time_zone: Option<String>,
    /// Stop the workspace this long after each start.
    pub stop_after_ms: Option<u64>,
    /// Delete the workspace this long after this value is set.
    pub delete_after_ms: Option<u64>,
}

impl Schedule {
    /// This schedule, with unset fields taken from `base`. An empty pattern or a zero disables a
    /// field.
    #[must_use]
    pub fn over(&self, base: &Self) -> Self {
        let text = |own: &Option<String>, base: &Option<String>| {
            own.clone().or_else(|| base.clone()).filter(|text| !text.is_empty())
        };
        let span = |own: Option<u64>, base| own.or(base).filter(|&millis| millis > 0);
        Self {
            start_at: text(&self.start_at, &base.start_at),
            stop_at: text(&self.stop_at, &base.stop_at),
            time_zone: text(&self.time_zone, &base.time_zone),
            stop_after_ms: span(self.stop_after_ms, base.stop_after_ms),
            delete_after_ms: span(self.delete_after_ms, base.delete_after_ms),
        }
    }

    fn calendar(&self, cron: &str) -> Result<Calendar, Problem> {
        Calendar::new(read_cron(cron)?, self.time_zone.as_deref().unwrap_or_default())
    }

    pub fn starts(&self) -> Option<Calendar> {
        self.calendar(self.start_at.as_ref()?).ok()
    }

    pub fn stops(&self) -> Option<Calendar> {
        self.calendar(self.stop_at.as_ref()?).ok()
    }

    pub fn check(&self) -> Result<(), Problem> {
        self.time_zone.as_deref().map(read_time_zone).transpose()?;
        for cron in self.start_at.iter().chain(&self.stop_at) {
            let calendar = self.calendar(cron)?;
            let is_one_minute =
                cron.split_whitespace().next().is_some_and(|it| it.parse::<u8>().is_ok());
            if !is_one_minute {
                let message = format!("{cron:?} must name one minute of the hour");
                return Err(
                    Problem::invalid(message).hint("`30 8 * * MON-FRI` is 8:30 on weekdays")
                );
            }
            if calendar.next_after(Timestamp::from_millis(0)).is_none() {
                return Err(Problem::invalid(format!("{cron:?} matches no date")));
            }
        }
        let longest = self.stop_after_ms.max(self.delete_after_ms).unwrap_or(0);
        if Duration::from_millis(longest) > limits::WORKSPACE_TIMER {
            let days = limits::WORKSPACE_TIMER.as_secs() / (24 * 3600);
            return Err(Problem::invalid(format!(
                "a workspace's timer can run for {days} days at most"
            )));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        time.parse::<jiff::Timestamp>().unwrap().into()
    }

    fn starting(cron: &str, zone: &str) -> Schedule {
        Schedule {
            start_at: Some(cron.into()),
            time_zone: Some(zone.into()),
            ..Schedule::default()
        }
    }

    #[test]
    fn times_follow_the_zones_clock_through_its_changes() {
        for (cron, now, next) in [
            ("0 8 * * MON-FRI", "2027-01-08T07:00:00Z", "2027-01-11T07:00:00Z"),
            ("0 8 * * MON-FRI", "2027-07-05T05:59:59Z", "2027-07-05T06:00:00Z"),
            // 2:30 is skipped in March, and occurs twice in October.
            ("30 2 * * *", "2027-03-27T12:00:00Z", "2027-03-28T01:00:00Z"),
            ("30 2 * * *", "2027-10-31T00:30:05Z", "2027-11-01T01:30:00Z"),
        ] {
            let calendar = starting(cron, "Europe/Berlin").starts().unwrap();
            assert_eq!(calendar.next_after(at(now)), Some(at(next)), "{cron} after {now}");
        }
        let calendar = starting("30 2 * * *", "Europe/Berlin").starts().unwrap();
        assert!(calendar.next_after(at("2027-10-31T01:10:00Z")) > Some(at("2027-10-31T01:10:00Z")));
    }

    #[test]
    fn each_mistake_is_named() {
        for (cron, zone, cause) in [
            ("8:00", "UTC", "five fields"),
            ("* 8 * * *", "UTC", "one minute"),
            ("0 8 30 2 *", "UTC", "no date"),
            ("0 8 * * *", "Berlin", "time zone"),
        ] {
            let message = starting(cron, zone).check().unwrap_err().message;
            assert!(message.contains(cause), "{message}");
        }
    }
}
