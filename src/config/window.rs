//! Deploy windows: when a release may take a new revision.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Schedule, TimeZone};

const MINUTE: Duration = Duration::from_secs(60);
const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
/// Bounds the search for the next change. It is enough for two months of one-minute spans.
const MAX_LOOKUPS: usize = 100_000;

#[derive(Debug, thiserror::Error)]
pub enum InvalidWindow {
    #[error("a window needs exactly one of `allow` and `deny`, with a crontab line for when it starts")]
    Rule,
    #[error("a window's duration must be between 1m and 366d")]
    Duration,
}

/// A recurring span in which new revisions are allowed or denied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Written", into = "Written")]
pub struct Window {
    rule: Rule,
    starts: Schedule,
    duration: Duration,
    zone: Option<TimeZone>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Allow,
    Deny,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Written {
    /// When a span starts outside which new revisions wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    allow: Option<Schedule>,
    /// When a span starts in which new revisions wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    deny: Option<Schedule>,
    /// How long each span lasts, such as `62h`.
    #[serde(with = "humantime_serde")]
    #[schemars(with = "String")]
    duration: Duration,
    /// Default: the release's.
    #[serde(rename = "timeZone", skip_serializing_if = "Option::is_none")]
    zone: Option<TimeZone>,
}

/// New revisions must wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Closed {
    /// `None` if the search found no opening.
    pub opens: Option<DateTime<Utc>>,
}

impl Window {
    pub fn in_zone(
        allows: bool,
        starts: Schedule,
        duration: Duration,
        zone: TimeZone,
    ) -> Result<Self, InvalidWindow> {
        let (allow, deny) = if allows { (Some(starts), None) } else { (None, Some(starts)) };
        Written { allow, deny, duration, zone: Some(zone) }.try_into()
    }

    /// A deny window wins. If there are allow windows, one of them must be open.
    pub fn closed(windows: &[Window], zone: TimeZone, now: DateTime<Utc>) -> Option<Closed> {
        let open = Search { windows, zone, lookups: 0 }.state_at(now).open;
        (!open).then(|| Closed { opens: Self::next_change(windows, zone, now) })
    }

    /// When the result of `closed` next changes. `None` if the search found no change: it gives up some
    /// weeks into an unbroken run of spans, so the caller should ask again periodically.
    pub fn next_change(windows: &[Window], zone: TimeZone, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let mut search = Search { windows, zone, lookups: 0 };
        let State { open, mut until } = search.state_at(now);
        while search.lookups < MAX_LOOKUPS {
            let then = search.state_at(until?);
            if then.open != open {
                return until;
            }
            until = then.until;
        }
        None
    }
}

struct State {
    open: bool,
    /// Nothing changes before this time, or ever if there is none.
    until: Option<DateTime<Utc>>,
}

struct Search<'a> {
    windows: &'a [Window],
    zone: TimeZone,
    lookups: usize,
}

impl Search<'_> {
    fn state_at(&mut self, time: DateTime<Utc>) -> State {
        let (denied_until, next_denial) = self.spans(Rule::Deny, time);
        if denied_until.is_some() {
            return State { open: false, until: denied_until };
        }
        let (allowed_until, next_allowance) = self.spans(Rule::Allow, time);
        if allowed_until.is_none() && self.windows.iter().any(|window| window.rule == Rule::Allow) {
            return State { open: false, until: next_allowance };
        }
        State { open: true, until: allowed_until.into_iter().chain(next_denial).min() }
    }

    /// The last end of the spans under way at `time`, and the first start among the other windows.
    fn spans(&mut self, rule: Rule, time: DateTime<Utc>) -> (Option<DateTime<Utc>>, Option<DateTime<Utc>>) {
        let (mut ends, mut starts) = (Vec::new(), Vec::new());
        for window in self.windows.iter().filter(|window| window.rule == rule) {
            let since =
                TimeDelta::from_std(window.duration).ok().and_then(|span| time.checked_sub_signed(span));
            match since.and_then(|since| self.start_after(window, since)) {
                Some(start) if start <= time => {
                    ends.push(self.latest_start(window, start, time) + window.duration)
                }
                later => starts.extend(later),
            }
        }
        (ends.into_iter().max(), starts.into_iter().min())
    }

    /// Bisects towards the last start up to `time`, so that overlapping spans are crossed in one step.
    fn latest_start(
        &mut self,
        window: &Window,
        mut start: DateTime<Utc>,
        time: DateTime<Utc>,
    ) -> DateTime<Utc> {
        let mut limit = time;
        while limit - start >= TimeDelta::minutes(1) {
            let middle = start + (limit - start) / 2;
            match self.start_after(window, middle) {
                Some(later) if later <= time => start = later,
                _ => limit = middle,
            }
        }
        start
    }

    fn start_after(&mut self, window: &Window, time: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.lookups += 1;
        window.starts.next_after(time, window.zone.unwrap_or(self.zone))
    }
}

impl TryFrom<Written> for Window {
    type Error = InvalidWindow;

    fn try_from(Written { allow, deny, duration, zone }: Written) -> Result<Self, InvalidWindow> {
        let (rule, starts) = match (allow, deny) {
            (Some(starts), None) => (Rule::Allow, starts),
            (None, Some(starts)) => (Rule::Deny, starts),
            _ => return Err(InvalidWindow::Rule),
        };
        if !(MINUTE..=LONGEST).contains(&duration) {
            return Err(InvalidWindow::Duration);
        }
        Ok(Self { rule, starts, duration, zone })
    }
}

impl From<Window> for Written {
    fn from(Window { rule, starts, duration, zone }: Window) -> Self {
        match rule {
            Rule::Allow => Self { allow: Some(starts), deny: None, duration, zone },
            Rule::Deny => Self { allow: None, deny: Some(starts), duration, zone },
        }
    }
}

#[cfg(test)]
mod tests {
    use chrono::Timelike;

    use super::*;

    fn windows(yaml: &str) -> Vec<Window> {
        serde_yaml::from_str(yaml).unwrap()
    }

    fn at(time: &str) -> DateTime<Utc> {
        format!("{time}:00Z").parse().unwrap()
    }

    fn closed(yaml: &str, time: &str) -> Option<Closed> {
        Window::closed(&windows(yaml), "Europe/Berlin".parse().unwrap(), at(time))
    }

    fn until(time: &str) -> Option<Closed> {
        Some(Closed { opens: Some(at(time)) })
    }

    #[test]
    fn a_span_includes_its_start_and_not_its_end() {
        let weekend = "[{deny: '0 18 * * 5', duration: 62h}]";
        assert_eq!(closed(weekend, "2026-01-09T16:59"), None);
        assert_eq!(closed(weekend, "2026-01-09T17:00"), until("2026-01-12T07:00"));
        assert_eq!(closed(weekend, "2026-01-12T06:59"), until("2026-01-12T07:00"));
        assert_eq!(closed(weekend, "2026-01-12T07:00"), None);
    }

    #[test]
    fn deny_wins_over_allow() {
        let both = "[{allow: '0 9 * * 1-5', duration: 8h}, {deny: '0 12 * * 5', duration: 12h}]";
        assert_eq!(closed(both, "2026-01-09T10:00"), None);
        assert_eq!(closed(both, "2026-01-09T11:00"), until("2026-01-12T08:00"));
    }

    #[test]
    fn no_windows_means_always_open() {
        assert_eq!(closed("[]", "2026-01-09T10:00"), None);
        assert_eq!(Window::next_change(&[], TimeZone::default(), at("2026-01-09T10:00")), None);
    }

    #[test]
    fn a_freeze_made_of_minutes_has_no_hole_when_the_clocks_go_back() {
        let october = "[{deny: '* * * 10 *', duration: 1m}]";
        assert_eq!(closed(october, "2026-10-24T12:00"), until("2026-10-31T23:00"));
    }

    #[test]
    fn windows_that_never_open_say_so() {
        assert_eq!(
            closed("[{deny: '* * * * *', duration: 1h}]", "2026-01-09T10:00"),
            Some(Closed { opens: None })
        );
    }

    #[test]
    fn a_window_is_checked_when_read_and_survives_storage() {
        for (yaml, cause) in [
            ("{duration: 1h}", "exactly one"),
            ("{allow: '@daily', deny: '@daily', duration: 1h}", "exactly one"),
            ("{deny: '@daily'}", "duration"),
            ("{deny: '@daily', duration: 0s}", "between"),
            ("{deny: '@daily', duration: 9999years}", "between"),
            ("{deny: '@daily', duration: 1h, zone: UTC}", "unknown field"),
        ] {
            let error = serde_yaml::from_str::<Window>(yaml).unwrap_err().to_string();
            assert!(error.contains(cause), "{yaml}: {error}");
        }
        let written = windows("[{allow: '@daily', duration: 90m}, {deny: '0 18 * * 5', duration: 62h}]");
        assert_eq!(windows(&serde_json::to_string(&written).unwrap()), written);
    }

    #[test]
    fn random_windows_agree_with_counting_minutes() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..150 {
            let rules: Vec<_> = (0..random.usize(1..4))
                .map(|_| (random.bool(), random.u32(0..60), random.u32(1..9), random.i64(1..300)))
                .collect();
            let written = rules.iter().map(|(allow, minute, every, minutes)| {
                let rule = if *allow { "allow" } else { "deny" };
                format!("- {{{rule}: '{minute} */{every} * * *', duration: {minutes}m}}\n")
            });
            let windows = windows(&written.collect::<String>());
            let is_open = |time: DateTime<Utc>| {
                let under_way = |wanted: bool| {
                    rules.iter().filter(|rule| rule.0 == wanted).any(|&(_, minute, every, minutes)| {
                        let mut starts = (0..minutes).map(|ago| time - TimeDelta::minutes(ago));
                        starts.any(|start| start.minute() == minute && start.hour().is_multiple_of(every))
                    })
                };
                !under_way(false) && (under_way(true) || rules.iter().all(|rule| !rule.0))
            };
            let now = at("2026-01-09T00:00") + TimeDelta::minutes(random.i64(0..1440));
            let open = Search { windows: &windows, zone: TimeZone::default(), lookups: 0 }.state_at(now).open;
            assert_eq!(open, is_open(now), "{windows:?} at {now}");
            let mut soon = (1..300).map(|ahead| now + TimeDelta::minutes(ahead));
            if let Some(change) = soon.find(|time| is_open(*time) != open) {
                let found = Window::next_change(&windows, TimeZone::default(), now + TimeDelta::seconds(20));
                assert_eq!(found, Some(change), "{windows:?} at {now}");
            }
        }
    }
}
