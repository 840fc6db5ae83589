//! A map that forgets what has not been used of late, so that its size is bounded.

use std::{collections::HashMap, hash::Hash, mem};

/// It has two generations. When the newer has taken half of the budget, the older is forgotten.
pub(crate) struct Recent<K, V> {
    newer: HashMap<K, (V, usize)>,
    older: HashMap<K, (V, usize)>,
    bytes_in_newer: usize,
    most_bytes: usize,
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub(crate) fn new(most_bytes: usize) -> Self {
        Self { newer: HashMap::new(), older: HashMap::new(), bytes_in_newer: 0, most_bytes }
    }

    pub(crate) fn take(&mut self, key: &K) -> Option<V> {
        let newer = self.newer.remove(key).inspect(|(_, bytes)| self.bytes_in_newer -= bytes);
        newer.or_else(|| self.older.remove(key)).map(|(value, _)| value)
    }

    /// The key must have been [taken](Self::take). `bytes` is what the entry holds on the heap.
    pub(crate) fn put(&mut self, key: K, value: V, bytes: usize) {
        // A hash table may be half empty.
        let bytes = bytes + 2 * mem::size_of::<(K, V)>();
        if self.bytes_in_newer + bytes > self.most_bytes / 2 {
            self.older = mem::take(&mut self.newer);
            self.bytes_in_newer = 0;
        }
        self.bytes_in_newer += bytes;
        self.newer.insert(key, (value, bytes));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.newer.iter().chain(&self.older).map(|(key, (value, _))| (key, value))
    }
}

#[test]
fn what_is_used_stays_while_the_rest_goes() {
    let mut recent = Recent::new(10_000);
    for key in 1..1000 {
        let uses = recent.take(&0).unwrap_or(0);
        recent.put(0, uses + 1, 1000);
        recent.put(key, 0, 1000);
        assert!(recent.iter().count() <= 10);
    }
    assert_eq!(recent.take(&0), Some(999));
}
