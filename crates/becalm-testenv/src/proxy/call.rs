//! Reads a request's method and URL as the API server does.

use std::fmt;

use http::{Method, Uri};

/// A request that has reached the [`Proxy`](crate::Proxy), described in the words of RBAC.
///
/// ```
/// fn creates_a_deployment(call: &becalm_testenv::Call) -> bool {
///     call.verb() == "create" && call.group() == "apps" && call.resource() == Some("deployments")
/// }
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Call {
    verb: String,
    path: String,
    group: String,
    resource: Option<String>,
    subresource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
    is_dry_run: bool,
}

impl Call {
    pub(super) fn new(method: &Method, uri: &Uri, body: &[u8]) -> Self {
        let path = percent_encoding::percent_decode_str(uri.path()).decode_utf8_lossy();
        let mut call = Self::at(&path);
        let is_watch = call.verb == "watch"
            || parameter(uri, "watch").is_some_and(|value| !["0", "false"].contains(&&*value));
        call.verb = match (method.as_str(), &call.resource, &call.name) {
            (method, None, _) => method.to_lowercase(),
            ("GET" | "HEAD", ..) if is_watch => "watch".into(),
            ("GET" | "HEAD", _, None) => "list".into(),
            ("POST", ..) => "create".into(),
            ("PUT", ..) => "update".into(),
            ("DELETE", _, None) => "deletecollection".into(),
            (method, ..) => method.to_lowercase(),
        };
        // A delete can carry its options in the body.
        let options = (method == Method::DELETE).then(|| serde_json::from_slice(body).ok());
        let options: serde_json::Value = options.flatten().unwrap_or_default();
        call.is_dry_run = parameter(uri, "dryRun").is_some() || options["dryRun"][0] == "All";
        call
    }

    fn at(path: &str) -> Self {
        let mut call = Self { path: path.into(), ..Self::default() };
        let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
        let (group, mut rest) = match &parts[..] {
            ["api", _version, rest @ ..] => ("", rest),
            ["apis", group, _version, rest @ ..] => (*group, rest),
            _ => return call,
        };
        call.group = group.into();
        if let ["watch", watched @ ..] = rest {
            call.verb = "watch".into();
            rest = watched;
        }
        if let ["namespaces", namespace, within @ ..] = rest {
            call.namespace = Some((*namespace).into());
            // These two are subresources of the Namespace, and not kinds inside it.
            if !matches!(within, [] | ["status" | "finalize"]) {
                rest = within;
            }
        }
        let part = |index: usize| rest.get(index).map(|part| (*part).to_owned());
        Self { resource: part(0), name: part(1), subresource: part(2), ..call }
    }

    /// `get`, `list`, `watch`, `create`, `update`, `patch` (an apply too), `delete` or
    /// `deletecollection`.
    pub fn verb(&self) -> &str {
        &self.verb
    }

    /// The URL's path, without its query.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The API group. It is empty for the core group.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The plural, such as `deployments`. A request for discovery has none.
    pub fn resource(&self) -> Option<&str> {
        self.resource.as_deref()
    }

    /// Such as `status`.
    pub fn subresource(&self) -> Option<&str> {
        self.subresource.as_deref()
    }

    /// The object's namespace.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The object's name. A create has none, since the URL does not tell it.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// Whether it asks for a dry run.
    pub fn is_dry_run(&self) -> bool {
        self.is_dry_run
    }

    /// Whether it asks to change something. A dry run does not.
    pub fn is_write(&self) -> bool {
        crate::audit::WRITE_VERBS.contains(&self.verb()) && !self.is_dry_run
    }
}

/// The value of a query parameter in lower case, since Python's clients send `watch=True`.
fn parameter(uri: &Uri, name: &str) -> Option<String> {
    let mut pairs = form_urlencoded::parse(uri.query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value.to_lowercase())
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(line: &str, body: &str) -> Call {
        let (method, uri) = line.split_once(' ').unwrap();
        Call::new(&method.parse().unwrap(), &uri.parse().unwrap(), body.as_bytes())
    }

    #[test]
    fn urls_are_read_as_the_server_reads_them() {
        for (line, expected) in [
            ("GET /apis/apps/v1", "get|apps||||"),
            ("GET /openapi/v3/apis/apps/v1", "get|||||"),
            ("GET /api/v1/pods?watch=True", "watch||pods|||"),
            ("GET /api/v1/pods?watch=false", "list||pods|||"),
            ("GET /api/v1/watch/namespaces/a/pods", "watch||pods|a||"),
            ("GET /api/v1/namespaces/a", "get||namespaces|a|a|"),
            ("PUT /api/v1/namespaces/a/finalize", "update||namespaces|a|a|finalize"),
            ("POST /apis/apps/v1/namespaces/a/deployments?", "create|apps|deployments|a||"),
            ("PATCH /apis/x.io/v1/namespaces/a/ys/b/status", "patch|x.io|ys|a|b|status"),
            ("DELETE /apis/x.io/v1/roles/a%3Ab", "delete|x.io|roles||a:b|"),
            ("DELETE /api/v1/namespaces/a/pods", "deletecollection||pods|a||"),
        ] {
            let it = call(line, "");
            let parts = [it.resource(), it.namespace(), it.name(), it.subresource()];
            let parts = parts.map(Option::unwrap_or_default).join("|");
            assert_eq!(format!("{}|{}|{parts}", it.verb(), it.group()), expected, "{line}");
        }
    }

    #[test]
    fn a_dry_run_is_no_write_whether_the_url_or_the_body_asks_for_it() {
        assert!(call("DELETE /api/v1/nodes/a", "{}").is_write());
        assert!(!call("DELETE /api/v1/nodes/a", r#"{"dryRun": ["All"]}"#).is_write());
        assert!(!call("PATCH /api/v1/nodes/a?force=true&dryRun=All", "").is_write());
    }
}
