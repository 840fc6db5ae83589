//! Why a pass has failed, and why an operator has stopped.

use std::{any::Any, fmt};

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// Why [`Operator::run`](crate::Operator::run) has stopped, or could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another process may be active by now. Exit, and let the pod be started again.
    #[error("the lease {lease} was lost: {reason}")]
    #[non_exhaustive]
    LeaseLost {
        /// The Lease's namespace and name.
        lease: String,
        /// Who has taken it, or why it was not renewed.
        reason: String,
    },
    /// The operator was set up in a way that cannot work.
    #[error("cannot run the operator {manager}: {reason}")]
    #[non_exhaustive]
    Misuse {
        /// The operator's name.
        manager: String,
        /// What is wrong.
        reason: &'static str,
    },
}

/// Why a pass has failed. `?` makes one of any error, or of a string.
///
/// It is tried again after a delay that grows, unless it is [permanent](Self::permanent). An error of
/// becalm-apply says itself which it is. Its text goes into the parent's status, an Event and the log, so
/// keep secrets out of it.
///
/// ```
/// use becalm_operator::Failure;
///
/// fn port(text: &str) -> Result<u16, Failure> {
///     text.parse().map_err(|error| Failure::permanent(format!("spec.port: {error}")))
/// }
/// assert!(port("http").unwrap_err().is_permanent());
/// assert!(!Failure::from("the bucket service is down").is_permanent());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    message: String,
    is_permanent: bool,
}

impl Failure {
    /// A failure that no retry can cure. The parent is `Stalled`, and the next pass comes with its
    /// next change, or in some ten minutes.
    pub fn permanent(error: impl Into<AnyError>) -> Self {
        Self { is_permanent: true, ..Self::of(&*error.into()) }
    }

    /// Whether no retry can cure it.
    pub fn is_permanent(&self) -> bool {
        self.is_permanent
    }

    pub(crate) fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        let mut failure = Self { message: String::new(), is_permanent: false };
        for cause in std::iter::successors(Some(error), |it| it.source()) {
            failure.add(&cause.to_string());
            // The sources of this error may quote a Secret, and its own text tells all that is safe.
            if let Some(error) = cause.downcast_ref::<becalm_apply::Error>() {
                return Self { is_permanent: error.is_permanent(), ..failure };
            }
        }
        failure
    }

    /// Many errors repeat their source in their own text.
    fn add(&mut self, cause: &str) {
        if self.message.is_empty() {
            self.message = cause.into();
        } else if !self.message.contains(cause) {
            self.message = format!("{}: {cause}", self.message);
        }
    }

    /// A panic's message is left out, since `unwrap` prints whatever value it met.
    pub(crate) fn of_panic(_: Box<dyn Any + Send>) -> Self {
        "the reconciler has panicked; see the operator's log".into()
    }
}

impl<E: Into<AnyError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::of(&*error.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

#[test]
fn each_cause_is_told_once() {
    #[derive(Debug, thiserror::Error)]
    enum Outer {
        #[error("no bucket")]
        Silent(#[source] std::fmt::Error),
        #[error("no bucket: {0}")]
        Repeating(#[source] std::fmt::Error),
    }
    for error in [Outer::Silent(fmt::Error), Outer::Repeating(fmt::Error)] {
        assert_eq!(Failure::from(error).to_string(), format!("no bucket: {}", fmt::Error));
    }
}
