//! Tests that need no server.

mod conventions;
mod folding;
mod passes;
mod properties;
mod readiness;
mod setting;
mod workloads;

use becalm_conditions::get;
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_700_000_000 + second).unwrap()
}

fn condition(type_: &str, status: &str, reason: &str, message: &str) -> Condition {
    Condition {
        type_: type_.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        last_transition_time: Time(at(0)),
        observed_generation: None,
    }
}

fn row<'l>(list: &'l [Condition], type_: &str) -> [&'l str; 3] {
    let found = get(list, type_).unwrap();
    [&found.status, &found.reason, &found.message]
}
