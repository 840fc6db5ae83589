//! One line on the terminal that says what the program is doing.

use std::io::{self, IsTerminal, Write};

/// Replaces the line. An empty text clears it. A log or a pipe gets nothing.
pub(crate) fn show(text: &str) {
    let mut terminal = io::stderr().lock();
    if terminal.is_terminal() {
        // Progress that cannot be shown is no reason to stop.
        let _ = write!(terminal, "\r\x1b[K{text}");
    }
}
