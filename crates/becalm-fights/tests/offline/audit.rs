use becalm_fights::{AuditLog, Report};
use serde_json::{Value, json};

fn event(second: u32, verb: &str, code: u16, target: Value) -> Value {
    json!({"stage": "ResponseComplete", "verb": verb, "user": {"username": "shop"}, "userAgent": "shop/1 (linux)",
        "objectRef": target, "responseStatus": {"code": code, "message": "hunter2 is wrong"},
        "stageTimestamp": format!("2026-01-01T00:{:02}:{:02}.000001Z", second / 60, second % 60)})
}

fn named(resource: &str, name: &str) -> Value {
    json!({"resource": resource, "namespace": "shop", "name": name})
}

fn lines(count: u32, next: impl Fn(u32) -> Value) -> String {
    (0..count).map(|n| format!("{}\n", next(n))).collect()
}

fn read(text: &str) -> Report {
    let mut log = AuditLog::new();
    log.read(text.as_bytes()).unwrap();
    log.report()
}

fn headlines(text: &str) -> Vec<String> {
    read(text).fights().iter().map(ToString::to_string).collect()
}

#[test]
fn a_storm_over_many_objects_is_one_line_and_a_secrets_refusal_is_not_quoted() {
    let refused =
        |resource| lines(40, |n| event(n, "create", 422, named(resource, &n.to_string())));
    let line = "*  60/min  40 refusals (shop with shop/1): create gets 422";
    assert_eq!(headlines(&refused("secrets")), [format!("secrets {line}")]);
    assert_eq!(headlines(&refused("pods")), [format!("pods {line}: hunter2 is wrong")]);
    let of_one = lines(40, |n| event(n, "get", 403, named("pods", "a")));
    assert_eq!(read(&of_one).fights().iter().map(|it| it.name()).collect::<Vec<_>>(), ["a"]);
}

#[test]
fn ordinary_requests_are_not_reported() {
    let lease = json!({"resource": "leases", "apiGroup": "coordination.k8s.io", "name": "a"});
    let token = json!({"resource": "serviceaccounts", "subresource": "token", "name": "a"});
    let map = named("configmaps", "a");
    let none = json!({});
    for (verb, code, target, extra) in [
        ("update", 200, &lease, &none),
        ("update", 409, &lease, &none),
        ("create", 201, &token, &none),
        ("create", 201, &json!({"resource": "tokenreviews"}), &none),
        ("get", 404, &map, &none),
        ("get", 200, &map, &none),
        ("patch", 200, &map, &json!({"requestURI": "/a?dryRun=All"})),
        ("patch", 200, &map, &json!({"stage": "RequestReceived"})),
        ("patch", 200, &map, &json!({"user": {"username": "system:node:a"}})),
        ("patch", 404, &map, &json!({"user": {"username": "system:node:a"}})),
        ("update", 409, &map, &json!({"userAgent": "kube-controller-manager/v1.34.3"})),
    ] {
        let text = lines(50, |n| {
            let mut event = event(n, verb, code, target.clone());
            event.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
            event
        });
        assert_eq!(headlines(&text), [""; 0], "{verb} {target} {extra}");
    }
    assert_eq!(headlines(&lines(50, |n| event(n, "patch", 200, map.clone()))).len(), 1);
    assert!(headlines(&lines(50, |n| event(n * 61, "update", 409, map.clone()))).is_empty());
}

#[test]
fn a_log_as_users_save_it_gives_the_same_and_broken_lines_are_counted() {
    let clean = lines(10, |n| event(n, "update", 409, named("pods", "a")));
    assert_eq!(headlines(&clean), ["pods shop/a  60/min  10 conflicts (shop with shop/1)"]);
    let saved = format!("\u{feff}{}", clean.trim_end().replace('\n', " \r\n\r\n"));
    assert_eq!((headlines(&saved), read(&saved).warnings()), (headlines(&clean), &[][..]));

    let broken = format!("{{\"cut\n[]\n{{}}\n{}\n{clean}{}", "x".repeat(9 << 20), &clean[..50]);
    assert_eq!(headlines(&broken), headlines(&clean));
    assert_eq!(read(&broken).warnings(), ["skipped 5 lines that are no audit events"]);
}

#[test]
fn a_status_that_follows_its_spec_is_no_loop_however_often_it_is_written() {
    let status =
        json!({"resource": "widgets", "subresource": "status", "namespace": "shop", "name": "a"});
    let log = |writes_between_edits: u32| {
        lines(300, |n| match n % writes_between_edits {
            0 => event(n, "patch", 200, named("widgets", "a")),
            _ => event(n, "patch", 200, status.clone()),
        })
    };
    assert_eq!([90, 200].map(|it| headlines(&log(it)).len()), [0, 1]);
}
