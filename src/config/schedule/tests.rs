use chrono::Timelike;
use fastrand::Rng;

use super::*;

/// The next firings after a time, all in UTC.
fn firings<const N: usize>(line: &str, zone: &str, after: &str) -> [String; N] {
    let schedule: Schedule = line.parse().unwrap();
    let mut time = format!("{after}:00Z").parse().unwrap();
    std::array::from_fn(|_| {
        time = schedule.next_after(time, zone.parse().unwrap()).unwrap();
        time.format("%a %m-%d %H:%M").to_string()
    })
}

#[test]
fn weekdays_count_from_sunday_as_0_or_7() {
    let after = "2026-01-08T12:00";
    assert_eq!(firings("0 9 * * 1-5", "UTC", after), ["Fri 01-09 09:00", "Mon 01-12 09:00"]);
    for sunday in ["0 0 * * 0", "0 0 * * 7", "0 0 ? * SUN", "@weekly", " 0\t0  * * sun\n"] {
        assert_eq!(firings(sunday, "UTC", after), ["Sun 01-11 00:00", "Sun 01-18 00:00"], "{sunday}");
    }
    for weekend in ["0 0 * * 6-7", "0 0 * * sat-sun", "0 0 * * 0,6"] {
        assert_eq!(firings(weekend, "UTC", after), ["Sat 01-10 00:00", "Sun 01-11 00:00", "Sat 01-17 00:00"]);
    }
}

#[test]
fn two_restricted_day_fields_mean_either() {
    let after = "2026-01-08T12:00";
    assert_eq!(firings("0 0 13 * fri", "UTC", after), ["Fri 01-09 00:00", "Tue 01-13 00:00"]);
    assert_eq!(firings("0 0 30 feb mon", "UTC", after), ["Mon 02-02 00:00"]);
    assert_eq!(firings("0 0 29 2 *", "UTC", after), ["Tue 02-29 00:00"]);
}

#[test]
fn a_skipped_time_fires_right_after_the_gap() {
    assert_eq!(
        firings("15,30 2 * * *", "Europe/Berlin", "2026-03-28T12:00"),
        ["Sun 03-29 01:00", "Mon 03-30 00:15"]
    );
}

#[test]
fn a_repeated_time_fires_once_but_an_hourly_line_keeps_its_pace() {
    assert_eq!(
        firings("30 2 * * *", "Europe/Berlin", "2026-10-24T12:00"),
        ["Sun 10-25 00:30", "Mon 10-26 01:30"]
    );
    assert_eq!(firings("30 2 * * *", "Europe/Berlin", "2026-10-25T01:10"), ["Mon 10-26 01:30"]);
    assert_eq!(
        firings("30 * * * *", "Europe/Berlin", "2026-10-25T00:00"),
        ["Sun 10-25 00:30", "Sun 10-25 01:30", "Sun 10-25 02:30"]
    );
}

#[test]
fn a_bad_line_is_refused_with_its_cause() {
    for (line, cause) in [
        ("", "five fields"),
        ("0 0 9 * * 1", "five fields"),
        ("@every 5m", "five fields"),
        ("CRON_TZ=UTC 0 9 * * *", "timeZone"),
        ("60 * * * *", "\"60\" is not a valid minute"),
        ("*/0 * * * *", "minute"),
        ("1,,2 * * * *", "minute"),
        ("0 22-2 * * *", "rising range"),
        ("0 0 L * *", "day of month"),
        ("0 0 * 0 *", "valid month"),
        ("0 0 * * 8", "day of week"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 31 apr,jun *", "never fires"),
        (&"1,".repeat(600), "at most"),
    ] {
        let error = line.parse::<Schedule>().unwrap_err().to_string();
        assert!(error.contains(cause), "{line}: {error}");
    }
}

#[test]
fn schedules_and_zones_are_stored_as_their_text() {
    let json = r#"["@daily","Europe/Berlin"]"#;
    let read: (Schedule, TimeZone) = serde_json::from_str(json).unwrap();
    assert_eq!(serde_json::to_string(&read).unwrap(), json);
    assert_eq!(TimeZone::default().to_string(), "UTC");
    assert!("Berlin".parse::<TimeZone>().unwrap_err().to_string().contains("IANA"));
}

/// A field's text, and the values that it stands for.
fn random_field(random: &mut Rng, first: u32, last: u32, wildcards_in_4: u8) -> (String, Vec<u32>) {
    if random.u8(0..4) < wildcards_in_4 {
        return ("*".into(), (first..=last).collect());
    }
    let (from, other, step) = (random.u32(first..=last), random.u32(first..=last), random.usize(2..6));
    let to = random.u32(from..=last);
    match random.u8(0..4) {
        0 => (format!("{from},{other}"), vec![from, other]),
        1 => (format!("{from}-{to}"), (from..=to).collect()),
        2 => (format!("{from}-{to}/{step}"), (from..=to).step_by(step).collect()),
        _ => (format!("*/{step}"), (first..=last).step_by(step).collect()),
    }
}

#[test]
fn random_lines_agree_with_watching_the_clock() {
    let mut random = Rng::with_seed(7);
    // Each start is shortly before the clocks change, or the year.
    let starts = [
        ("UTC", "2027-12-31T00:00:00Z"),
        ("Europe/Berlin", "2026-03-28T12:00:00Z"),
        ("Europe/Berlin", "2026-10-24T20:00:00Z"),
        ("America/Santiago", "2026-09-05T20:00:00Z"),
        ("Australia/Lord_Howe", "2026-04-04T10:00:00Z"),
    ];
    let mut compared = 0;
    for (zone, start) in starts.into_iter().cycle().take(200) {
        let fields = [(0, 59, 0), (0, 23, 1), (1, 31, 2), (1, 12, 3), (0, 7, 2)]
            .map(|(first, last, wildcards)| random_field(&mut random, first, last, wildcards));
        let line = fields.each_ref().map(|field| field.0.as_str()).join(" ");
        let [minutes, hours, days, months, weekdays] = &fields;
        let matches = |wall: NaiveDateTime| {
            let day = days.1.contains(&wall.day());
            let weekday = weekdays.1.iter().any(|day| day % 7 == wall.weekday().num_days_from_sunday());
            let date = if days.0 == "*" || weekdays.0 == "*" { day && weekday } else { day || weekday };
            date && months.1.contains(&wall.month())
                && hours.1.contains(&wall.hour())
                && minutes.1.contains(&wall.minute())
        };
        let schedule = match line.parse::<Schedule>() {
            Err(InvalidSchedule::Never(_)) => continue,
            parsed => parsed.unwrap(),
        };
        let zone: TimeZone = zone.parse().unwrap();
        let mut time: DateTime<Utc> = start.parse().unwrap();
        let mut reached = time.with_timezone(&zone.0).naive_local();
        let mut expected = schedule.next_after(time, zone).unwrap();
        for _ in 0..2000 {
            time += TimeDelta::minutes(1);
            let wall = time.with_timezone(&zone.0).naive_local();
            let mut fires = wall <= reached && (0..24).all(|hour| hours.1.contains(&hour)) && matches(wall);
            while reached < wall {
                reached += TimeDelta::minutes(1);
                fires |= matches(reached);
            }
            assert_eq!(fires, time == expected, "{line} in {zone} at {time}");
            let next = (fires || random.u8(..) < 8).then(|| {
                schedule.next_after(time + TimeDelta::milliseconds(random.i64(0..60_000)), zone).unwrap()
            });
            assert!(fires || next.is_none_or(|next| next == expected), "{line} in {zone} after {time}");
            expected = next.unwrap_or(expected);
            compared += usize::from(fires);
        }
    }
    assert!(compared > 10_000, "only {compared} firings");
}

#[test]
fn no_line_and_no_time_panics() {
    let mut random = Rng::with_seed(3);
    let pieces =
        ["*", "*", "?", "/", "-", ",", "0", "1", "7", "31", "255", "18446744073709551615", "sun", "é", "@"];
    let mut accepted = 0;
    for _ in 0..30_000 {
        let fields = [(); 5].map(|()| {
            let count = *random.choice(&[1, 1, 1, 3]).unwrap();
            (0..count).map(|_| *random.choice(&pieces).unwrap()).collect::<String>()
        });
        let Ok(schedule) = fields.join(" ").parse::<Schedule>() else { continue };
        accepted += 1;
        let any = DateTime::from_timestamp(random.i64(-4_000_000_000..5_000_000_000), 0).unwrap();
        for time in [DateTime::<Utc>::MIN_UTC, DateTime::<Utc>::MAX_UTC, any] {
            let zone = TimeZone(*random.choice(&chrono_tz::TZ_VARIANTS).unwrap());
            assert!(schedule.next_after(time, zone).is_none_or(|next| next > time));
        }
    }
    assert!(accepted > 50, "only {accepted} lines were valid");
}
