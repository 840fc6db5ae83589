//! Work on a thread with a runtime of its own. A shared server outlives the runtime of the test that
//! started it, and a test may block its own thread while a program that it runs needs the proxy.

use std::{
    io,
    panic::AssertUnwindSafe,
    thread::{self, JoinHandle},
};

use tokio::sync::oneshot;

use crate::Error;

/// Dropping this stops the work. Nothing else touches it, so no panic can leave it half changed.
pub(crate) struct Background(AssertUnwindSafe<Option<(oneshot::Sender<()>, JoinHandle<()>)>>);

impl Background {
    /// `prepare` runs at once, in the context of the new runtime, so that its errors are returned.
    pub(crate) fn spawn<F: Future<Output = ()> + Send + 'static>(
        name: &str,
        prepare: impl FnOnce() -> io::Result<F>,
    ) -> Result<Self, Error> {
        Self::try_spawn(name, prepare).map_err(Error::io(format!("a thread for the {name}")))
    }

    fn try_spawn<F: Future<Output = ()> + Send + 'static>(
        name: &str,
        prepare: impl FnOnce() -> io::Result<F>,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel::<()>();
        let thread = thread::Builder::new().name(name.into());
        let thread = thread.spawn(move || drop(runtime.block_on(stopped)))?;
        let background = Self(AssertUnwindSafe(Some((stop, thread))));
        let _context = handle.enter();
        handle.spawn(prepare()?);
        Ok(background)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
