//! What the proxy can do to a request.

use std::time::Duration;

/// What goes wrong with one request. It strikes before the server sees the request, unless you call
/// [`after_commit`](Self::after_commit).
///
/// ```
/// use becalm_testenv::Fault;
///
/// let refused = Fault::status(403);
/// let stored_but_not_answered = Fault::reset().after_commit();
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Fault {
    pub(super) effect: Effect,
    pub(super) is_after_commit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Status(u16),
    Reset,
    Delay(Duration),
    Hold,
}

impl Fault {
    const fn new(effect: Effect) -> Self {
        Self { effect, is_after_commit: false }
    }

    /// The client gets this HTTP status, with a `Status` object as the server would send one.
    pub const fn status(code: u16) -> Self {
        Self::new(Effect::Status(code))
    }

    /// The connection is closed without an answer.
    pub const fn reset() -> Self {
        Self::new(Effect::Reset)
    }

    /// The request waits this long, and then goes on, even if its client has given up.
    pub const fn delay(duration: Duration) -> Self {
        Self::new(Effect::Delay(duration))
    }

    /// The request waits for the test, which gets it from [`Proxy::held`](crate::Proxy::held).
    pub const fn hold() -> Self {
        Self::new(Effect::Hold)
    }

    /// The server acts on the request first, and the fault strikes its answer.
    pub const fn after_commit(mut self) -> Self {
        self.is_after_commit = true;
        self
    }
}
