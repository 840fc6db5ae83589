//! Makes text from a cluster safe and short enough for a terminal.

use serde_json::Value;

const LONGEST_VALUE: usize = 60;
/// How much of a long value is shown before the first character that has changed.
const CONTEXT: usize = 20;

/// Escapes control characters, and those that reorder or break a line.
pub(crate) fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for letter in text.chars() {
        let moves_text = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if letter.is_control() || moves_text {
            printable.extend(letter.escape_default());
        } else {
            printable.push(letter);
        }
    }
    printable
}

pub(crate) fn shortened(text: &str, most_letters: usize) -> String {
    match text.char_indices().nth(most_letters) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// A value as JSON. Of a long one it gives the part where it differs from the one before.
pub(crate) fn excerpt(value: &Value, before: Option<&Value>) -> String {
    let text = value.to_string();
    let before = before.map(Value::to_string).unwrap_or_default();
    let same = text.chars().zip(before.chars()).take_while(|(new, old)| new == old).count();
    match text.char_indices().nth(same.saturating_sub(CONTEXT)) {
        Some((start, _)) if same > LONGEST_VALUE - CONTEXT => {
            format!("...{}", shortened(&text[start..], LONGEST_VALUE))
        }
        _ => shortened(&text, LONGEST_VALUE),
    }
}

/// The first few items, and how many more there are.
pub(crate) fn first_few(items: &[String], most: usize, between: &str) -> String {
    let shown = items[..items.len().min(most)].join(between);
    match items.len().saturating_sub(most) {
        0 => shown,
        more => format!("{shown}{between}and {more} more"),
    }
}

#[test]
fn a_long_value_is_shown_where_it_differs() {
    let file = |end: &str| Value::from(format!("{}{end}", "é".repeat(500)));
    let expected = format!("...{}new\"", "é".repeat(CONTEXT));
    assert_eq!(excerpt(&file("new"), Some(&file("old"))), expected);
    assert_eq!(excerpt(&file(""), None).chars().count(), LONGEST_VALUE + 3);
}
