//! Checks desired against its type, as far as the server does before it merges.

use bumpalo::Bump;

use crate::{
    error::{Error, Side},
    fieldpath::{Paths, Step, Trail},
    schema::{List, Merge, Scalar, Type, scalar},
    value::Node,
};

pub(crate) struct Validator<'a> {
    pub(crate) arena: &'a Bump,
    pub(crate) side: Side,
    /// An apply needs keys that tell items apart; a replace does not.
    pub(crate) check_keys: bool,
    /// The paths of the members that the schema lacks.
    pub(crate) undeclared: Paths<'a>,
}

impl<'a> Validator<'a> {
    pub(crate) fn check(
        &mut self,
        value: Node<'a>,
        ty: &'a Type,
        at: &Trail<'_, 'a>,
    ) -> Result<(), Error> {
        match (ty.of(value), value) {
            (inner, _) if ty.is_unchecked() => {
                Self { check_keys: false, undeclared: Paths::default(), ..*self }
                    .check(value, inner, at)
            }
            (_, Node::Null) | (Type::Opaque | Type::Loose(_), _) => Ok(()),
            (Type::Scalar(scalar), _) => self.scalar(value, *scalar, at),
            (Type::List(list), Node::List(items, _)) => self.list(items, list, at),
            (Type::List(_), _) => Err(self.wrong_type(value, "a list", at)),
            (Type::Object(object), Node::Map(entries, _)) => {
                for &(name, member) in entries {
                    match object.declared(name) {
                        // Most members are plain strings.
                        Some(field)
                            if matches!(
                                (&*field.ty, member),
                                (Type::Scalar(Scalar::String), Node::Str(_))
                            ) => {}
                        Some(field) => self.check(member, &field.ty, &at.field(name))?,
                        None => self.undeclared.add(&at.field(name)),
                    }
                }
                Ok(())
            }
            (Type::Object(_), _) => Err(self.wrong_type(value, "an object", at)),
        }
    }

    fn list(
        &mut self,
        items: &'a [Node<'a>],
        list: &'a List,
        at: &Trail<'_, 'a>,
    ) -> Result<(), Error> {
        let steps = list.steps(self.arena, items);
        for (index, (&item, &step)) in items.iter().zip(steps).enumerate() {
            let keyless = matches!(step, Step::Key(key) if key.is_zero() || !item.is_map());
            let at = at.then(if keyless { Step::Index(index) } else { step });
            self.check(item, &list.item.ty, &at)?;
            if keyless && self.check_keys {
                return Err(Error::MissingKey { path: at.to_string() });
            }
        }
        if self.check_keys && steps.len() > 1 && !matches!(list.merge, Merge::Atomic) {
            let sorted = self.arena.alloc_slice_copy(steps);
            sorted.sort();
            if let Some(pair) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(Error::DuplicateKey {
                    path: at.to_string(),
                    key: Trail::ROOT.then(pair[0]).to_string(),
                });
            }
        }
        Ok(())
    }

    fn scalar(&self, value: Node<'a>, scalar: Scalar, at: &Trail<'_, 'a>) -> Result<(), Error> {
        use Node::{Bool, Float, Int, Str};
        let (fits, expected) = match scalar {
            Scalar::String | Scalar::Bytes | Scalar::Time | Scalar::MicroTime => {
                (matches!(value, Str(_)), "a string")
            }
            Scalar::Integer => (matches!(value, Int(_)), "an integer"),
            Scalar::Number => (matches!(value, Int(_) | Float(_)), "a number"),
            Scalar::Boolean => (matches!(value, Bool(_)), "a boolean"),
            Scalar::IntOrString => (matches!(value, Int(_) | Str(_)), "an integer or a string"),
            Scalar::Quantity | Scalar::MilliQuantity => {
                (matches!(value, Int(_) | Float(_) | Str(_)), "a quantity")
            }
        };
        if !fits {
            return Err(self.wrong_type(value, expected, at));
        }
        let side = self.side;
        let path = || at.to_string();
        scalar::stored_form(self.arena, value, scalar).map(drop).map_err(|reason| match scalar {
            Scalar::Quantity | Scalar::MilliQuantity => {
                Error::BadQuantity { side, path: path(), reason }
            }
            _ => Error::BadValue { side, path: path(), reason },
        })
    }

    fn wrong_type(&self, value: Node<'a>, expected: &'static str, at: &Trail<'_, 'a>) -> Error {
        Error::WrongType {
            side: self.side,
            path: at.to_string(),
            expected,
            found: value.type_name(),
        }
    }
}
