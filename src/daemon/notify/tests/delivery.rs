use std::io::{Read, Seek};

use super::{Answer::*, *};

const WEBHOOK: &str = "type: webhook, url: URL";

#[tokio::test]
async fn only_the_chosen_events_and_repositories_are_sent() {
    let receiver = Receiver::start(&[]).await;
    let other = Notice { repository: "other".parse().unwrap(), ..failed("other") };
    let notices = [notice(NotificationEvent::Deployed, "fine"), other, failed("wanted")];
    receiver.deliver(&format!("{WEBHOOK}, events: [failed, held], repositories: [deploy]"), notices).await;
    assert_eq!(receiver.messages(), ["wanted"]);
}

#[tokio::test]
async fn transient_failures_are_retried_in_order_under_one_id() {
    let receiver = Receiver::start(&[Status(503), Header(429, "retry-after", "1")]).await;
    let calls = receiver.deliver(WEBHOOK, [failed("first"), failed("second")]).await;
    assert_eq!(receiver.messages(), ["first", "first", "first", "second"]);
    assert!(calls[2].at - calls[1].at >= Duration::from_secs(1));
    assert_eq!(calls[0].body, calls[2].body);
    assert_ne!(calls[2].json()["id"], calls[3].json()["id"]);
}

#[tokio::test]
async fn refusals_are_not_retried_and_redirects_not_followed() {
    let receiver = Receiver::start(&[Status(404), Status(403), Header(307, "location", "/elsewhere")]).await;
    let calls = receiver.deliver(WEBHOOK, ["a", "b", "c", "d"].map(failed)).await;
    assert_eq!(receiver.messages(), ["a", "b", "c", "d"]);
    assert!(calls.iter().all(|call| call.path == "POST /hook/s3cr3t"));
}

#[tokio::test]
async fn a_forge_s_own_ways_to_say_later_are_understood() {
    for (forge, later) in [("github", Header(403, "retry-after", "0")), ("gitlab", Status(409))] {
        let receiver = Receiver::start(&[later]).await;
        let target = format!("type: {forge}, token: KEY, api: 'http://ADDRESS'");
        assert_eq!(receiver.deliver(&target, [failed("")]).await.len(), 2, "{forge}");
    }
    let now = "2026-01-09T10:00:00Z".parse().unwrap();
    let wait = |headers: &[(&str, &str)]| {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        crate::source::retry_after(&headers.collect(), now).map(|wait| wait.as_secs())
    };
    assert_eq!(wait(&[("retry-after", "Fri, 09 Jan 2026 10:00:30 GMT")]), Some(30));
    assert_eq!(wait(&[("retry-after", "soon")]), None);
    assert_eq!(wait(&[("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1767952860")]), Some(60));
    assert_eq!(wait(&[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1767952860")]), None);
}

#[tokio::test]
async fn a_secondary_rate_limit_that_names_no_time_is_waited_out_ever_longer() {
    let limited = r#"{"message":"You have exceeded a secondary rate limit."}"#;
    let no_rights = r#"{"message":"Resource not accessible by personal access token"}"#;
    let receiver = Receiver::start(&[Body(403, limited), Status(429), Body(403, no_rights)]).await;
    let calls = receiver.deliver("type: github, token: KEY, api: 'http://ADDRESS'", [failed("")]).await;
    assert_eq!(calls.len(), 3);
    assert!(calls[1].at - calls[0].at >= QUICK.rate_limit_wait);
    assert!(calls[2].at - calls[1].at >= 2 * QUICK.rate_limit_wait);
}

#[tokio::test]
async fn a_call_that_hangs_is_ended_and_tried_again() {
    let receiver = Receiver::start(&[Never]).await;
    let timing = Timing { call: Duration::from_millis(500), ..QUICK };
    let notifier = Notifier::with_timing(vec![receiver.target(WEBHOOK)], timing);
    notifier.send(failed("late"));
    notifier.flush(PATIENCE).await;
    assert!(receiver.calls().len() >= 2);
}

#[tokio::test]
async fn a_notice_past_its_time_gets_one_attempt() {
    let receiver = Receiver::start(&[Status(500); 9]).await;
    let notifier =
        Notifier::with_timing(vec![receiver.target(WEBHOOK)], Timing { retry_for: Duration::ZERO, ..QUICK });
    ["a", "b"].map(failed).into_iter().for_each(|notice| notifier.send(notice));
    notifier.flush(PATIENCE).await;
    assert_eq!(receiver.messages(), ["a", "b"]);
}

#[tokio::test]
async fn a_stuck_target_delays_no_other_and_keeps_only_the_newest() {
    let (stuck, well) = (Receiver::start(&[Never]).await, Receiver::start(&[]).await);
    let notifier =
        Notifier::start(vec![stuck.target(WEBHOOK), well.target(&format!("{WEBHOOK}, events: [held]"))]);
    notifier.send(failed("hangs"));
    stuck.has_been_called().await;
    (0..2 * QUEUE_LENGTH).for_each(|_| notifier.send(failed("filler")));
    notifier.send(notice(NotificationEvent::Held, "newest"));
    well.has_been_called().await;
    notifier.flush(Duration::from_millis(10)).await;

    let queue = notifier.targets.lock()[0].queue.clone();
    assert_eq!(queue.borrow().waiting.len(), QUEUE_LENGTH);
    assert_eq!(queue.borrow().waiting.back().unwrap().notice.message, "newest");
}

#[tokio::test]
async fn a_new_config_keeps_the_queues_of_unchanged_targets() {
    let (kept, removed, added) =
        (Receiver::start(&[]).await, Receiver::start(&[]).await, Receiver::start(&[]).await);
    let notifier = Notifier::start(vec![removed.target(WEBHOOK), kept.target(WEBHOOK)]);
    // On this one thread, nothing is delivered before the next await.
    notifier.send(failed("before"));
    notifier.reconfigure(vec![kept.target(WEBHOOK), added.target(WEBHOOK)]);
    notifier.send(failed("after"));
    notifier.flush(PATIENCE).await;
    assert_eq!(kept.messages(), ["before", "after"]);
    assert_eq!(added.messages(), ["after"]);
    assert!(removed.calls().is_empty());
}

#[tokio::test]
async fn logs_say_why_without_urls_or_tokens() {
    let mut file = tempfile::tempfile().unwrap();
    let subscriber = || tracing_subscriber::fmt().with_writer(Arc::new(file.try_clone().unwrap())).finish();
    // While there is only one subscriber, tracing lets another thread's lack of one switch a log line off.
    let _second = tracing::Dispatch::new(subscriber());
    let _guard = tracing::subscriber::set_default(subscriber());

    let repeat = r#"{"message":"Cannot transition status via :enqueue from :pending"}"#;
    let receiver = Receiver::start(&[Body(401, "bad token s3cr3t"), Body(400, repeat)]).await;
    receiver.deliver("type: gitlab, token: KEY, api: 'http://ADDRESS'", [failed(""), failed("")]).await;
    receiver.deliver("type: slack, url: KEY", [failed("")]).await;
    // The receiver speaks no TLS.
    std::fs::write(receiver.secrets.path().join("url"), format!("https://{}/s3cr3t", receiver.address))
        .unwrap();
    let notifier =
        Notifier::with_timing(vec![receiver.target(WEBHOOK)], Timing { retry_for: Duration::ZERO, ..QUICK });
    notifier.send(failed(""));
    notifier.flush(PATIENCE).await;

    let mut log = String::new();
    file.rewind().and_then(|()| file.read_to_string(&mut log)).unwrap();
    for cause in ["401 Unauthorized", "does not hold an http(s) URL", "no answer"] {
        assert!(log.contains(cause), "{log}");
    }
    for unwritten in ["s3cr3t", "127.0.0.1", "400 Bad Request"] {
        assert!(!log.contains(unwritten), "{log}");
    }
}
