//! Puts an object's name into a URL. Crates that share no other code each have this file.
//!
//! kube 3 and 4 neither check nor escape a name, so a request for the Role `a?b` would reach the Role
//! `a`. kube 5 does both, and so refuses a name that is escaped already. Every version is therefore
//! given a placeholder, which is replaced afterwards.

use kube::core::{Request, request::Error};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub(crate) const PLACEHOLDER: &str = "NAME";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b':');

pub(crate) type Built = Result<http::Request<Vec<u8>>, Error>;

/// The request, with the name in place of [`PLACEHOLDER`]. A request for a whole collection stays as it is.
pub(crate) fn with_name(request: Built, collection: &Request, name: &str) -> Built {
    let mut request = request?;
    let collection = &collection.url_path;
    let url = request.uri().to_string();
    let Some(rest) = url.strip_prefix(&format!("{collection}/{PLACEHOLDER}")) else {
        return Ok(request);
    };
    // The server unescapes a path before it splits it, so these could still name another object.
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        let rule = "a name may not be empty, `.` or `..`, or contain `/` or `%`";
        return Err(Error::Validation(rule.into()));
    }
    let url = format!("{collection}/{}{rest}", utf8_percent_encode(name, ESCAPED));
    *request.uri_mut() =
        http::Uri::try_from(url).map_err(|cause| Error::BuildRequest(cause.into()))?;
    Ok(request)
}
