use serde_json::json;

use super::*;
use crate::config::NotificationEvent::{Deployed, Drifted, Held, RolledBack};

#[tokio::test]
async fn a_webhook_gets_signed_json() {
    let receiver = Receiver::start(&[]).await;
    let calls =
        receiver.deliver("type: webhook, url: URL, secret: KEY", [notice(RolledBack, "no \"disk\"")]).await;
    let [call] = &calls[..] else { panic!("{} calls", calls.len()) };
    assert_eq!(call.path, "POST /hook/s3cr3t");
    assert_eq!(call.headers["content-type"], "application/json");
    assert_eq!(call.headers["x-moorline-signature"], message::signature("s3cr3t", &call.body).unwrap());
    let expected = json!({
        "id": call.headers["x-moorline-delivery"].to_str().unwrap(), "time": "2026-01-09T10:00:00Z",
        "event": "rolledBack", "repository": "deploy", "release": "deploy/shop",
        "origin": "127.0.0.1/platform/deploy",
        "commit": COMMIT, "revision": 7, "message": "no \"disk\"",
    });
    assert_eq!(call.json(), expected);
}

#[test]
fn the_signature_matches_rfc_4231() {
    assert_eq!(
        message::signature("Jefe", "what do ya want for nothing?").unwrap(),
        "sha256=5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
    );
}

#[tokio::test]
async fn text_stays_text_in_slack() {
    let receiver = Receiver::start(&[]).await;
    let notices = [failed("```\n<!channel> & <https://example.com|*here*>\x1b"), failed(&"é".repeat(50_000))];
    let calls = receiver.deliver("type: slack, url: URL", notices).await;
    assert_eq!(
        calls[0].json()["text"],
        "Failed (revision 7): *deploy/shop* at `01234567`\n\
         ```\n'''\n&lt;!channel&gt; &amp; &lt;https://example.com|*here*&gt; \n```"
    );
    assert!(calls[1].json()["text"].as_str().unwrap().chars().count() < 3000);
}

#[tokio::test]
async fn each_forge_gets_its_own_route_header_and_states() {
    for (forge, route, (header, credential), name_field, failure, limit) in [
        ("github", "repos/platform/deploy", ("authorization", "Bearer s3cr3t"), "context", "failure", 140),
        ("gitlab", "projects/platform%2Fdeploy", ("private-token", "s3cr3t"), "name", "failed", 255),
        ("gitea", "repos/platform/deploy", ("authorization", "token s3cr3t"), "context", "failure", 255),
    ] {
        let receiver = Receiver::start(&[]).await;
        let notices = [
            notice(Held, "a\nb 🚀"),
            notice(Drifted, "says nothing about the commit"),
            Notice { commit: None, ..failed("has no commit") },
            Notice { origin: "elsewhere.example/platform/deploy".into(), ..failed("is another forge's") },
            notice(Deployed, ""),
            notice(RolledBack, &"é".repeat(300)),
        ];
        let target = format!("type: {forge}, token: KEY, api: 'http://ADDRESS/api/v9/', context: prod");
        let calls = receiver.deliver(&target, notices).await;
        let states: Vec<_> = calls.iter().map(|call| call.json()["state"].clone()).collect();
        assert_eq!(states, ["pending", "success", failure], "{forge}");
        assert_eq!(calls[0].path, format!("POST /api/v9/{route}/statuses/{COMMIT}"));
        assert_eq!(calls[0].headers[header], credential);
        assert!(calls[0].headers.contains_key("user-agent"));
        let description = "Held for approval (revision 7): a b";
        assert_eq!(
            calls[0].json(),
            json!({"state": "pending", name_field: "prod/deploy/shop", "description": description})
        );
        assert_eq!(calls[2].json()["description"].as_str().unwrap().chars().count(), limit);
    }
}

/// Only composes the requests: none is sent.
#[tokio::test]
async fn a_token_goes_only_to_a_server_that_the_config_chose() {
    let receiver = Receiver::start(&[]).await;
    let named = "repositories: [deploy]";
    for (fields, origin, expected) in [
        ("github".into(), "github.com/a/b", "https://api.github.com/repos/a/b"),
        ("github".into(), "gitlab.com/a/b", "nowhere"),
        ("github".into(), "/srv/git/a", "nowhere"),
        ("gitlab".into(), "gitlab.com/a/b/c.git", "https://gitlab.com/api/v4/projects/a%2Fb%2Fc"),
        ("gitlab".into(), "git.example/a/b", "nowhere"),
        (
            "gitea, api: 'https://git.example/git/api/v1'".into(),
            "git.example/git/a/b",
            "https://git.example/git/api/v1/repos/a/b",
        ),
        (
            "gitea, api: 'https://git.example/api/v1'".into(),
            "git.example:2222/a/b",
            "https://git.example/api/v1/repos/a/b",
        ),
        (format!("github, {named}"), "git.example/a/b", "https://git.example/api/v3/repos/a/b"),
        (format!("gitea, {named}"), "git.example/a/b?c", "https://git.example/api/v1/repos/a/b%3Fc"),
        (format!("gitea, {named}"), "git.example:2222/a/b", "refused"),
        (format!("github, {named}"), "/srv/git/a", "refused"),
        (
            format!("gitea, {named}, api: 'http://git.example/api/v1', project: c/d"),
            "/srv/a",
            "http://git.example/api/v1/repos/c/d",
        ),
    ] {
        let fields: String = fields;
        let notice = Notice { origin: origin.into(), ..failed("") };
        let queued_notice = QueuedNotice { notice, id: String::new(), queued: Instant::now() };
        let found = match message::compose(
            &receiver.target(&format!("token: KEY, type: {fields}")),
            &queued_notice,
        ) {
            Ok(Some(request)) => request.url.as_str().replace(&format!("/statuses/{COMMIT}"), ""),
            Ok(None) => "nowhere".into(),
            Err(_) => "refused".into(),
        };
        assert_eq!(found, expected, "{fields} for {origin}");
    }
}

#[test]
fn the_manual_s_examples_are_valid() {
    let examples: Vec<_> =
        include_str!("../../../../docs/notifications.md").split("```yaml").skip(1).collect();
    assert!(!examples.is_empty());
    for example in examples {
        let config: crate::config::Config =
            serde_yaml::from_str(example.split("```").next().unwrap()).unwrap();
        assert!(!config.notifications.is_empty());
    }
}
