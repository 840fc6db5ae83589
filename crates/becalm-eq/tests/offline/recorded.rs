//! Replays what a 1.34 server ruled in the differential test, which writes the file when
//! `BECALM_RECORD` names it.

use becalm_eq::Verdict;
use serde_json::{Value, from_value};

#[test]
fn every_recorded_ruling_is_predicted() {
    let rulings: Vec<Value> =
        include_str!("recorded.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    assert!(rulings.len() > 150);
    for ruling in rulings {
        let diff = becalm_eq::compare(&ruling["desired"], &ruling["live"], "us").unwrap();
        let verdict = match ruling["verdict"].as_str().unwrap() {
            "Same" => Verdict::Same,
            "OwnershipOnly" => Verdict::OwnershipOnly,
            _ => Verdict::Drift,
        };
        assert_eq!(diff.verdict(), verdict, "{diff}\n{ruling}");

        let mut patched = ruling["live"].clone();
        let patch: json_patch::Patch = from_value(diff.to_json_patch()).unwrap();
        json_patch::patch(&mut patched, &patch).unwrap();
        let changes: json_patch::Patch = from_value(ruling["changes"].clone()).unwrap();
        let mut stored = ruling["live"].clone();
        json_patch::patch(&mut stored, &changes).unwrap();
        assert_eq!(patched, stored, "{diff}");
    }
}
