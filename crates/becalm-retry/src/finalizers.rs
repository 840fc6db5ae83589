//! Adds and removes one finalizer.

use std::convert::Infallible;

use kube::{Api, Resource, ResourceExt};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, Retry, Start, Updated, wire};

impl Retry {
    /// Adds a finalizer, and keeps everyone else's. With a cached object that has it, nothing is sent.
    ///
    /// ```
    /// use k8s_openapi::api::core::v1::Namespace;
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let server = becalm_testenv::TestServer::start().await?;
    /// let (retry, api) = (becalm_retry::Retry::new(), kube::Api::<Namespace>::all(server.client()));
    /// let held = retry.add_finalizer(&api, "default", "example.com/backup").await?;
    /// assert!(retry.remove_finalizer(&api, held.object(), "example.com/backup").await?.is_some());
    /// assert!(retry.remove_finalizer(&api, "gone", "example.com/backup").await?.is_none());
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As [`update`](Self::update). An object that is being deleted and lacks the finalizer is
    /// [`Error::Terminating`]: do not start what the finalizer was to clean up.
    pub async fn add_finalizer<K, Form>(
        &self,
        api: &Api<K>,
        start: &(impl Start<K, Form> + ?Sized),
        finalizer: &str,
    ) -> Result<Updated<K>, Error>
    where
        K: Resource + Clone + Serialize + DeserializeOwned,
    {
        let has_it = |object: &K| object.finalizers().iter().any(|listed| listed == finalizer);
        let add = |object: &mut K| {
            if !has_it(object) && object.meta().deletion_timestamp.is_none() {
                object.finalizers_mut().push(finalizer.into());
            }
        };
        let updated = self.update::<K, (), Infallible, Form>(api, start, add).await?;
        let object = updated.object();
        if !has_it(object) && object.meta().deletion_timestamp.is_some() {
            return Err(Error::Terminating { object: wire::label(api, &object.name_any()) });
        }
        Ok(updated)
    }

    /// Removes a finalizer, and keeps everyone else's. With a cached object that lacks it, nothing is
    /// sent. It returns `None` if the object has gone already, or another has taken its name.
    /// [`add_finalizer`](Self::add_finalizer) has an example.
    ///
    /// # Errors
    /// As [`update`](Self::update).
    pub async fn remove_finalizer<K, Form>(
        &self,
        api: &Api<K>,
        start: &(impl Start<K, Form> + ?Sized),
        finalizer: &str,
    ) -> Result<Option<Updated<K>>, Error>
    where
        K: Resource + Clone + Serialize + DeserializeOwned,
    {
        let remove = |object: &mut K| {
            if let Some(finalizers) = &mut object.meta_mut().finalizers {
                finalizers.retain(|listed| listed != finalizer);
            }
        };
        match self.update::<K, (), Infallible, Form>(api, start, remove).await {
            Err(Error::Deleted { .. } | Error::Recreated { .. }) => Ok(None),
            Err(error @ Error::NotFound { .. }) if !error.is_kind_not_served() => Ok(None),
            result => result.map(Some),
        }
    }
}
