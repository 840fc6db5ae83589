//! Says how two values differ, without giving a Secret away.

pub(crate) mod changes;
pub(crate) mod diff;
pub(crate) mod doubt;
mod redact;
