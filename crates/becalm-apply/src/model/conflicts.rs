/// What to do about a field that another manager has set to another value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Conflicts {
    /// Take it. This is what repairs outside edits, and what an operator wants for its own objects.
    Force,
    /// Write nothing, and return [`Error::FieldManagerConflict`](crate::Error::FieldManagerConflict).
    Fail,
}
