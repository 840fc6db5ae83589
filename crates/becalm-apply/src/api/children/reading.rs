//! Reads an object that the parent's spec names, and that the set does not own.

use std::{sync::Arc, time::Duration};

use kube::{Resource, core::ApiResource};
use serde::{Serialize, de::DeserializeOwned};

use super::Children;
use crate::{
    model::{
        Error, Target,
        object::{self, Parse},
        target::is_namespaced,
    },
    plan::set::survey,
    watch::{feed::Health, reads::Found},
};

/// How soon to read again when no watch would tell of a change.
const WITHOUT_A_WATCH: Duration = Duration::from_secs(60);

impl Children<'_> {
    /// Reads an object in the parent's namespace, or a cluster-scoped one, such as a Secret that the spec
    /// names. The set does not own it.
    ///
    /// Under a `Controller` with `WatchChildren`, the object is kept, so a pass at rest sends no request,
    /// and its change, creation or deletion wakes the parent. That needs `list` and `watch` as well as
    /// `get`. The watch gets only metadata, and the objects that no parent reads are not kept. Without a
    /// watch, each pass asks the server, and its [summary](Self::finish) asks for another in a minute.
    ///
    /// ```
    /// use becalm_apply::{Children, Error};
    /// use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
    ///
    /// async fn deploy(children: &Children<'_>, web: &Deployment, login: &str) -> Result<(), Error> {
    ///     let login = children.read::<Secret>(login).await?;
    ///     children.apply(web).roll_with(&login).await.map(drop)
    /// }
    /// ```
    ///
    /// # Errors
    /// [`Error::Missing`] if there is no such object. Any other error also keeps this pass from pruning.
    pub async fn read<K>(&self, name: &str) -> Result<K, Error>
    where
        K: Resource<DynamicType = ()>
            + Clone
            + Serialize
            + DeserializeOwned
            + Send
            + Sync
            + 'static,
    {
        self.read_in(self.pass.parent.target.namespace().unwrap_or_default(), name).await
    }

    /// As [`read`](Self::read), in this namespace. Whoever can edit the parent then reads with the
    /// operator's rights, so check a namespace that the spec gives.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub async fn read_in<K>(&self, namespace: &str, name: &str) -> Result<K, Error>
    where
        K: Resource<DynamicType = ()>
            + Clone
            + Serialize
            + DeserializeOwned
            + Send
            + Sync
            + 'static,
    {
        let namespace = is_namespaced::<K>().then(|| namespace.into());
        let target =
            Target { resource: ApiResource::erase::<K>(&()), namespace, name: name.into() };
        let found = self.find(&target, object::parse::<K>).await.and_then(|found| {
            let typed =
                |object| object::convert::<K>(object).map_err(|error| target.json_error(&error));
            found.map(typed).transpose()
        });
        let found = found.inspect_err(|error| self.pass.progress().errors.push(error.copy()))?;
        found.map(Arc::unwrap_or_clone).ok_or_else(|| Error::Missing { object: target.to_string() })
    }

    async fn find(&self, target: &Target, parse: Parse) -> Result<Found, Error> {
        target.check()?;
        let parent = &self.pass.membership.parent;
        let mut reads = self.applier.watches.reads(&self.pass.parent_kind, parent, target);
        if let Some(it) = &reads
            && it.watch.health_for(parent).await != Health::Running
        {
            reads = None;
        }
        if let Some(found) = reads.as_ref().and_then(|reads| reads.get(target, parent)) {
            return Ok(found);
        }
        let raw = self.applier.engine.ask(target, |answers| survey::get(answers, target)).await;
        let found = raw.map_err(|error| error.during("read"))?.as_ref().map(parse).transpose();
        let found = found.map_err(|error| target.json_error(&error))?;
        match reads {
            Some(reads) => reads.store(target, found.clone()),
            None => self.pass.progress().call_again_in = Some(WITHOUT_A_WATCH),
        }
        Ok(found)
    }
}
