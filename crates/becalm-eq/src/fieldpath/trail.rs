//! Where a walk is. It costs nothing until an error needs its text.

use std::fmt;

use super::Segment;
use crate::fieldpath::Step;

/// The way to the value that a walk has reached, kept on the stack.
#[derive(Clone, Copy)]
pub(crate) struct Trail<'t, 'a>(Option<(&'t Trail<'t, 'a>, Step<'a>)>);

impl<'t, 'a> Trail<'t, 'a> {
    pub(crate) const ROOT: Self = Self(None);

    pub(crate) fn then(&'t self, step: Step<'a>) -> Self {
        Self(Some((self, step)))
    }

    pub(crate) fn field(&'t self, name: &'a str) -> Self {
        self.then(Step::Field(name))
    }
}

impl fmt::Display for Trail<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((parent, step)) = self.0 else { return Ok(()) };
        parent.fmt(f)?;
        Segment::from(step).write(f, parent.0.is_none())
    }
}
