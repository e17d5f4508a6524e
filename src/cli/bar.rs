//! A progress bar that holds up no work.

use std::io::Write;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::output::note;
use crate::{Error, Result};

const REDRAW: Duration = Duration::from_millis(100);
/// The positions of a bar.
const LENGTH: u64 = 10_000;
const ERASE_LINE: &[u8] = b"\r\x1b[2K";

/// Standard error may be slow, or never read. So a thread of its own writes there, and no work
/// waits for it or wakes it.
pub struct Bar {
    /// The thread ends once this is dropped.
    running: Sender<()>,
    thread: JoinHandle<()>,
}

impl Bar {
    /// Shows `notice`, and then, if standard error is a terminal, the share that is done and the
    /// caption, which `look` gives.
    pub fn start(
        notice: Option<String>,
        look: impl Fn() -> (f64, String) + Send + 'static,
    ) -> Result<Self> {
        let (running, stopped) = channel();
        let show = move || {
            notice.into_iter().for_each(note);
            let template = "{wide_bar} {percent:>3}% {msg:30} {elapsed:>4}";
            let bar = ProgressBar::new(LENGTH)
                .with_style(ProgressStyle::with_template(template).expect("a valid template"))
                .with_finish(ProgressFinish::AndClear);
            while !bar.is_hidden() && stopped.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout)
            {
                let (share, caption) = look();
                bar.set_position((share.min(1.0) * LENGTH as f64) as u64);
                bar.set_message(caption);
            }
        };
        let thread = thread::Builder::new().spawn(show).map_err(Error::failure)?;
        Ok(Self { running, thread })
    }

    /// Waits for standard error, so call it only when no server is connected.
    pub fn finish(self) {
        drop(self.running);
        self.thread.join().ok();
    }
}

/// Writes a note in the place of any bar, which is then drawn again below it.
pub fn note_above(text: &str) {
    if !ProgressDrawTarget::stderr().is_hidden() {
        std::io::stderr().write_all(ERASE_LINE).ok();
    }
    note(text);
}
