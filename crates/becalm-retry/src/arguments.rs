//! The forms that an argument may take. Each `Form` parameter only keeps impls from overlapping.

use std::{convert::Infallible, error::Error, ops::Deref, sync::Arc};

use kube::Resource;

/// Where an update starts: a name (`str` or `String`), or a cached object (`K` or `Arc<K>`).
pub trait Start<K, Form>: sealed::Start<K, Form> {}
impl<K, Form, T: sealed::Start<K, Form> + ?Sized> Start<K, Form> for T {}

/// What a change may return: `()`, or `Result<(), E>` with an error `E` of your own.
pub trait ChangeResult<E>: sealed::ChangeResult<E> {}
impl<E, T: sealed::ChangeResult<E>> ChangeResult<E> for T {}

/// A standard error, or a box of one such as `anyhow::Error`.
pub trait AnyError<Form>: sealed::AnyError<Form> {}
impl<Form, T: sealed::AnyError<Form>> AnyError<Form> for T {}

#[allow(unreachable_pub, reason = "bounds of public traits, which nobody else may implement")]
pub(crate) mod sealed {
    pub enum Plain {}
    pub enum Pointer {}
    pub enum Name {}

    pub trait Start<K, Form> {
        fn name_and_object(&self) -> (&str, Option<&K>);
    }

    pub trait ChangeResult<E> {
        fn into_result(self) -> Result<(), E>;
    }

    pub trait AnyError<Form> {
        fn as_error(&self) -> &(dyn std::error::Error + 'static);
    }
}

impl<K> sealed::Start<K, sealed::Name> for str {
    fn name_and_object(&self) -> (&str, Option<&K>) {
        (self, None)
    }
}

impl<K> sealed::Start<K, sealed::Name> for String {
    fn name_and_object(&self) -> (&str, Option<&K>) {
        (self, None)
    }
}

impl<K: Resource> sealed::Start<K, sealed::Plain> for K {
    fn name_and_object(&self) -> (&str, Option<&K>) {
        (self.meta().name.as_deref().unwrap_or_default(), Some(self))
    }
}

impl<K: Resource> sealed::Start<K, sealed::Pointer> for Arc<K> {
    fn name_and_object(&self) -> (&str, Option<&K>) {
        <K as sealed::Start<K, sealed::Plain>>::name_and_object(self)
    }
}

impl sealed::ChangeResult<Infallible> for () {
    fn into_result(self) -> Result<(), Infallible> {
        Ok(())
    }
}

impl<E> sealed::ChangeResult<E> for Result<(), E> {
    fn into_result(self) -> Self {
        self
    }
}

impl<E: Error + 'static> sealed::AnyError<sealed::Plain> for E {
    fn as_error(&self) -> &(dyn Error + 'static) {
        self
    }
}

impl<E: Deref<Target = dyn Error + Send + Sync>> sealed::AnyError<sealed::Pointer> for E {
    fn as_error(&self) -> &(dyn Error + 'static) {
        &**self
    }
}
