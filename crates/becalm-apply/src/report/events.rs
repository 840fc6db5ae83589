//! Publishes Events. kube's recorder would merge those that differ only in their note.

use std::{
    env,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams, core::ObjectMeta};

use crate::model::{Cause, Observation, Outcome, owner::Owner, text::cut};

const PATIENCE: Duration = Duration::from_secs(2);
const NOTE_BYTES: usize = 1024;
const INSTANCE_BYTES: usize = 128;
const LABEL_BYTES: usize = 63;

pub(crate) struct Events {
    controller: String,
    instance: String,
    has_warned: AtomicBool,
}

impl Events {
    pub(crate) fn new(manager: &str) -> Self {
        let controller = label(manager);
        let pod = env::var("HOSTNAME").ok().filter(|name| !name.is_empty());
        let instance = cut(pod.as_ref().unwrap_or(&controller), INSTANCE_BYTES).into();
        Self { controller, instance, has_warned: AtomicBool::new(false) }
    }

    pub(crate) async fn publish(
        &self,
        client: &Client,
        observation: &Observation,
        owner: Option<&Owner>,
    ) {
        let (Some(cause), target) = (observation.cause(), observation.target()) else { return };
        let (reason, note) = describe(observation, cause);
        let event = Event {
            metadata: ObjectMeta {
                name: Some(format!("{}.{:016x}", label(target.name()), fastrand::u64(..))),
                ..Default::default()
            },
            action: Some(if reason == "Deleted" { "Delete" } else { "Apply" }.into()),
            event_time: Some(MicroTime(Timestamp::now())),
            note: Some(note),
            reason: Some(reason.into()),
            regarding: Some(ObjectReference {
                api_version: Some(target.resource.api_version.clone()),
                kind: Some(target.kind().into()),
                namespace: target.namespace.clone(),
                name: Some(target.name.clone()),
                // A Secret's uid keeps the digest that rolls its pods from being guessed.
                uid: observation.uid.clone().filter(|_| !target.is_secret()),
                ..Default::default()
            }),
            related: owner.and_then(reference),
            reporting_controller: Some(self.controller.clone()),
            reporting_instance: Some(self.instance.clone()),
            type_: Some(if *cause == Cause::Ours { "Normal" } else { "Warning" }.into()),
            ..Default::default()
        };
        let api = Api::namespaced(client.clone(), target.namespace().unwrap_or("default"));
        let params = PostParams::default();
        let error = match tokio::time::timeout(PATIENCE, api.create(&params, &event)).await {
            Ok(Ok(_)) => return,
            Ok(Err(error)) => error.to_string(),
            Err(elapsed) => elapsed.to_string(),
        };
        if self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::debug!("cannot publish an event about {target}: {error}");
        } else {
            tracing::warn!("cannot publish an event about {target}: {error}");
        }
    }
}

fn reference(owner: &Owner) -> Option<ObjectReference> {
    let reference = owner.reference.clone()?;
    Some(ObjectReference {
        api_version: Some(reference.api_version),
        kind: Some(reference.kind),
        namespace: owner.target.namespace.clone(),
        name: Some(reference.name),
        uid: Some(reference.uid),
        ..Default::default()
    })
}

fn describe(observation: &Observation, cause: &Cause) -> (&'static str, String) {
    let fields = observation.fields();
    let (reason, action) = match (observation.outcome(), cause) {
        (Outcome::Deleted, _) => {
            return ("Deleted", "Deleted, since it is no longer wanted".into());
        }
        (Outcome::Created, Cause::Ours) if fields.is_empty() => {
            return ("Created", "Created".into());
        }
        (Outcome::Created, _) if fields.is_empty() => {
            return ("Repaired", "Created again, after someone deleted it".into());
        }
        (Outcome::Created, _) => ("Recreated", "Recreated to change"),
        (Outcome::Replacing, _) => ("Replacing", "Deleted to change"),
        (_, Cause::Ours) => ("Updated", "Changed"),
        _ => ("Repaired", "Restored"),
    };
    let blame = match cause {
        Cause::Ours => String::new(),
        Cause::Outside { manager } => {
            format!(", after a change by {}", cut(manager.as_deref().unwrap_or("someone"), 256))
        }
    };
    // Leaves room for the words around the list.
    let room = NOTE_BYTES - action.len() - blame.len() - 32;
    let mut bytes = 0;
    let fits = |field: &&&str| {
        bytes += field.len() + 2;
        bytes <= room
    };
    let shown = fields.iter().take_while(fits).count().max(1).min(fields.len());
    let rest = match fields.len() - shown {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    (reason, format!("{action} {}{rest}{blame}", cut(&fields[..shown].join(", "), room)))
}

/// A DNS label that resembles the text. RBAC names and field managers may hold nearly anything.
fn label(text: &str) -> String {
    let plain = text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    match cut(&plain, LABEL_BYTES).trim_matches('-') {
        "" => "unnamed".into(),
        label => label.into(),
    }
}
