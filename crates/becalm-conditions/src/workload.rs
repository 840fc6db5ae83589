//! Reads Available, Progressing and Degraded off the built-in workloads.
//!
//! `Option::from(&field)` reads a field whether or not this Kubernetes version makes it optional.

use k8s_openapi::{
    api::{
        apps::v1::{
            DaemonSet, DaemonSetSpec, Deployment, DeploymentSpec, StatefulSet, StatefulSetSpec,
        },
        batch::v1::{Job, JobSpec},
    },
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};

use crate::{Source, Status, source::Reading, text::AS_EXPECTED};

const AVAILABLE: &str = "Available";
const PROGRESSING: &str = "Progressing";
const DEGRADED: &str = "Degraded";

/// The workloads' condition structs are alike, but share no trait.
macro_rules! reading {
    ($status:expr, $type_:expr) => {
        $status.conditions.iter().flatten().find(|found| text(&found.type_) == $type_).map(
            |found| Reading {
                type_: $type_.into(),
                status: Status::read(text(&found.status)),
                reason: found.reason.clone().unwrap_or_default(),
                message: found.message.clone().unwrap_or_default(),
                since: found.last_transition_time.as_ref().map(|time| time.0),
                has_generation: true,
            },
        )
    };
}

/// A condition's type and status are optional in newer versions of k8s-openapi.
fn text<'a>(field: impl Into<Option<&'a String>>) -> &'a str {
    field.into().map_or("", String::as_str)
}

fn holds(reading: &Reading) -> bool {
    reading.status == Status::True
}

fn degraded(failure: Option<Reading>) -> Reading {
    match failure {
        Some(failure) => Reading { type_: DEGRADED.into(), status: Status::True, ..failure },
        None => Reading::new(DEGRADED, Status::False, AS_EXPECTED, String::new()),
    }
}

/// How a controller turns a percentage into pods. A StatefulSet's never goes below one.
#[derive(Clone, Copy)]
enum Rounding {
    Up,
    Down,
}

struct Pods {
    wanted: i32,
    existing: i32,
    available: i32,
    /// How many the rollout has yet to replace.
    outdated: i32,
}

impl Pods {
    fn available(&self, max_unavailable: Option<&IntOrString>, rounding: Rounding) -> Reading {
        let wanted = i64::from(self.wanted);
        let spare = match max_unavailable {
            Some(IntOrString::Int(count)) => i64::from(*count),
            Some(IntOrString::String(percent)) => {
                let percent = percent.trim_end_matches('%').parse::<u8>().unwrap_or(0);
                match rounding {
                    Rounding::Up => (wanted * i64::from(percent) + 99) / 100,
                    Rounding::Down => (wanted * i64::from(percent) / 100).max(1),
                }
            }
            None => 1,
        };
        let is_enough = i64::from(self.available) >= (wanted - spare).max(wanted.min(1));
        let reason = if is_enough { AS_EXPECTED } else { "TooFewPods" };
        let message = format!("{} of {wanted} pods are available", self.available);
        Reading::new(AVAILABLE, is_enough.into(), reason, message)
    }

    fn progressing(&self) -> Reading {
        let Self { wanted, existing, available, outdated } = *self;
        let (reason, message) = if outdated > 0 {
            ("RollingOut", format!("{outdated} of {wanted} pods are not yet updated"))
        } else if existing > wanted {
            ("RemovingPods", format!("there are {existing} pods for {wanted}"))
        } else if available < wanted {
            ("WaitingForPods", format!("{available} of {wanted} pods are available"))
        } else {
            (AS_EXPECTED, String::new())
        };
        Reading::new(PROGRESSING, (reason != AS_EXPECTED).into(), reason, message)
    }
}

fn source(metadata: &ObjectMeta, observed: Option<i64>, mut readings: [Reading; 3]) -> Source {
    let (observed, generation) = (observed.unwrap_or(0), metadata.generation.unwrap_or(0));
    if observed < generation {
        let message = format!("generation {generation} has not been seen yet");
        readings = [
            Reading::stale(AVAILABLE, observed, generation),
            Reading::new(PROGRESSING, Status::True, "NewGeneration", message),
            Reading::stale(DEGRADED, observed, generation),
        ];
    }
    if metadata.deletion_timestamp.is_some() {
        readings[0] = Reading::new(AVAILABLE, Status::False, "Terminating", "being deleted".into());
    }
    Source::of(readings.into())
}

impl From<&Deployment> for Source {
    fn from(deployment: &Deployment) -> Self {
        let spec = Option::<&DeploymentSpec>::from(&deployment.spec);
        let status = deployment.status.clone().unwrap_or_default();
        let wanted = spec.and_then(|spec| spec.replicas).unwrap_or(1);
        let pods = Pods {
            wanted,
            existing: status.replicas.unwrap_or(0),
            available: status.available_replicas.unwrap_or(0),
            outdated: wanted.saturating_sub(status.updated_replicas.unwrap_or(0)),
        };
        let overdue =
            reading!(status, PROGRESSING).filter(|own| own.reason == "ProgressDeadlineExceeded");
        let progressing = match (&overdue, spec.and_then(|spec| spec.paused)) {
            (Some(overdue), _) => Reading { status: Status::False, ..overdue.clone() },
            (_, Some(true)) => Reading::new(PROGRESSING, Status::False, "Paused", String::new()),
            _ => pods.progressing(),
        };
        let available = reading!(status, AVAILABLE)
            .unwrap_or_else(|| pods.available(Some(&IntOrString::Int(0)), Rounding::Down));
        let failure = reading!(status, "ReplicaFailure").filter(holds).or(overdue);
        let readings = [available, progressing, degraded(failure)];
        source(&deployment.metadata, status.observed_generation, readings)
    }
}

impl From<&StatefulSet> for Source {
    fn from(set: &StatefulSet) -> Self {
        let spec = Option::<&StatefulSetSpec>::from(&set.spec);
        let status = set.status.clone().unwrap_or_default();
        let strategy = spec.and_then(|spec| spec.update_strategy.clone()).unwrap_or_default();
        let rolling = strategy.rolling_update.unwrap_or_default();
        let wanted = spec.and_then(|spec| spec.replicas).unwrap_or(1);
        let due = match strategy.type_.as_deref() {
            Some("OnDelete") => 0,
            _ => wanted.saturating_sub(rolling.partition.unwrap_or(0)),
        };
        let pods = Pods {
            wanted,
            existing: Option::from(status.replicas).unwrap_or(0),
            available: status.available_replicas.unwrap_or(0),
            outdated: due.saturating_sub(status.updated_replicas.unwrap_or(0)),
        };
        let available = pods.available(rolling.max_unavailable.as_ref(), Rounding::Down);
        source(
            &set.metadata,
            status.observed_generation,
            [available, pods.progressing(), degraded(None)],
        )
    }
}

impl From<&DaemonSet> for Source {
    fn from(set: &DaemonSet) -> Self {
        let spec = Option::<&DaemonSetSpec>::from(&set.spec);
        let status = set.status.clone().unwrap_or_default();
        let strategy = spec.and_then(|spec| spec.update_strategy.clone()).unwrap_or_default();
        let wanted: i32 = Option::from(status.desired_number_scheduled).unwrap_or(0);
        let due = if strategy.type_.as_deref() == Some("OnDelete") { 0 } else { wanted };
        let pods = Pods {
            wanted,
            existing: Option::from(status.current_number_scheduled).unwrap_or(0),
            available: status.number_available.unwrap_or(0),
            outdated: due.saturating_sub(status.updated_number_scheduled.unwrap_or(0)),
        };
        let available = pods.available(
            strategy.rolling_update.unwrap_or_default().max_unavailable.as_ref(),
            Rounding::Up,
        );
        source(
            &set.metadata,
            status.observed_generation,
            [available, pods.progressing(), degraded(None)],
        )
    }
}

impl From<&Job> for Source {
    fn from(job: &Job) -> Self {
        let status = job.status.clone().unwrap_or_default();
        let failure = reading!(status, "Failed").filter(holds);
        let failure = failure.or(reading!(status, "FailureTarget").filter(holds));
        let is_complete = reading!(status, "Complete").filter(holds).is_some();
        let phase = match Option::<&JobSpec>::from(&job.spec).and_then(|spec| spec.suspend) {
            _ if is_complete => "Complete",
            _ if failure.is_some() => "Failed",
            Some(true) => "Suspended",
            _ => "Running",
        };
        let readings = [
            Reading::new(AVAILABLE, is_complete.into(), phase, String::new()),
            Reading::new(PROGRESSING, (phase == "Running").into(), phase, String::new()),
            degraded(failure),
        ];
        // A Job's status names no generation.
        source(&job.metadata, job.metadata.generation, readings)
    }
}
