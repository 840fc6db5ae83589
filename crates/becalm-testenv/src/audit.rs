//! Reads the server's audit log.

use std::{
    collections::HashMap,
    fmt,
    fs::{self, File},
    io::{self, BufRead, BufReader, Seek, SeekFrom},
    path::PathBuf,
    slice,
    time::{Duration, SystemTime},
};

use serde::Deserialize;
use tokio::time::{Instant, sleep};

use crate::Error;

pub(crate) const POLICY: &str = r#"{
  "apiVersion": "audit.k8s.io/v1",
  "kind": "Policy",
  "rules": [{"level": "None", "users": ["system:apiserver"]}, {"level": "Metadata"}]
}"#;

pub(crate) const SCHEDULER: &str = "system:kube-scheduler";
pub(crate) const CONTROLLERS: &str = "system:kube-controller-manager";
pub(crate) const COLLECTOR: &str = "system:garbage-collector";
pub(crate) const KUBELET: &str = "system:fake-kubelet";
const CONTROL_PLANE: [&str; 4] = [SCHEDULER, CONTROLLERS, COLLECTOR, KUBELET];

pub(crate) const WRITE_VERBS: [&str; 5] =
    ["create", "update", "patch", "delete", "deletecollection"];

/// How long to wait for the answers to requests that the log shows as under way.
const ANSWER_LIMIT: Duration = Duration::from_secs(5);

/// A place in the audit log.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let server = becalm_testenv::TestServer::start().await?;
/// let audit = server.audit();
/// server.namespace().await?;
///
/// let writes = audit.requests().await?.user("admin").writes();
/// assert_eq!(writes.resource("namespaces").len(), 1, "{writes}");
/// assert!(writes.iter().all(|request| request.code() == Some(201)));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Audit {
    log: PathBuf,
    offset: u64,
}

impl Audit {
    pub(crate) fn from_now(log: PathBuf) -> Self {
        Self { offset: fs::metadata(&log).map_or(0, |file| file.len()), log }
    }

    /// The requests that have arrived since the mark, in order, except the server's own.
    ///
    /// # Errors
    /// If the log cannot be read.
    pub async fn requests(&self) -> Result<Requests, Error> {
        self.read().await.map_err(Error::io(&self.log))
    }

    /// Runs `code` twice, in different seconds of the clock, and returns the writes meanwhile.
    pub(crate) async fn writes_around<F: Future<Output = ()>>(
        self,
        mut code: impl FnMut() -> F,
    ) -> Requests {
        code().await;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        sleep(Duration::from_millis(1010 - u64::from(now.subsec_millis()))).await;
        code().await;
        self.requests().await.unwrap_or_else(|error| panic!("{error:?}")).writes()
    }

    /// A request is logged on arrival, and again with its answer, which its sender may see first.
    async fn read(&self) -> io::Result<Requests> {
        let mut log = BufReader::new(File::open(&self.log)?);
        let mut line = Vec::new();
        if let Some(before_mark) = self.offset.checked_sub(1) {
            log.seek(SeekFrom::Start(before_mark))?;
            log.skip_until(b'\n')?;
        }
        let mut requests = Vec::new();
        let mut unanswered = HashMap::new();
        let mut deadline = None;
        loop {
            while log.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                let entry: Entry = serde_json::from_slice(&line)?;
                line.clear();
                if entry.stage != "RequestReceived" {
                    if let Some(index) = unanswered.remove(&entry.audit_id) {
                        requests[index] = Request(entry);
                    }
                } else if deadline.is_none() {
                    unanswered.insert(entry.audit_id.clone(), requests.len());
                    requests.push(Request(entry));
                }
            }
            let deadline = *deadline.get_or_insert(Instant::now() + ANSWER_LIMIT);
            if unanswered.is_empty() || Instant::now() > deadline {
                return Ok(Requests(requests));
            }
            sleep(Duration::from_millis(5)).await;
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "auditID")]
    audit_id: String,
    stage: String,
    #[serde(rename = "requestURI")]
    uri: String,
    verb: String,
    user: Identity,
    impersonated_user: Option<Identity>,
    #[serde(default)]
    object_ref: Target,
    response_status: Option<Answer>,
}

#[derive(Clone, Debug, Deserialize)]
struct Identity {
    #[serde(default)]
    username: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Target {
    api_group: Option<String>,
    resource: Option<String>,
    subresource: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
}

#[derive(Clone, Deserialize)]
struct Answer {
    code: Option<u16>,
    #[serde(default)]
    message: String,
}

/// One request to the server.
#[derive(Clone, Debug)]
pub struct Request(Entry);

impl Request {
    /// Who sent it.
    pub fn user(&self) -> &str {
        &self.0.impersonated_user.as_ref().unwrap_or(&self.0.user).username
    }

    /// `get`, `list`, `watch`, `create`, `update`, `patch` (an apply too), `delete` or
    /// `deletecollection`.
    pub fn verb(&self) -> &str {
        &self.0.verb
    }

    /// The URL's path, without its query.
    pub fn path(&self) -> &str {
        self.0.uri.split_once('?').map_or(&self.0.uri, |(path, _)| path)
    }

    /// The API group, such as `apps`. It is empty for the core group.
    pub fn group(&self) -> &str {
        self.0.object_ref.api_group.as_deref().unwrap_or_default()
    }

    /// The plural, such as `deployments`.
    pub fn resource(&self) -> Option<&str> {
        self.0.object_ref.resource.as_deref()
    }

    /// Such as `status`.
    pub fn subresource(&self) -> Option<&str> {
        self.0.object_ref.subresource.as_deref()
    }

    /// The object's namespace.
    pub fn namespace(&self) -> Option<&str> {
        self.0.object_ref.namespace.as_deref()
    }

    /// The object's name.
    pub fn name(&self) -> Option<&str> {
        self.0.object_ref.name.as_deref()
    }

    /// The HTTP status of the answer, if there has been one.
    pub fn code(&self) -> Option<u16> {
        self.0.response_status.as_ref()?.code
    }

    /// Why the server refused it, in the server's words. A refusal can quote the values that were sent,
    /// so that of a Secret is withheld.
    pub fn refusal(&self) -> Option<&str> {
        let message = &self.0.response_status.as_ref()?.message;
        let is_secret = self.group().is_empty() && self.resource() == Some("secrets");
        (self.code() >= Some(400) && !is_secret).then_some(message)
    }

    /// Whether the URL asks for a dry run. kube asks for a dry-run *delete* in the body, which is
    /// not logged, so that counts as a write.
    pub fn is_dry_run(&self) -> bool {
        self.0.uri.split(['?', '&']).skip(1).any(|parameter| parameter == "dryRun=All")
    }

    /// Whether it asks to change something, whatever the answer. A dry run does not.
    pub fn is_write(&self) -> bool {
        WRITE_VERBS.contains(&self.verb()) && !self.is_dry_run()
    }
}

/// The server's message is left out, since it can quote a Secret.
impl fmt::Debug for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Answer").field("code", &self.code).finish_non_exhaustive()
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.user(), self.verb(), self.0.uri)?;
        if let Some(name) = self.name().filter(|_| self.verb() == "create") {
            write!(f, " {name}")?;
        }
        self.code().map_or(Ok(()), |code| write!(f, " -> {code}"))
    }
}

/// Requests in order of arrival. Each filter narrows the list; it prints one request a line.
///
/// ```
/// fn deleted_secrets(requests: &becalm_testenv::Requests) -> usize {
///     requests.user("my-operator").writes().verb("delete").resource("secrets").len()
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Requests(Vec<Request>);

impl Requests {
    /// Those sent by this user.
    pub fn user(&self, name: &str) -> Self {
        self.filter(|request| request.user() == name)
    }

    /// Those with this [verb](Request::verb).
    pub fn verb(&self, verb: &str) -> Self {
        self.filter(|request| request.verb() == verb)
    }

    /// Those for this API group. The core group is `""`.
    pub fn group(&self, group: &str) -> Self {
        self.filter(|request| request.resource().is_some() && request.group() == group)
    }

    /// Those for this plural, such as `deployments`, in any group.
    pub fn resource(&self, resource: &str) -> Self {
        self.filter(|request| request.resource() == Some(resource))
    }

    /// Those for the objects with this plural and name, subresources included.
    pub fn object(&self, resource: &str, name: &str) -> Self {
        self.filter(|request| request.resource() == Some(resource) && request.name() == Some(name))
    }

    /// Those in this namespace.
    pub fn namespace(&self, namespace: &str) -> Self {
        self.filter(|request| request.namespace() == Some(namespace))
    }

    /// Those that do not come from the controllers, the scheduler or the stand-in kubelet.
    pub fn without_control_plane(&self) -> Self {
        self.filter(|request| !CONTROL_PLANE.contains(&request.user()))
    }

    /// The [writes](Request::is_write).
    pub fn writes(&self) -> Self {
        self.filter(Request::is_write)
    }

    /// The [dry runs](Request::is_dry_run).
    pub fn dry_runs(&self) -> Self {
        self.filter(Request::is_dry_run)
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each request.
    pub fn iter(&self) -> slice::Iter<'_, Request> {
        self.0.iter()
    }

    fn filter(&self, keep: impl Fn(&Request) -> bool) -> Self {
        Self(self.iter().filter(|request| keep(request)).cloned().collect())
    }
}

impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|request| writeln!(f, "{request}"))
    }
}
