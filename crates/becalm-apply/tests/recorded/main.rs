//! Whole calls, replayed offline against the answers that a real server once gave.
//!
//! `transcript.txt` shows each case's requests and results, so a change of behaviour is a change of
//! that file. `BECALM_RECORD=1` writes it, and `answers.jsonl`, anew from a real server.

mod cases;
mod tape;

use std::{env, fs};

use becalm_testenv::TestServer;
use tape::Tape;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorded");

#[tokio::test]
async fn each_case_sends_the_requests_and_gives_the_results_on_record() {
    let answers = format!("{FOLDER}/answers.jsonl");
    let transcript = format!("{FOLDER}/transcript.txt");
    if env::var_os("BECALM_RECORD").is_some() {
        let server = TestServer::start().await.unwrap();
        let tape = Tape::record(server.client());
        cases::play(&tape).await;
        fs::write(&answers, tape.answers()).unwrap();
        fs::write(&transcript, tape.transcript()).unwrap();
    }
    let tape = Tape::replay(&fs::read_to_string(answers).unwrap());
    cases::play(&tape).await;
    let played = tape.transcript();
    let recorded = fs::read_to_string(transcript).unwrap();
    played
        .lines()
        .zip(recorded.lines())
        .for_each(|(played, recorded)| assert_eq!(played, recorded));
    assert_eq!(played.lines().count(), recorded.lines().count());
}
