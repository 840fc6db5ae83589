//! One line of an audit log.

use std::{borrow::Cow, time::Duration};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    fight::{Key, Requester},
    owners::{self, Writer},
    text::shortened,
};

/// A text that a client has chosen is cut to this length, so that it cannot fill the memory.
const LONGEST_TEXT: usize = 253;
const WRITES: [&str; 5] = ["create", "update", "patch", "delete", "deletecollection"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry<'l> {
    #[serde(borrow)]
    pub(super) stage: Cow<'l, str>,
    #[serde(borrow)]
    pub(super) verb: Cow<'l, str>,
    #[serde(borrow, default, rename = "requestURI")]
    uri: Cow<'l, str>,
    #[serde(borrow, default)]
    user: User<'l>,
    #[serde(borrow)]
    impersonated_user: Option<User<'l>>,
    #[serde(borrow, default)]
    user_agent: Cow<'l, str>,
    #[serde(borrow, default)]
    pub(super) object_ref: Target<'l>,
    #[serde(borrow, default)]
    pub(super) response_status: Status<'l>,
    #[serde(borrow)]
    pub(super) response_object: Option<&'l RawValue>,
    #[serde(borrow, default)]
    stage_timestamp: Cow<'l, str>,
    #[serde(borrow, default)]
    request_received_timestamp: Cow<'l, str>,
}

#[derive(Default, Deserialize)]
struct User<'l> {
    #[serde(borrow, default)]
    username: Cow<'l, str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Target<'l> {
    #[serde(borrow)]
    pub(super) resource: Cow<'l, str>,
    #[serde(borrow)]
    pub(super) api_group: Cow<'l, str>,
    #[serde(borrow)]
    pub(super) subresource: Cow<'l, str>,
    #[serde(borrow)]
    pub(super) namespace: Cow<'l, str>,
    #[serde(borrow)]
    pub(super) name: Cow<'l, str>,
    /// For an update, the version that it has started from.
    #[serde(borrow)]
    pub(super) resource_version: Cow<'l, str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Status<'l> {
    pub(super) code: u16,
    #[serde(borrow)]
    pub(super) message: Cow<'l, str>,
}

impl Entry<'_> {
    pub(super) fn is_write(&self) -> bool {
        WRITES.contains(&&*self.verb)
    }

    /// The time since 1970.
    pub(super) fn time(&self) -> Option<Duration> {
        let texts = [&self.stage_timestamp, &self.request_received_timestamp];
        let time = texts.iter().find_map(|text| text.parse::<jiff::Timestamp>().ok())?;
        time.as_duration().try_into().ok()
    }

    pub(super) fn key(&self) -> Key {
        let Target { resource, api_group, namespace, name, .. } = &self.object_ref;
        let [resource, group, mut namespace, name] =
            [resource, api_group, namespace, name].map(|it| shortened(it, LONGEST_TEXT));
        // The log gives a Namespace its own name as its namespace.
        if resource == "namespaces" {
            namespace.clear();
        }
        Key { resource, group, namespace, name: if name.is_empty() { "*".into() } else { name } }
    }

    fn username(&self) -> &str {
        &self.impersonated_user.as_ref().unwrap_or(&self.user).username
    }

    pub(super) fn requester(&self) -> Requester {
        let [user, user_agent] =
            [self.username(), &self.user_agent].map(|it| shortened(it, LONGEST_TEXT));
        Requester { user, user_agent }
    }

    fn program(&self) -> &str {
        self.user_agent.split('/').next().unwrap_or_default()
    }

    pub(super) fn is_by_the_control_plane(&self) -> bool {
        let user = self.username();
        let is_system = user.starts_with("system:") && user != "system:admin";
        (is_system && !user.starts_with("system:serviceaccount:"))
            || owners::is_control_plane(self.program())
    }

    fn parameter(&self, name: &str) -> Option<Cow<'_, str>> {
        let query = self.uri.split_once('?')?.1;
        form_urlencoded::parse(query.as_bytes()).find(|(it, _)| it == name).map(|(_, value)| value)
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.parameter("dryRun").is_some()
    }

    /// The server names a manager after the user agent, if the request names none.
    pub(super) fn manager(&self) -> Writer {
        match self.parameter("fieldManager").as_deref().unwrap_or(self.program()) {
            "" => Writer::Unknown,
            name => Writer::named(name),
        }
    }
}
