//! What Ctrl-C, SIGTERM and a closed terminal do to a command.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::files::Partial;
use anyhow::{Context, Result};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Whether the command will notice a request to stop, and save its work first.
static IS_LISTENING: AtomicBool = AtomicBool::new(false);
static STOP_REQUESTED: AtomicBool = AtomicBool::new(false);

/// From now on a signal removes unfinished files, and then ends the process as it would have.
pub fn watch() -> Result<()> {
    let watched = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = Signals::new(watched).context("cannot watch for signals")?;
    let handle = move || {
        for signal in &mut signals {
            let is_first = IS_LISTENING.load(SeqCst) && !STOP_REQUESTED.swap(true, SeqCst);
            // A closing terminal sends SIGHUP twice, which is no sign of an impatient user.
            let is_echo = signal == SIGHUP && STOP_REQUESTED.load(SeqCst);
            if !is_first && !is_echo {
                Partial::remove_all_and(|| {
                    let _ = signal_hook::low_level::emulate_default_handler(signal);
                });
            }
        }
    };
    let thread = std::thread::Builder::new().stack_size(128 << 10).spawn(handle);
    thread.map(drop).context("cannot watch for signals")
}

/// `nohup` and a shell's background jobs ignore some signals, and those must stay ignored.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}

/// Makes the first signal only a request to stop. A second still ends the process.
pub fn listen() {
    IS_LISTENING.store(true, SeqCst);
}

pub fn stop_requested() -> bool {
    STOP_REQUESTED.load(SeqCst)
}
