//! Says at which path a value could not be captured.

use super::Segment;
use crate::{
    error::{Error, Side},
    value::{Failure, MAX_DEPTH, MAX_OBJECT_BYTES, Place, Problem},
};

impl Failure {
    pub(crate) fn into_error(self, side: Side) -> Error {
        let (problem, places) = *self.0;
        let text = |place: Place| match place {
            Place::Member(name) => Segment::Field(name).to_string(),
            Place::Item(index) => Segment::Index(index).to_string(),
        };
        let path: String = places.into_iter().rev().map(text).collect();
        let path = path.trim_start_matches('.').to_owned();
        match problem {
            Problem::TooDeep => Error::TooDeep { side, path, limit: MAX_DEPTH },
            Problem::TooLarge => Error::TooLarge { side, path, limit: MAX_OBJECT_BYTES },
            Problem::Custom(message) => Error::Serialize { side, path, message },
        }
    }
}
