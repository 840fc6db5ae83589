//! The spellings in which the server stores scalars.

mod quantity;

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use bumpalo::Bump;
use jiff::Timestamp;
pub use quantity::compare_quantities;

use crate::{schema::Scalar, value::Node};

/// Go's decoder needs padding, but accepts any value in the unused bits at the end.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// The value as the server would store it. The error does not repeat the value, which may be a
/// secret.
#[inline]
pub(crate) fn stored_form<'a>(
    arena: &'a Bump,
    value: Node<'a>,
    scalar: Scalar,
) -> Result<Node<'a>, &'static str> {
    match scalar {
        Scalar::Quantity => quantity::stored_form(arena, value, quantity::NANO),
        Scalar::MilliQuantity => quantity::stored_form(arena, value, quantity::MILLI),
        Scalar::Time => time(arena, value.text(), 0),
        Scalar::MicroTime => time(arena, value.text(), 6),
        Scalar::Bytes => {
            let bytes = BASE64.decode(value.text().replace(['\r', '\n'], ""));
            Ok(base64(arena, &bytes.map_err(|_| "it is not base64")?))
        }
        _ => Ok(value),
    }
}

pub(crate) fn base64<'a>(arena: &'a Bump, bytes: &[u8]) -> Node<'a> {
    Node::Str(arena.alloc_str(&BASE64.encode(bytes)))
}

fn time<'a>(arena: &'a Bump, text: &str, digits: usize) -> Result<Node<'a>, &'static str> {
    let time: Timestamp = text.parse().map_err(|_| "it is not an RFC 3339 time")?;
    let text = format!("{time:.digits$}");
    // Go's zero time is written as null.
    Ok(if text.starts_with("0001-01-01T00:00:00") {
        Node::Null
    } else {
        Node::Str(arena.alloc_str(&text))
    })
}
