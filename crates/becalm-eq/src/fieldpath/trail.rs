//! The path that a walk has reached. It allocates nothing until an error or a doubt needs it.

use std::fmt;

use super::{FieldPath, Segment, Step};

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

/// Collects the places at which a walk has found something. Each path shares its parents with the one
/// before, so a long key is held once.
#[derive(Default)]
pub(crate) struct Paths<'a> {
    /// The steps of the path that was added last, each with the path up to it.
    last: Vec<(Step<'a>, FieldPath)>,
    pub(crate) found: Vec<FieldPath>,
}

impl<'a> Paths<'a> {
    pub(crate) fn add(&mut self, at: &Trail<'_, 'a>) {
        let (path, _) = self.path_and_length(at);
        self.found.push(path);
    }

    fn path_and_length(&mut self, at: &Trail<'_, 'a>) -> (FieldPath, usize) {
        let Some((parent, step)) = at.0 else { return (FieldPath::default(), 0) };
        let (above, depth) = self.path_and_length(parent);
        // Unlike `==`, `cmp` sees by its address that a long key is the same one.
        if self.last.get(depth).is_none_or(|(known, _)| known.cmp(&step).is_ne()) {
            self.last.truncate(depth);
            self.last.push((step, above.then(step.into(), 0)));
        }
        (self.last[depth].1.clone(), depth + 1)
    }
}
