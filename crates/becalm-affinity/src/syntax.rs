//! The server's rules for names and numbers.

use crate::Error;

fn is_word(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|byte| edge(byte) || inner.contains(byte))
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

fn check(is_valid: bool, field: &str, value: &str, reason: &'static str) -> Result<(), Error> {
    if is_valid { Ok(()) } else { Err(Error::invalid(field, value, reason)) }
}

pub(crate) fn key(field: &str, key: &str) -> Result<(), Error> {
    let is_valid = match key.split_once('/') {
        Some((prefix, name)) => is_dns_name(prefix) && is_name(name),
        None => is_name(key),
    };
    let reason = "a label key is up to 63 letters, digits, '-', '_' or '.', starts and ends with a \
                  letter or digit, and may follow a DNS name and '/'";
    check(is_valid, field, key, reason)
}

pub(crate) fn value(key: &str, value: &str) -> Result<(), Error> {
    let reason = "a label value is up to 63 letters, digits, '-', '_' or '.', and starts and ends \
                  with a letter or digit";
    check(value.is_empty() || is_name(value), &format!("the value of {key}"), value, reason)
}

/// Checks the number of a `Gt` or an `Lt`. The server accepts any label value there, and the
/// scheduler then fails on it.
pub(crate) fn bound(key: &str, value: &str) -> Result<(), Error> {
    let is_valid = is_name(value) && value.parse::<i64>().is_ok();
    let reason = "Gt and Lt need a whole number from 0 to 2^63 - 1";
    check(is_valid, &format!("the value of {key}"), value, reason)
}

pub(crate) fn node_name(name: &str) -> Result<(), Error> {
    check(is_dns_name(name), "a node's name", name, "it must be a lower-case DNS name")
}

pub(crate) fn namespace(name: &str) -> Result<(), Error> {
    let is_valid = name.len() <= 63 && is_dns_word(name);
    check(is_valid, "a namespace", name, "it must be up to 63 lower-case letters, digits or '-'")
}

pub(crate) fn weight(weight: i32) -> Result<(), Error> {
    check((1..=100).contains(&weight), "the weight", &weight.to_string(), "it must be 1 to 100")
}

pub(crate) fn positive(field: &str, number: i32) -> Result<(), Error> {
    check(number > 0, field, &number.to_string(), "it must be 1 or more")
}
