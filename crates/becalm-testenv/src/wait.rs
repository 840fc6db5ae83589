//! Waits for one object, and says what it looked like if the wait fails.

use std::{fmt, pin::pin, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Event;
use kube::{
    Api, Client, Resource,
    api::ListParams,
    runtime::{WatchStreamExt, wait::Condition, watcher::watch_object},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{Error, TestServer};

const DEFAULT_LIMIT: Duration = Duration::from_secs(60);
const EVENTS_LIMIT: Duration = Duration::from_secs(5);

/// A wait for one object. On timeout its error shows the object's last state and its Events.
///
/// ```
/// use k8s_openapi::api::core::v1::Namespace;
/// use kube::Api;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = becalm_testenv::TestServer::builder().with_controllers().start().await?;
/// let (namespaces, name) = (Api::<Namespace>::all(server.client()), server.namespace().await?);
/// server.wait(&namespaces, &name).until(|namespace| namespace.status.is_some()).await?;
///
/// namespaces.delete(&name, &Default::default()).await?;
/// server.wait(&namespaces, &name).until_gone().await?;
/// # Ok(()) }
/// ```
#[must_use = "a wait does nothing until it is told what to wait for"]
pub struct Wait<K> {
    admin: Client,
    api: Api<K>,
    name: String,
    limit: Duration,
}

impl TestServer {
    /// Begins a [`Wait`] for the object of this name.
    pub fn wait<K: Clone>(&self, api: &Api<K>, name: &str) -> Wait<K> {
        Wait { admin: self.client(), api: api.clone(), name: name.into(), limit: DEFAULT_LIMIT }
    }
}

impl<K> Wait<K>
where
    K: Resource + Clone + fmt::Debug + Serialize + DeserializeOwned + Send + 'static,
{
    /// How long to wait. The default is a minute.
    pub fn within(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    /// Waits until the object exists and passes `test`, and returns that version of it.
    ///
    /// # Errors
    /// [`Error::Timeout`].
    pub async fn until(self, mut test: impl FnMut(&K) -> bool) -> Result<K, Error> {
        self.find(|object| object.filter(|object| test(object)).cloned()).await
    }

    /// Waits until there is no object of this name.
    ///
    /// # Errors
    /// [`Error::Timeout`].
    pub async fn until_gone(self) -> Result<(), Error> {
        self.find(|object| object.is_none().then_some(())).await
    }

    /// Waits for one of kube's [conditions](kube::runtime::wait::conditions), and returns the object
    /// if there is one.
    ///
    /// # Errors
    /// [`Error::Timeout`].
    pub async fn until_condition(self, condition: impl Condition<K>) -> Result<Option<K>, Error> {
        self.find(|object| condition.matches_object(object).then(|| object.cloned())).await
    }

    async fn find<T>(self, mut test: impl FnMut(Option<&K>) -> Option<T>) -> Result<T, Error> {
        let mut last = None;
        let mut problem = Some("the server has not answered".to_owned());
        let watch = async {
            let mut versions = pin!(watch_object(self.api.clone(), &self.name).default_backoff());
            loop {
                match versions.next().await? {
                    Ok(object) => (last, problem) = (object, None),
                    Err(error) => {
                        problem = Some(error.to_string());
                        continue;
                    }
                }
                if let Some(found) = test(last.as_ref()) {
                    return Some(found);
                }
            }
        };
        if let Ok(Some(found)) = timeout(self.limit, watch).await {
            return Ok(found);
        }

        let url = self.api.resource_url();
        let is_secret = url.starts_with("/api/v1/") && url.ends_with("/secrets");
        let last = last.and_then(|object| serde_json::to_value(object).ok());
        let events = self.events(last.as_ref()).await;
        let mut state = match (&problem, last) {
            (_, Some(object)) => format!("Its last state: {:#}", shown(object, is_secret)),
            (None, None) => "It does not exist.".into(),
            (Some(_), None) => "It has not been seen.".into(),
        };
        // serde quotes the value that it cannot read.
        if let Some(problem) = problem {
            let problem =
                if is_secret { "withheld, since it may quote the Secret" } else { &problem };
            state += &format!("\nThe watch's last error: {problem}");
        }
        let object = format!("{url}/{}", self.name);
        let state = format!("{state}\n{events}");
        Err(Error::Timeout { object, limit: self.limit, state })
    }

    async fn events(&self, object: Option<&Value>) -> String {
        let selector = match object.and_then(|object| object["metadata"]["uid"].as_str()) {
            Some(uid) => format!("involvedObject.uid={uid}"),
            None => format!(
                "involvedObject.name={},involvedObject.namespace={}",
                self.name,
                self.api.namespace().unwrap_or_default()
            ),
        };
        let api = Api::<Event>::all(self.admin.clone());
        let params = ListParams::default();
        let Ok(Ok(events)) = timeout(EVENTS_LIMIT, api.list(&params.fields(&selector))).await
        else {
            return "Its Events cannot be listed.".into();
        };
        let line = |event: Event| {
            let [type_, reason, message] =
                [event.type_, event.reason, event.message].map(Option::unwrap_or_default);
            format!("\n  {type_} {reason}: {message}")
        };
        let lines: String = events.into_iter().map(line).collect();
        if lines.is_empty() { "It has no Events.".into() } else { format!("Its Events:{lines}") }
    }
}

/// The object without its managedFields, and a Secret without its values.
fn shown(mut object: Value, is_secret: bool) -> Value {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    // kubectl keeps a copy of the values in an annotation.
    for place in ["/data", "/stringData", "/metadata/annotations"].iter().filter(|_| is_secret) {
        if let Some(Value::Object(values)) = object.pointer_mut(place) {
            values.values_mut().for_each(|value| *value = json!("(withheld)"));
        }
    }
    object
}

impl<K> fmt::Debug for Wait<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut wait = f.debug_struct("Wait");
        wait.field("name", &self.name).field("limit", &self.limit).finish_non_exhaustive()
    }
}
