//! Prints for the commands that move pods, from a thread of its own. A reader that has stopped reading must hold
//! up no deadline and no signal.

use std::io::Write;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How much may wait to be printed before what can be spared is dropped.
const MOST_BYTES: usize = 16 << 20;
/// At the end, a reader that has taken nothing for this long is given up on.
const PATIENCE: Duration = Duration::from_secs(5);

type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Output,
    Error,
}

struct Backlog {
    jobs: usize,
    bytes: usize,
}

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog { jobs: 0, bytes: 0 });
static PROGRESS: Condvar = Condvar::new();
static PRINTER: LazyLock<Sender<(Job, usize)>> = LazyLock::new(|| {
    let (sender, jobs) = channel::<(Job, usize)>();
    std::thread::spawn(move || {
        for (job, bytes) in jobs {
            job();
            let mut backlog = backlog();
            backlog.jobs -= 1;
            backlog.bytes -= bytes;
            PROGRESS.notify_all();
        }
    });
    sender
});

fn backlog() -> MutexGuard<'static, Backlog> {
    BACKLOG.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Stream {
    /// Failing to print never stops a drain.
    pub fn write(self, text: &str) {
        let _ = match self {
            Self::Output => anstream::stdout().write_all(text.as_bytes()),
            Self::Error => anstream::stderr().write_all(text.as_bytes()),
        };
    }
}

/// Has this done once all that came before it is printed. `bytes` is how much it prints.
pub fn queue(bytes: usize, job: impl FnOnce() + Send + 'static) {
    let mut backlog = backlog();
    if PRINTER.send((Box::new(job), bytes)).is_ok() {
        backlog.jobs += 1;
        backlog.bytes += bytes;
    }
}

pub fn print(stream: Stream, text: String) {
    queue(text.len(), move || stream.write(&text));
}

/// Whether there is room for text that can be spared.
pub fn has_room() -> bool {
    backlog().bytes < MOST_BYTES
}

/// Waits until all has been printed, or the reader has stopped.
pub fn flush() {
    let mut backlog = backlog();
    let mut progressed = (Instant::now(), backlog.jobs);
    while backlog.jobs > 0 && progressed.0.elapsed() < PATIENCE {
        backlog = PROGRESS.wait_timeout(backlog, PATIENCE).unwrap_or_else(PoisonError::into_inner).0;
        if backlog.jobs != progressed.1 {
            progressed = (Instant::now(), backlog.jobs);
        }
    }
}
