//! Many writers of one ConfigMap, under our policy and under that of Go's `retry.DefaultRetry`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use becalm_retry::{Error, Retry};
use becalm_testenv::TestServer;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;

use crate::{
    objects,
    report::{Report, Row, number, time},
};

const WRITERS: usize = 64;
const INCREMENTS: usize = 5;

/// Five tries, 10 ms apart, with up to a tenth more.
fn go_default() -> Retry {
    let delay = || Duration::from_millis(10).mul_f64(1.0 + 0.1 * fastrand::f64());
    Retry::new().schedule(move || [(); 4].map(|()| delay()))
}

pub(crate) async fn measure(server: &TestServer, report: &mut Report) -> Result<()> {
    let shared = Retry::new();
    let policies: [(&str, &dyn Fn() -> Retry); 3] = [
        ("one handle", &|| shared.clone()),
        ("a handle each", &Retry::new),
        ("Go's default policy", &go_default),
    ];
    for (policy, handle) in policies {
        let measured = contend(server, handle).await?;
        report.add(Row::other(format!("retry, {WRITERS} writers, {policy}"), measured));
    }
    Ok(())
}

fn count(map: &ConfigMap) -> Result<usize> {
    Ok(map.data.as_ref().and_then(|data| data.get("k0")).context("no count")?.parse()?)
}

async fn contend(server: &TestServer, handle: &dyn Fn() -> Retry) -> Result<String> {
    let user = server.superuser("writer").await?;
    let api = Api::namespaced(user.client(), &server.namespace().await?);
    objects::apply(&api, &objects::config_map("counter", 1, "0")?).await?;
    let increment = |map: &mut ConfigMap| {
        map.data = Some([("k0".into(), (count(map)? + 1).to_string())].into());
        anyhow::Ok(())
    };
    let writer = async |retry: Retry| {
        let mut written = 0;
        for _ in 0..INCREMENTS {
            match retry.update(&api, "counter", increment).await {
                Ok(_) => written += 1,
                Err(Error::GaveUp { .. }) => {}
                Err(error) => return Err(error.flatten()),
            }
        }
        Ok(written)
    };

    let audit = server.audit();
    let began = Instant::now();
    let written: usize = try_join_all((0..WRITERS).map(|_| writer(handle()))).await?.iter().sum();
    let elapsed = time(began.elapsed());
    let per_write = audit.requests().await?.user(user.name()).len() as f64 / written as f64;
    ensure!(count(&api.get("counter").await?)? == written, "an update was lost");
    let all = WRITERS * INCREMENTS;
    let per_write = number(per_write);
    Ok(format!("{} of {all} gave up; {per_write} requests per write; {elapsed}", all - written))
}
