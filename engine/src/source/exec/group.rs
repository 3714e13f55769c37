//! A process group that cannot outlive the agent.

use std::io;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};

/// Kills its process group when its input closes. Only the agent holds the other end of that pipe, so
/// this happens however the agent ends.
const WATCHDOG: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";

/// A process group whose processes are all killed on drop.
pub(super) struct ProcessGroup {
    id: Pid,
    /// The group's leader. Until it is reaped, the group's id cannot be reused.
    _watchdog: Child,
}

impl ProcessGroup {
    pub(super) fn new() -> io::Result<Self> {
        let mut watchdog = Command::new("/bin/sh");
        watchdog.args(["-c", WATCHDOG]);
        watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let watchdog = watchdog.process_group(0).spawn()?;
        let id = watchdog.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self { id: id.ok_or(io::ErrorKind::NotFound)?, _watchdog: watchdog })
    }

    pub(super) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        command.process_group(self.id.as_raw_nonzero().get()).kill_on_drop(true).spawn()
    }

    pub(super) fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.id, signal);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
