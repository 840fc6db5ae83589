use std::{
    fmt,
    hash::{Hash, Hasher},
    iter,
    str::FromStr,
    sync::Arc,
};

use super::{Segment, text};
use crate::error::Error;

/// A path to a field, or to several. The default one is the whole object.
///
/// | Text | Means |
/// |---|---|
/// | `spec.replicas` | a field |
/// | `metadata.annotations["example.com/a"]` | a key with dots |
/// | `spec.template.spec.containers[name=app].image` | list items by their fields |
/// | `metadata.finalizers[=example.com/a]` | a list item by its value |
/// | `webhooks[*].clientConfig.caBundle` | every item, or every entry of a map |
/// | `rules[0].verbs` | a list item by position |
///
/// ```
/// use becalm_eq::FieldPath;
/// use serde_json::json;
///
/// let image = FieldPath::parse("spec.containers[name=app].image")?;
/// assert!(image.is_within(&"spec.containers[*]".parse()?));
/// assert!(!image.overlaps(&"spec.containers[name=proxy]".parse()?));
///
/// let mut pod = json!({"spec": {"containers": [{"name": "app", "image": "app:1"}]}});
/// image.set(&mut pod, Some(json!("app:2")));
/// assert_eq!(image.get(&pod), Some(&json!("app:2")));
/// assert_eq!(image.parent().unwrap().to_string(), "spec.containers[name=app]");
/// # Ok::<(), becalm_eq::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct FieldPath(Option<Arc<Link>>);

/// Paths share their parents, so that many changes below one long key hold that key once.
struct Link {
    parent: FieldPath,
    segment: Segment,
    /// For a list item that a comparison found, its position.
    index: usize,
}

impl FieldPath {
    /// Reads a path from its text, which `Display` gives back.
    ///
    /// # Errors
    /// [`Error::InvalidPath`], which says what is wrong.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Ok(text::parse(text)?
            .into_iter()
            .fold(Self::default(), |path, segment| path.then(segment, 0)))
    }

    /// The path to a member of what this one leads to. The name is taken as it is, dots and all.
    #[must_use]
    pub fn field(&self, name: &str) -> Self {
        self.then(Segment::Field(name.into()), 0)
    }

    /// The path without its last step. The whole object has none.
    pub fn parent(&self) -> Option<&Self> {
        self.0.as_ref().map(|link| &link.parent)
    }

    /// Whether this path is sure to be `ancestor`, or to lie below it.
    pub fn is_within(&self, ancestor: &Self) -> bool {
        let ours = self.segments();
        let theirs = ancestor.segments();
        ours.len() >= theirs.len() && ours.iter().zip(theirs).all(|(a, b)| covers(b, a))
    }

    /// Whether the two paths may lead to the same field, or one to a part of the other's. An item
    /// that is named by its position may be any that is named by its fields.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.segments().into_iter().zip(other.segments()).all(|(a, b)| may_meet(a, b))
    }

    pub(crate) fn then(&self, segment: Segment, index: usize) -> Self {
        Self(Some(Arc::new(Link { parent: self.clone(), segment, index })))
    }

    pub(crate) fn last(&self) -> Option<&Segment> {
        self.0.as_ref().map(|link| &link.segment)
    }

    pub(crate) fn segments(&self) -> Vec<&Segment> {
        self.links().into_iter().map(|link| &link.segment).collect()
    }

    /// The RFC 6901 form of a path that a comparison found.
    pub(crate) fn pointer(&self) -> String {
        let token = |link: &Link| match &link.segment {
            Segment::Field(name) => name.clone(),
            _ => link.index.to_string(),
        };
        jsonptr::PointerBuf::from_tokens(self.links().into_iter().map(token)).to_string()
    }

    fn links(&self) -> Vec<&Link> {
        let upwards = iter::successors(self.0.as_deref(), |link| link.parent.0.as_deref());
        let mut links: Vec<&Link> = upwards.collect();
        links.reverse();
        links
    }
}

fn covers(wide: &Segment, narrow: &Segment) -> bool {
    match (wide, narrow) {
        (Segment::Every, _) => true,
        (Segment::Where(few), Segment::Where(many)) => few.iter().all(|test| many.contains(test)),
        _ => wide == narrow,
    }
}

fn may_meet(a: &Segment, b: &Segment) -> bool {
    match (a, b) {
        (Segment::Every, _)
        | (_, Segment::Every)
        | (Segment::Index(_), Segment::Where(_))
        | (Segment::Where(_), Segment::Index(_)) => true,
        (Segment::Where(a), Segment::Where(b)) => {
            a.iter().all(|ours| b.iter().all(|theirs| ours.0 != theirs.0 || ours.1 == theirs.1))
        }
        _ => a == b,
    }
}

impl PartialEq for FieldPath {
    fn eq(&self, other: &Self) -> bool {
        self.last() == other.last() && self.parent() == other.parent()
    }
}

impl Eq for FieldPath {}

impl Hash for FieldPath {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.segments().hash(state);
    }
}

impl FromStr for FieldPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut segments = self.segments().into_iter().enumerate();
        segments.try_for_each(|(index, segment)| segment.write(f, index == 0))
    }
}

impl fmt::Debug for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}
