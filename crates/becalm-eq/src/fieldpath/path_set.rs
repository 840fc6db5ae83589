//! Finds the paths that lie within others, in time that grows only with the input.

use std::{
    collections::{HashMap, HashSet},
    ptr,
};

use super::{FieldPath, Segment};

/// A set of paths. Many paths can share one parent with a long key, so each parent is hashed once,
/// and is then known by its address.
#[derive(Default)]
pub(crate) struct PathSet<'p> {
    /// A number for each distinct path, by its parent's number and its last step. The root has zero.
    numbers: HashMap<(usize, &'p Segment), usize>,
    numbers_by_address: HashMap<*const Segment, usize>,
    members: HashSet<usize>,
}

impl<'p> PathSet<'p> {
    /// Adds the path, and says whether it is new.
    pub(crate) fn insert(&mut self, path: &'p FieldPath) -> bool {
        let number = self.number(path);
        self.members.insert(number)
    }

    /// Whether the set has this path, or one above it.
    pub(crate) fn covers(&mut self, path: &'p FieldPath) -> bool {
        std::iter::successors(Some(path), |path| path.parent()).any(|path| {
            let number = self.number(path);
            self.members.contains(&number)
        })
    }

    fn number(&mut self, path: &'p FieldPath) -> usize {
        let Some((parent, segment)) = path.parent().zip(path.last()) else { return 0 };
        if let Some(&number) = self.numbers_by_address.get(&ptr::from_ref(segment)) {
            return number;
        }
        let key = (self.number(parent), segment);
        let next = self.numbers.len() + 1;
        let number = *self.numbers.entry(key).or_insert(next);
        self.numbers_by_address.insert(segment, number);
        number
    }
}
