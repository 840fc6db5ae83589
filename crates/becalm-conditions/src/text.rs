//! Keeps types, reasons and messages within what the server accepts.

use crate::Error;

pub(crate) const MAX_REASON: usize = 1024;
pub(crate) const MAX_MESSAGE: usize = 32768;
pub(crate) const AS_EXPECTED: &str = "AsExpected";
/// Room for the note that says what was cut or left out.
pub(crate) const NOTE_ROOM: usize = 48;

pub(crate) fn check_type(type_: &str) -> Result<(), Error> {
    let is_word = |word: &str, edge: fn(char) -> bool, inner: &[char]| {
        word.starts_with(edge)
            && word.ends_with(edge)
            && word.chars().all(|letter| edge(letter) || inner.contains(&letter))
    };
    let is_lower = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let (domain, name) = type_.split_once('/').unwrap_or(("a", type_));
    let is_valid = domain.len() <= 253
        && name.len() <= 63
        && domain.split('.').all(|part| is_word(part, is_lower, &['-']))
        && is_word(name, |letter| letter.is_ascii_alphanumeric(), &['-', '_', '.']);
    if is_valid { Ok(()) } else { Err(Error::InvalidType { type_: cut(type_, 400) }) }
}

fn fits_in_reason(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | ',' | ':')
}

pub(crate) fn is_reason(reason: &str) -> bool {
    reason.len() <= MAX_REASON
        && reason.starts_with(|letter: char| letter.is_ascii_alphabetic())
        && !reason.ends_with([',', ':'])
        && reason.chars().all(fits_in_reason)
}

/// Makes a reason, perhaps an empty one, of words that nobody has checked: `not ready!` gives
/// `NotReady`.
pub(crate) fn to_reason(text: &str, limit: usize) -> String {
    let mut reason = String::new();
    let mut starts_word = !is_reason(text);
    for letter in text.chars().skip_while(|letter| !letter.is_ascii_alphabetic()) {
        if fits_in_reason(letter) && reason.len() < limit {
            reason.push(if starts_word { letter.to_ascii_uppercase() } else { letter });
        }
        starts_word = !fits_in_reason(letter);
    }
    reason.trim_end_matches([',', ':']).into()
}

/// At most `limit` bytes, with a note if that is not all.
pub(crate) fn cut(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let mut ends = (0..=limit.saturating_sub(NOTE_ROOM)).rev();
    let (kept, rest) = ends.find_map(|end| text.split_at_checked(end)).unwrap_or(("", text));
    format!("{kept}... ({} more bytes cut)", rest.len())
}

/// The leading parts that fit in `limit` bytes with a separator each, and a note if any do not.
pub(crate) fn fitting(lengths: &[usize], separator: usize, limit: usize) -> usize {
    let count_within = |room: usize| {
        let mut used = 0;
        lengths
            .iter()
            .take_while(|&length| {
                used += length + separator;
                used <= room + separator
            })
            .count()
    };
    if count_within(limit) == lengths.len() {
        lengths.len()
    } else {
        count_within(limit - NOTE_ROOM)
    }
}
