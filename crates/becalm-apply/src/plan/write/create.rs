//! Creates an object that is missing.

use serde_json::json;

use crate::plan::{
    Facts, Wish, ownership,
    replace::carried,
    steps::{Request, Step},
    write::stamping,
};

/// An apply creates a missing object whatever version it names. So with one that no object has, it
/// can only create.
const NO_SUCH_VERSION: &str = "1";

pub(crate) fn request(wish: &Wish, facts: &Facts) -> Step<Request> {
    ownership::check_may_create(wish)?;
    wish.check_before_writing()?;
    // This names a bad path, where the server would answer 500.
    let against_nothing = wish.comparer.compare(&wish.desired, &json!({}), &wish.manager);
    drop(against_nothing.map_err(|error| wish.target.compare_error(error))?);
    let mut body = match carried::read(wish, facts)? {
        Some(old) => carried::replacement(wish, &old)?,
        None => wish.body(None)?,
    };
    stamping::add(wish, &mut body, None);
    body["metadata"]["resourceVersion"] = json!(NO_SUCH_VERSION);
    Ok(Request::Create(body))
}
