//! The digest in everything that is stored in a cluster. It may never change.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// The first 128 bits of the SHA-256 of a value's canonical form, in hexadecimal. That form is JSON
/// without white space, and with the keys of each map in the order of their UTF-8 bytes.
pub(crate) fn digest(mut value: Value) -> String {
    // An application can make serde_json keep the order of insertion.
    value.sort_all_objects();
    let hash = Sha256::digest(value.to_string());
    hash.iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}
