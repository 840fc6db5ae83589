//! What the words in condition types, reasons and phases usually mean.

/// These say that the thing as a whole works, or has done its job.
const GOALS: [&str; 17] = [
    "available",
    "bound",
    "complete",
    "completed",
    "deployed",
    "done",
    "established",
    "finished",
    "green",
    "healthy",
    "ok",
    "online",
    "programmed",
    "ready",
    "succeeded",
    "success",
    "successful",
];
/// These say that a controller has done its part, which may be all there is to do.
const STEPS: [&str; 13] = [
    "accepted",
    "admitted",
    "applied",
    "configured",
    "installed",
    "provisioned",
    "reconciled",
    "refs",
    "released",
    "resolved",
    "synced",
    "synchronized",
    "valid",
];
const TROUBLES: [&str; 17] = [
    "aborted",
    "broken",
    "crashed",
    "degraded",
    "denied",
    "error",
    "errored",
    "errors",
    "exceeded",
    "failed",
    "failing",
    "failure",
    "invalid",
    "red",
    "rejected",
    "stalled",
    "unhealthy",
];
const PAUSES: [&str; 5] = ["hibernated", "hibernating", "paused", "stopped", "suspended"];
/// Other than the words that end in "ing".
const WORK: [&str; 7] =
    ["missing", "progress", "queued", "unavailable", "unready", "update", "yellow"];
/// Words that end in "ing", and that are as often a steady state as they are work.
const STEADY: [&str; 5] = ["archiving", "monitoring", "running", "serving", "warning"];
const NEGATIONS: [&str; 4] = ["no", "non", "not", "partially"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sense {
    Goal,
    Step,
    Work,
    Pause,
    Trouble,
}

/// Splits `CatalogSourcesUnhealthy`, `IN_PROGRESS` or `In progress` into lower-case words.
pub(super) fn split(text: &str) -> Vec<String> {
    let letters: Vec<char> = text.chars().take(256).collect();
    let mut words = vec![String::new()];
    for (index, letter) in letters.iter().enumerate() {
        let is_lower = |at: Option<usize>| {
            at.and_then(|at| letters.get(at)).is_some_and(char::is_ascii_lowercase)
        };
        let begins_word = letter.is_ascii_uppercase()
            && (is_lower(index.checked_sub(1)) || is_lower(Some(index + 1)));
        if begins_word || !letter.is_ascii_alphabetic() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_ascii_alphabetic()) {
            word.push(letter.to_ascii_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

pub(super) fn sense(word: &str) -> Option<Sense> {
    let lists = [
        (&GOALS[..], Sense::Goal),
        (&STEPS, Sense::Step),
        (&TROUBLES, Sense::Trouble),
        (&PAUSES, Sense::Pause),
        (&WORK, Sense::Work),
    ];
    let listed = lists.into_iter().find(|(words, _)| words.contains(&word)).map(|(_, sense)| sense);
    listed.or((word.ends_with("ing") && !STEADY.contains(&word)).then_some(Sense::Work))
}

pub(super) fn is_negated(words: &[String]) -> bool {
    words.iter().any(|word| NEGATIONS.contains(&word.as_str()))
}

/// Whether a word of the text has this sense, and none negates it.
pub(super) fn mentions(text: &str, wanted: Sense) -> bool {
    let words = split(text);
    !is_negated(&words) && words.iter().any(|word| sense(word) == Some(wanted))
}
