//! The values that every other layer speaks of.

mod conflicts;
mod error;
mod error_copy;
pub(crate) mod field_set;
mod fight;
pub(crate) mod object;
mod observation;
mod outcome;
pub(crate) mod owner;
mod recreate;
pub(crate) mod refusal;
mod remainder;
pub(crate) mod target;
pub(crate) mod text;

pub use conflicts::Conflicts;
pub use error::Error;
pub use fight::Fight;
pub use observation::{Cause, Observation};
pub use outcome::{Deletion, Outcome, Skip};
pub use recreate::Recreate;
pub use remainder::{Reason, Remainder};
pub use target::Target;
