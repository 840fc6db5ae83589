//! Edits an object by dotted paths, for the handwritten rules.

use bumpalo::Bump;

use super::Node;

pub(crate) struct Draft<'a> {
    pub(crate) arena: &'a Bump,
    pub(crate) node: Node<'a>,
}

impl<'a> Draft<'a> {
    /// The value, or null.
    pub(crate) fn get(&self, path: &str) -> Node<'a> {
        self.node.at(path)
    }

    pub(crate) fn text(&self, path: &str) -> &'a str {
        self.get(path).text()
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        !self.get(path).is_null()
    }

    /// Sets a value, making its parents. Null removes it.
    pub(crate) fn set(&mut self, path: &'a str, value: Node<'a>) {
        match path.rsplit_once('.') {
            Some((parent, key)) => self.set_key(parent, key, value),
            None => {
                self.node = self.node.with(self.arena, path, (!value.is_null()).then_some(value))
            }
        }
    }

    /// As [`set`](Self::set), for a key that may hold dots.
    pub(crate) fn set_key(&mut self, parent: &'a str, key: &'a str, value: Node<'a>) {
        let changed = self.get(parent).with(self.arena, key, (!value.is_null()).then_some(value));
        self.set(parent, changed);
    }

    pub(crate) fn remove(&mut self, path: &'a str) {
        self.set(path, Node::Null);
    }

    /// Sets a value unless there is one.
    pub(crate) fn fill(&mut self, path: &'a str, value: Node<'a>) {
        if !self.has(path) {
            self.set(path, value);
        }
    }

    /// Gives a map the members of `defaults` that it lacks.
    pub(crate) fn fill_members(&mut self, path: &'a str, defaults: Node<'a>) {
        self.overlay(path, defaults, self.get(path));
    }

    /// Sets a map to the members of both; those of `over` win.
    pub(crate) fn overlay(&mut self, path: &'a str, under: Node<'a>, over: Node<'a>) {
        let both = under.overlaid(self.arena, over);
        if both.entries() != self.get(path).entries() {
            self.set(path, both);
        }
    }

    /// Edits the object at a path, if there is one.
    pub(crate) fn edit(&mut self, path: &'a str, edit: impl FnOnce(&mut Self)) {
        if self.has(path) {
            let mut inner = Self { arena: self.arena, node: self.get(path) };
            edit(&mut inner);
            self.set(path, inner.node);
        }
    }

    /// Edits each item of a list.
    pub(crate) fn each(&mut self, path: &'a str, mut edit: impl FnMut(&mut Self)) {
        let arena = self.arena;
        let items = self.get(path).items();
        let edited = arena.alloc_slice_fill_iter(items.iter().map(|&node| {
            let mut item = Self { arena, node };
            edit(&mut item);
            item.node
        }));
        if !items.iter().zip(&*edited).all(|(before, after)| before.is(*after)) {
            self.set(path, Node::list(edited));
        }
    }

    /// Filters a list, and removes it if nothing is left.
    pub(crate) fn retain(&mut self, path: &'a str, keep: impl Fn(&Node<'a>) -> bool) {
        let kept: Vec<_> = self.get(path).items().iter().copied().filter(keep).collect();
        self.set(path, if kept.is_empty() { Node::Null } else { self.list(&kept) });
    }

    pub(crate) fn list(&self, items: &[Node<'a>]) -> Node<'a> {
        Node::list(self.arena.alloc_slice_copy(items))
    }
}
