//! A client that records its exchanges with a server, or replays them without one.

use std::{
    collections::VecDeque,
    convert::Infallible,
    fmt::Display,
    sync::{Arc, Mutex},
};

use kube::{Client, client::Body};
use serde_json::{Value, json};

/// The name of a dry-run create is random, so it is stored as this.
const OTHER_NAME: &str = "another-name";

#[derive(Clone)]
pub(crate) struct Tape {
    server: Option<Client>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    exchanges: VecDeque<Value>,
    transcript: Vec<String>,
    /// The method of the next request whose answer is replaced by a 500.
    to_lose: Option<&'static str>,
}

impl Tape {
    pub(crate) fn record(server: Client) -> Self {
        Self { server: Some(server), state: Arc::default() }
    }

    pub(crate) fn replay(answers: &str) -> Self {
        let exchanges = answers.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        Self { server: None, state: Arc::new(Mutex::new(State { exchanges, ..State::default() })) }
    }

    pub(crate) fn answers(&self) -> String {
        self.state.lock().unwrap().exchanges.iter().map(|it| format!("{it}\n")).collect()
    }

    pub(crate) fn transcript(&self) -> String {
        self.state.lock().unwrap().transcript.join("\n").trim_start().to_owned() + "\n"
    }

    pub(crate) fn note(&self, line: impl Display) {
        self.state.lock().unwrap().transcript.push(line.to_string());
    }

    pub(crate) fn lose_next_answer(&self, method: &'static str) {
        self.state.lock().unwrap().to_lose = Some(method);
    }

    /// Someone else's request, which matters only to a real server.
    pub(crate) async fn outside(&self, method: &str, url: &str, body: Value) {
        self.note(format!("someone: {method} {}", short(url)));
        let media =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(url);
        let request = request.header("content-type", media).header("user-agent", "editor");
        if let Some(server) = &self.server {
            server.request_text(request.body(body.to_string().into()).unwrap()).await.unwrap();
        }
    }

    pub(crate) fn client(&self) -> Client {
        let tape = self.clone();
        Client::new(tower::service_fn(move |request| tape.clone().exchange(request)), "default")
    }

    async fn exchange(
        self,
        request: http::Request<Body>,
    ) -> Result<http::Response<Body>, Infallible> {
        let (head, body) = request.into_parts();
        let body = String::from_utf8(body.collect_bytes().await.unwrap().into()).unwrap();
        let sent: Value = serde_json::from_str(&body).unwrap_or_default();
        let name = sent["metadata"]["name"]
            .as_str()
            .filter(|name| head.method == "POST" && name.len() > 8);
        let name = name.unwrap_or(OTHER_NAME);
        let parse = |text: &str| {
            serde_json::from_str(&text.replace(name, OTHER_NAME)).unwrap_or(json!(text))
        };
        let line = describe(&head, &parse(&body));
        let sent = parse(&body);

        let exchange = match &self.server {
            Some(server) => {
                let request =
                    http::Request::from_parts(head.clone(), Body::from(body.into_bytes()));
                let (answer, body) = server.send(request).await.unwrap().into_parts();
                let body = parse(str::from_utf8(&body.collect_bytes().await.unwrap()).unwrap());
                let mut exchange = json!({"request": line, "sent": sent, "code": answer.status.as_u16(), "answer": body});
                let mut state = self.state.lock().unwrap();
                if state.to_lose.take_if(|method| head.method == *method).is_some() {
                    exchange["code"] = json!(500);
                    exchange["answer"] = json!({"code": 500, "message": "the answer was lost"});
                }
                state.exchanges.push_back(exchange.clone());
                exchange
            }
            None => self.state.lock().unwrap().exchanges.pop_front().unwrap_or_default(),
        };
        let is_expected = exchange["request"] == line && exchange["sent"] == sent;
        assert!(is_expected, "unexpected: {line} with {sent}\nafter:\n{}", self.transcript());
        self.note(format!("  {line} -> {}", exchange["code"]));
        let body = exchange["answer"].to_string().replace(OTHER_NAME, name).into_bytes();
        let code = u16::try_from(exchange["code"].as_u64().unwrap()).unwrap();
        Ok(http::Response::builder().status(code).body(Body::from(body)).unwrap())
    }
}

fn describe(head: &http::request::Parts, body: &Value) -> String {
    let media = head.headers.get("content-type").map_or("", |it| it.to_str().unwrap());
    let verb = match (head.method.as_str(), media) {
        ("PATCH", "application/apply-patch+yaml") => "apply".into(),
        ("PATCH", "application/json-patch+json") => "replace".into(),
        ("PATCH", _) if body["metadata"]["managedFields"].is_array() => {
            "edit managedFields of".into()
        }
        ("POST", _) => format!("create {} in", body["metadata"]["name"].as_str().unwrap()),
        (method, _) => method.to_lowercase(),
    };
    let is_dry_run = head.uri.query().is_some_and(|query| query.contains("dryRun"));
    format!("{}{verb} {}", if is_dry_run { "dry-run " } else { "" }, short(head.uri.path()))
}

fn short(url: &str) -> &str {
    url.rsplit_once("/default/").or(url.rsplit_once("/v1/")).map_or(url, |(_, rest)| rest)
}
