//! How far one call has come.

use std::time::{Duration, Instant};

use crate::Error;

pub(crate) type Delays = Box<dyn Iterator<Item = Duration> + Send>;

pub(crate) struct Attempts<'a> {
    object: &'a str,
    delays: Delays,
    count: u32,
    pub(crate) called_at: Instant,
    /// What the server said last.
    pub(crate) last_message: Option<String>,
    /// This is true from the moment that a write is sent until it is known not to have been stored.
    pub(crate) may_have_written: bool,
}

impl<'a> Attempts<'a> {
    pub(crate) fn new(delays: Delays, object: &'a str) -> Self {
        Self {
            object,
            delays,
            count: 0,
            called_at: Instant::now(),
            last_message: None,
            may_have_written: false,
        }
    }

    pub(crate) fn begin(&mut self) {
        self.count = self.count.saturating_add(1);
    }

    pub(crate) fn trace_conflict(&self, delay: Duration) {
        tracing::debug!(object = self.object, attempt = self.count, ?delay, "absorbed a conflict");
    }

    pub(crate) async fn wait_after_conflict<E>(&mut self) -> Result<(), Error<E>> {
        let Some(delay) = self.delays.next() else { return Err(self.give_up(false)) };
        self.trace_conflict(delay);
        tokio::time::sleep(delay).await;
        Ok(())
    }

    pub(crate) fn give_up<E>(&self, timed_out: bool) -> Error<E> {
        Error::GaveUp {
            object: self.object.into(),
            attempts: self.count,
            elapsed: self.called_at.elapsed(),
            timed_out,
            last_message: self.last_message.clone(),
            may_have_been_written: self.may_have_written,
        }
    }

    /// Marks an error with `may_have_been_written`, if a write of this call may have been stored.
    pub(crate) fn disclose<E>(&self, error: Error<E>) -> Error<E> {
        match error {
            _ if !self.may_have_written => error,
            Error::Request { object, source, .. } => {
                Error::Request { object, source, may_have_been_written: true }
            }
            // What was written to an object that has gone no longer matters.
            Error::GaveUp { .. }
            | Error::MayHaveBeenWritten { .. }
            | Error::Deleted { .. }
            | Error::Recreated { .. } => error,
            Error::Json { object, reason } => Error::MayHaveBeenWritten { object, reason },
            _ => self.in_doubt(),
        }
    }

    pub(crate) fn in_doubt<E>(&self) -> Error<E> {
        let reason = "the answer to a write was lost, and the object has changed since".into();
        Error::MayHaveBeenWritten { object: self.object.into(), reason }
    }
}
