//! Crontab lines, read as a Kubernetes CronJob reads them, and the time zones they run in.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use chrono::{DateTime, Datelike, LocalResult, NaiveDateTime, Offset, TimeDelta, TimeZone as _, Utc};
use chrono_tz::{GapInfo, Tz};
use cron::TimeUnitSpec;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_LENGTH: usize = 1024;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum InvalidSchedule {
    #[error("a crontab line may be at most {MAX_LENGTH} bytes long")]
    TooLong,
    #[error(
        "{0:?} is not a crontab line: write five fields (minute, hour, day of month, month, day of week), \
         or @hourly, @daily, @weekly, @monthly or @yearly"
    )]
    Shape(String),
    #[error("{0:?} names a time zone: set `timeZone` instead")]
    Zone(String),
    #[error(
        "{item:?} is not a valid {field} in a crontab line: use *, a value from {first} to {last}, \
         or a rising range, each with an optional /STEP"
    )]
    Field { item: String, field: &'static str, first: u8, last: u8 },
    #[error("{0:?} never fires: none of its months has such a day")]
    Never(String),
    #[error("{0:?} is not a time zone: use an IANA name such as Europe/Berlin or UTC")]
    UnknownZone(String),
}

/// A crontab line of five fields, or one of @hourly, @daily, @weekly, @monthly and @yearly.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Schedule {
    text: Arc<str>,
    /// The `cron` crate requires both day fields to match. A line where either may match becomes two schedules.
    alternatives: Arc<[cron::Schedule]>,
}

impl Schedule {
    /// The first firing later than `after`.
    ///
    /// A time that the clocks skip fires right after the gap, and one that they repeat fires once. A line
    /// that covers every hour also fires during the repeated hour, so that a window made of it has no gap.
    pub fn next_after(&self, after: DateTime<Utc>, TimeZone(zone): TimeZone) -> Option<DateTime<Utc>> {
        if !(1..=2100).contains(&after.year()) {
            return None;
        }
        let every_hour = self.alternatives.iter().all(|line| line.hours().is_all());
        // If the clocks are about to go back, wall times that have passed will come again.
        let offset =
            |at: DateTime<Utc>| zone.offset_from_utc_datetime(&at.naive_utc()).fix().local_minus_utc();
        let lowest = offset(after).min(offset(after + TimeDelta::hours(3)));
        let mut wall = after.naive_utc() + TimeDelta::seconds(lowest.into());
        let mut repeated = None;
        loop {
            wall = self.next_wall_time(wall)?;
            let (first, second) = match zone.from_local_datetime(&wall) {
                LocalResult::Single(only) => (only, None),
                LocalResult::Ambiguous(first, second) => (first, every_hour.then_some(second)),
                LocalResult::None => (GapInfo::new(&wall, &zone)?.end?, None),
            };
            if first > after {
                return Some(repeated.map_or(first, |repeated| first.min(repeated)).to_utc());
            }
            repeated = repeated.or(second.filter(|second| *second > after));
        }
    }

    fn next_wall_time(&self, after: NaiveDateTime) -> Option<NaiveDateTime> {
        let firings = self.alternatives.iter().filter_map(|line| line.after(&after.and_utc()).next());
        firings.min().map(|time| time.naive_utc())
    }
}

impl FromStr for Schedule {
    type Err = InvalidSchedule;

    fn from_str(text: &str) -> Result<Self, InvalidSchedule> {
        if text.len() > MAX_LENGTH {
            return Err(InvalidSchedule::TooLong);
        }
        let text = text.trim();
        let lowered = text.to_ascii_lowercase();
        if lowered.starts_with("tz=") || lowered.starts_with("cron_tz=") {
            return Err(InvalidSchedule::Zone(text.into()));
        }
        let line = match lowered.as_str() {
            "@hourly" => "0 * * * *",
            "@daily" | "@midnight" => "0 0 * * *",
            "@weekly" => "0 0 * * 0",
            "@monthly" => "0 0 1 * *",
            "@yearly" | "@annually" => "0 0 1 1 *",
            _ => text,
        };
        let shape = || InvalidSchedule::Shape(text.into());
        let fields: Vec<_> = line.split_whitespace().collect();
        let [minute, hour, day, month, weekday] = fields[..] else { return Err(shape()) };

        let time = format!("0 {} {}", MINUTE.translate(minute)?, HOUR.translate(hour)?);
        let (days, months, weekdays) =
            (DAY.translate(day)?, MONTH.translate(month)?, WEEKDAY.translate(weekday)?);
        let dates = if is_wildcard(day) || is_wildcard(weekday) {
            vec![format!("{days} {months} {weekdays}")]
        } else {
            vec![format!("{days} {months} *"), format!("* {months} {weekdays}")]
        };
        let parsed: Result<Vec<cron::Schedule>, _> =
            dates.iter().map(|date| format!("{time} {date}").parse()).collect();
        let mut alternatives = parsed.map_err(|_| shape())?;
        alternatives.retain(|line| line.after(&DateTime::UNIX_EPOCH).next().is_some());
        if alternatives.is_empty() {
            return Err(InvalidSchedule::Never(text.into()));
        }
        Ok(Self { text: text.into(), alternatives: alternatives.into() })
    }
}

/// As in a CronJob, `*/2` and `1-31` both count as restricting a day field, though `1-31` excludes no day.
fn is_wildcard(field: &str) -> bool {
    field.split(',').any(|item| matches!(item, "*" | "?" | "*/1" | "?/1"))
}

struct Field {
    name: &'static str,
    first: u8,
    last: u8,
    /// Names for the values, starting at `first`.
    names: &'static [&'static str],
}

const MINUTE: Field = Field { name: "minute", first: 0, last: 59, names: &[] };
const HOUR: Field = Field { name: "hour", first: 0, last: 23, names: &[] };
const DAY: Field = Field { name: "day of month", first: 1, last: 31, names: &[] };
const MONTH: Field = Field {
    name: "month",
    first: 1,
    last: 12,
    names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
};
const WEEKDAY: Field = Field {
    name: "day of week",
    first: 0,
    last: 7,
    names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"],
};

impl Field {
    fn is_weekday(&self) -> bool {
        self.name == WEEKDAY.name
    }

    /// The field as a plain list of numbers, with Sunday as 1 as the `cron` crate has it.
    fn translate(&self, text: &str) -> Result<String, InvalidSchedule> {
        let mut values = BTreeSet::new();
        for item in text.split(',') {
            let Self { name: field, first, last, .. } = *self;
            let expanded = self.expand(item).ok_or_else(|| InvalidSchedule::Field {
                item: item.into(),
                field,
                first,
                last,
            })?;
            values.extend(expanded.map(|value| if self.is_weekday() { value % 7 + 1 } else { value }));
        }
        Ok(values.iter().map(u8::to_string).collect::<Vec<_>>().join(","))
    }

    fn expand(&self, item: &str) -> Option<impl Iterator<Item = u8>> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse::<usize>().ok().filter(|step| *step > 0)?)),
            None => (item, None),
        };
        let open_end = if self.is_weekday() { 6 } else { self.last };
        let (from, to) = match range.split_once('-') {
            None if matches!(range, "*" | "?") => (self.first, open_end),
            None => self.value(range).map(|from| (from, step.map_or(from, |_| open_end.max(from))))?,
            Some((from, to)) => match (self.value(from)?, self.value(to)?) {
                (from @ 1.., 0) if self.is_weekday() => (from, 7),
                bounds => bounds,
            },
        };
        (from <= to).then(|| (from..=to).step_by(step.unwrap_or(1)))
    }

    fn value(&self, text: &str) -> Option<u8> {
        let named = (self.first..).zip(self.names).find(|(_, word)| word.eq_ignore_ascii_case(text));
        let value = named.map(|(value, _)| value).or_else(|| text.parse().ok())?;
        (self.first..=self.last).contains(&value).then_some(value)
    }
}

impl PartialEq for Schedule {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Schedule({:?})", self.text)
    }
}

written_as_string!(Schedule);

/// An IANA time zone; UTC by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct TimeZone(Tz);

impl FromStr for TimeZone {
    type Err = InvalidSchedule;
    fn from_str(text: &str) -> Result<Self, InvalidSchedule> {
        text.parse().map(Self).map_err(|_| InvalidSchedule::UnknownZone(text.into()))
    }
}

impl fmt::Display for TimeZone {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.0.name())
    }
}

written_as_string!(TimeZone);

#[cfg(test)]
mod tests;
