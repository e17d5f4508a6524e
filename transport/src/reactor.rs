//! The thread that handles packets.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::{runtime, sync::mpsc};

use super::tuning;

/// Time for the last closing packets to leave. QUIC's full draining period would delay every exit.
const LINGER: Duration = Duration::from_millis(1);

pub(super) struct Reactor {
    pub(super) runtime: runtime::Handle,
    /// The thread runs until every copy of this is dropped. Fields drop in order.
    running: mpsc::Sender<Infallible>,
    _thread: JoinOnDrop,
}

impl Reactor {
    pub(super) fn start() -> io::Result<Arc<Self>> {
        tuning::keep_freed_memory();
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, (running, mut stopped)) = (runtime.handle().clone(), mpsc::channel(1));
        let thread = thread::Builder::new().name("network".into()).spawn(move || {
            runtime.block_on(async {
                stopped.recv().await;
                tokio::time::sleep(LINGER).await;
            });
            // A proxy's name may still be waiting for its name server.
            runtime.shutdown_background();
        })?;
        Ok(Arc::new(Self { runtime: handle, running, _thread: JoinOnDrop(Some(thread)) }))
    }

    /// Runs `task` on the network thread, which does not stop before the task has.
    pub(super) fn see_through(&self, task: impl Future<Output = ()> + Send + 'static) {
        let running = self.running.clone();
        self.runtime.spawn(async move {
            task.await;
            drop(running);
        });
    }
}

struct JoinOnDrop(Option<JoinHandle<()>>);

impl Drop for JoinOnDrop {
    fn drop(&mut self) {
        if let Some(thread) = self.0.take() {
            thread.join().ok();
        }
    }
}
