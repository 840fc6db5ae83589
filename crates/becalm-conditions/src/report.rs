use std::iter;

use crate::{
    Error, Status,
    text::{self, AS_EXPECTED, MAX_MESSAGE, MAX_REASON},
};

const MOST_CAUSES: usize = 64;

/// What a controller has to say about one type. It is always valid; [`Conditions::set`] adds the
/// time and the generation.
///
/// [`Conditions::set`]: crate::Conditions::set
///
/// ```
/// use becalm_conditions::Report;
///
/// assert!(Report::new("Ready", true, "Synced").is_ok());
/// assert!(Report::new("Ready", true, "no spaces allowed").is_err());
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Report {
    pub(crate) type_: String,
    pub(crate) status: Status,
    pub(crate) reason: String,
    pub(crate) message: String,
}

impl Report {
    /// A report with an empty message. The status may be a `bool`.
    ///
    /// # Errors
    /// If the server would refuse the type or the reason.
    pub fn new(type_: &str, status: impl Into<Status>, reason: &str) -> Result<Self, Error> {
        text::check_type(type_)?;
        if !text::is_reason(reason) {
            let reason = text::cut(reason, MAX_REASON);
            return Err(Error::InvalidReason { type_: type_.into(), reason });
        }
        let type_ = type_.into();
        let reason = reason.into();
        Ok(Self { type_, status: status.into(), reason, message: String::new() })
    }

    /// A controller's result as its Degraded condition: `False` and `AsExpected`, or `True` with
    /// this reason and the error's chain of causes.
    ///
    /// ```
    /// # use becalm_conditions::Report;
    /// let result = "foo".parse::<u8>();
    /// let report = Report::degraded("ImagePrunerDegraded", "SyncError", &result)?;
    /// # Ok::<(), becalm_conditions::Error>(())
    /// ```
    ///
    /// For `anyhow::Error` or a boxed error, pass `&result.as_ref().map_err(|error| &**error)`.
    ///
    /// # Errors
    /// If the server would refuse the type or the reason, whatever the result.
    pub fn degraded<T, E: std::error::Error>(
        type_: &str,
        reason: &str,
        result: &Result<T, E>,
    ) -> Result<Self, Error> {
        let failed = Self::new(type_, Status::True, reason)?;
        let Err(error) = result else { return Self::new(type_, Status::False, AS_EXPECTED) };
        let causes = iter::successors(error.source(), |cause| cause.source()).take(MOST_CAUSES);
        // kube follows the server's sentence with the `Debug` form of its whole answer.
        let dumps: Vec<String> = causes.clone().map(|cause| format!(" ({cause:?})")).collect();
        let clean = |text: String| dumps.iter().fold(text, |text, dump| text.replace(dump, ""));
        let mut message = clean(error.to_string());
        for cause in causes {
            let cause = clean(cause.to_string());
            // Many errors print their source themselves.
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        Ok(failed.message(message))
    }

    /// Sets the message. Past 32768 bytes it is cut between characters, and says so.
    pub fn message(mut self, message: impl AsRef<str>) -> Self {
        self.message = text::cut(message.as_ref(), MAX_MESSAGE);
        self
    }
}
