//! Watches the cluster, and sends the writes that the stand-in decides on.

use std::{
    collections::{BTreeMap, HashMap},
    time::{Duration, Instant},
};

use futures::{Stream, StreamExt, stream};
use k8s_openapi::{
    api::{
        core::v1::{
            ConfigMap, Node, PersistentVolume, PersistentVolumeClaim, Pod, Secret, Service,
        },
        storage::v1::StorageClass,
    },
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Kubelet, nodes, pods, services, storage,
    world::{Kind, Objects, World, Write, name, namespace, text},
};

const BETWEEN_PASSES: Duration = Duration::from_millis(25);
/// The watch usually brings the result of a write at once. If it brings nothing, the write is repeated.
const BEFORE_REPEATING: Duration = Duration::from_secs(1);
const PARALLEL_WRITES: usize = 8;

/// The kinds that the stand-in writes to, and those that it only reads.
const WRITTEN: [Kind; 5] = [Kind::Node, Kind::Volume, Kind::Claim, Kind::Pod, Kind::Service];
const READ: [Kind; 3] = [Kind::Class, Kind::ConfigMap, Kind::Secret];

/// What the server's options ask of the stand-in.
pub(crate) struct Duties {
    pub(crate) places_pods: bool,
    pub(crate) serves_load_balancers: bool,
    /// The version that the nodes report.
    pub(crate) version: String,
}

/// When a version of an object was first seen, and the last write that was sent for it.
struct Note {
    since: Instant,
    sent: Option<(String, Instant)>,
}

/// The notes by uid and version.
type Notes = HashMap<(String, String), Note>;

pub(super) async fn run(client: Client, rules: Kubelet, duties: Duties) {
    let mut kinds: Vec<Kind> = WRITTEN.into_iter().chain(READ).collect();
    kinds.retain(|kind| *kind != Kind::Service || duties.serves_load_balancers);
    let mut events = stream::select_all(kinds.iter().map(|kind| watch(&client, *kind).boxed()));
    let mut world = World::default();
    let mut listing = BTreeMap::new();
    let mut notes = Notes::new();
    loop {
        let mut pause = std::pin::pin!(sleep(BETWEEN_PASSES));
        loop {
            tokio::select! {
                () = &mut pause => break,
                Some((kind, event)) = events.next() => {
                    absorb(&mut world, listing.entry(kind).or_default(), kind, event);
                }
            }
        }
        // A volume would look released if the claims had not been listed yet.
        if world.0.len() < kinds.len() {
            continue;
        }
        let writes = stream::iter(decide(&world, &rules, &duties, &mut notes));
        writes.for_each_concurrent(PARALLEL_WRITES, |write| send_or_log(&client, write)).await;
    }
}

fn watch(client: &Client, kind: Kind) -> impl Stream<Item = (Kind, Event<DynamicObject>)> + use<> {
    let resource = match kind {
        Kind::Class => ApiResource::erase::<StorageClass>(&()),
        Kind::Node => ApiResource::erase::<Node>(&()),
        Kind::Volume => ApiResource::erase::<PersistentVolume>(&()),
        Kind::Claim => ApiResource::erase::<PersistentVolumeClaim>(&()),
        Kind::Pod => ApiResource::erase::<Pod>(&()),
        Kind::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
        Kind::Secret => ApiResource::erase::<Secret>(&()),
        Kind::Service => ApiResource::erase::<Service>(&()),
    };
    let events = watcher::watcher(Api::all_with(client.clone(), &resource), Default::default());
    events.default_backoff().filter_map(move |event| async move { Some((kind, event.ok()?)) })
}

fn absorb(world: &mut World, listing: &mut Objects, kind: Kind, event: Event<DynamicObject>) {
    let entry = |mut object: DynamicObject| {
        object.metadata.managed_fields = None;
        // A pod asks only which keys a ConfigMap or a Secret has.
        for field in ["data", "binaryData"] {
            let values = object.data.get_mut(field).and_then(Value::as_object_mut);
            values.into_iter().flatten().for_each(|(_, value)| *value = Value::Null);
        }
        let object = json!(object);
        ((namespace(&object).to_owned(), name(&object).to_owned()), object)
    };
    match event {
        Event::Init => listing.clear(),
        Event::InitApply(object) => listing.extend([entry(object)]),
        Event::InitDone => drop(world.0.insert(kind, std::mem::take(listing))),
        Event::Apply(object) => world.0.entry(kind).or_default().extend([entry(object)]),
        Event::Delete(object) => drop(world.0.entry(kind).or_default().remove(&entry(object).0)),
    }
}

fn decide(world: &World, rules: &Kubelet, duties: &Duties, notes: &mut Notes) -> Vec<Write> {
    let clock = Instant::now();
    let now = json!(Time(Timestamp::now()));
    let mut old_notes = std::mem::take(notes);
    let mut loads = nodes::loads(world);
    let mut writes = Vec::new();
    for (kind, object) in
        WRITTEN.into_iter().flat_map(|kind| world.all(kind).map(move |it| (kind, it)))
    {
        let metadata = &object["metadata"];
        let key =
            (text(&metadata["uid"]).to_owned(), text(&metadata["resourceVersion"]).to_owned());
        let mut note = old_notes.remove(&key).unwrap_or(Note { since: clock, sent: None });
        let write = match kind {
            Kind::Service => services::next(object),
            Kind::Node => nodes::next(object, &duties.version, text(&now)),
            Kind::Volume => storage::next_for_volume(object, world),
            Kind::Claim => storage::next_for_claim(object, world),
            Kind::Pod if pods::is_on_a_node(object, world) => pods::next(
                object,
                rules.behaviour_of(object),
                world,
                clock - note.since,
                text(&now),
            ),
            Kind::Pod if duties.places_pods && object["spec"]["nodeName"].is_null() => {
                nodes::place(object, world, &mut loads)
            }
            Kind::Pod | Kind::Class | Kind::ConfigMap | Kind::Secret => None,
        };
        let is_new = |write: &Write| {
            note.sent
                .as_ref()
                .is_none_or(|(url, at)| *url != write.url || clock - *at > BEFORE_REPEATING)
        };
        if let Some(write) = write.filter(is_new) {
            note.sent = Some((write.url.clone(), clock));
            writes.push(write);
        }
        notes.insert(key, note);
    }
    writes
}

async fn send_or_log(client: &Client, write: Write) {
    match send(client, &write).await {
        // The object has moved on, and the watch will tell how.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
        Err(error) => tracing::warn!("the stand-in kubelet cannot write {}: {error}", write.url),
        Ok(_) => {}
    }
}

pub(super) async fn send(client: &Client, write: &Write) -> kube::Result<Value> {
    let media = match write.method {
        "PATCH" => "application/strategic-merge-patch+json",
        _ => "application/json",
    };
    let request = http::Request::builder().method(write.method).uri(&write.url);
    let request = request.header("content-type", media).header("user-agent", "kubelet");
    let request = request.body(write.body.to_string().into_bytes());
    client.request(request.map_err(kube::Error::HttpError)?).await
}
