//! Text that has to fit a limit of the server's.

/// The longest beginning that has at most so many bytes. `str::floor_char_boundary` needs Rust 1.91.
pub(crate) fn cut(text: &str, bytes: usize) -> &str {
    (0..=bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}
