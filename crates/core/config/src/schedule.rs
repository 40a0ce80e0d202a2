//! Schedules for a pool's number of warm runners.

use croner::Cron;
use jiff::tz::TimeZone;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use tfleet_types::{Calendar, Timestamp, parse_cron_period, read_time_zone};

/// A pool's warm minimum during the minutes that `cron` matches.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WarmPeriod {
    #[serde(deserialize_with = "cron")]
    cron: Cron,
    #[serde(default = "utc", deserialize_with = "time_zone")]
    time_zone: TimeZone,
    pub warm: u32,
}

impl WarmPeriod {
    pub(crate) fn holds_at(&self, now: Timestamp) -> bool {
        Calendar { cron: self.cron.clone(), zone: self.time_zone.clone() }.holds_at(now)
    }
}

fn cron<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Cron, D::Error> {
    parse_cron_period(&String::deserialize(deserializer)?).map_err(Error::custom)
}

fn utc() -> TimeZone {
    TimeZone::UTC
}

fn time_zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TimeZone, D::Error> {
    read_time_zone(&String::deserialize(deserializer)?).map_err(Error::custom)
}

#[cfg(test)]
mod tests {
    use crate::Config;

    #[test]
    fn first_period_that_holds_gives_the_minimum_by_its_own_clock() {
        let config = "[[pools]]\nwarm = 1\nwarm_schedule = [
            { cron = '* 12 * * *', warm = 0 },
            { cron = '* 8-17 * * MON-FRI', time_zone = 'Europe/Berlin', warm = 3 },
        ]";
        let pool = Config::parse(config).unwrap().pools.remove(0);
        for (now, warm) in [
            ("2027-01-04T06:59:59Z", 1),
            ("2027-01-04T07:00:30Z", 3),
            ("2027-01-04T12:30:00Z", 0),
            ("2027-01-04T16:59:59Z", 3),
            ("2027-01-04T17:00:00Z", 1),
            // In summer, and on a Saturday.
            ("2027-07-05T06:00:00Z", 3),
            ("2027-07-10T09:00:00Z", 1),
        ] {
            assert_eq!(pool.warm_at(now.parse::<jiff::Timestamp>().unwrap().into()), warm, "{now}");
        }
    }

    #[test]
    fn period_that_cannot_be_meant_is_refused() {
        for (period, cause) in [
            ("cron = '0 8 * * *', warm = 1", "each minute of the period"),
            ("cron = '* 25 * * *', warm = 1", "five fields"),
            ("cron = '* * * * * *', warm = 1", "five fields"),
            ("cron = '* * * * *', warm = 1, time_zone = 'Berlin'", "not a time zone"),
            ("cron = '* * * * *', warm = 5", "more than `max`"),
        ] {
            let config = Config::parse(&format!("[[pools]]\nwarm_schedule = [{{ {period} }}]"));
            assert!(config.as_ref().unwrap_err().message.contains(cause), "{config:?}");
        }
    }
}
