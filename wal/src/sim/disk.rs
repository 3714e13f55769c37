//! A disk in memory that forgets what was not synced, and fails when it is told to.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::{fmt, io};

use fastrand::Rng;
use parking_lot::Mutex;

use super::fault::{self, Call, Fault, Schedule};
use super::tree::Tree;

/// One process's view of a simulated [`Disk`](crate::Disk). Clones share the process.
///
/// A file's sectors and length are durable after its sync, and a name after its folder's sync. A
/// power cut keeps or drops each of the other changes, in any combination. The same seed and the
/// same calls give the same outcome. Changing bytes that are mapped is a panic.
///
/// ```
/// use logweir_wal::Disk;
/// use logweir_wal::sim::SimDisk;
///
/// let disk = SimDisk::new(7);
/// let file = disk.create("/note".as_ref())?;
/// file.write_at(0, b"kept")?;
/// file.sync()?;
/// disk.sync_dir("/".as_ref())?;
///
/// disk.cut_power();
/// assert!(file.sync().is_err());
/// assert_eq!(disk.restart().read("/note".as_ref())?, b"kept");
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct SimDisk {
    pub(super) machine: Arc<Mutex<Machine>>,
    /// The number of crashes before this process began. `None` for an observer.
    born_after: Option<u64>,
}

pub(super) struct Machine {
    pub tree: Tree,
    pub random: Rng,
    capacity_bytes: u64,
    pub locked: BTreeSet<usize>,
    /// Files that are mapped, and the bytes that their readers see.
    pub mapped: Vec<(usize, Weak<[u8]>)>,
    schedule: Schedule,
    calls: u64,
    pub crashes: u64,
    failures: u64,
    trace: Option<Vec<String>>,
    hook: Option<Box<dyn FnOnce() + Send>>,
}

/// How much of a call takes effect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Whole,
    /// Only writes and syncs can be partial. Any other call that fails does nothing.
    Part,
}

impl Machine {
    fn crash(&mut self, power_fails: bool) {
        if let Some(trace) = &mut self.trace {
            trace.push(if power_fails { "power cut" } else { "kill" }.into());
        }
        self.crashes += 1;
        self.locked.clear();
        self.mapped.clear();
        self.schedule.lasting.clear();
        if power_fails {
            self.tree.lose_power(&mut self.random);
        }
    }

    /// Our mappings are copies, so they would hide that a real mapping changes under its reader.
    pub(super) fn assert_unmapped(&mut self, file: usize, from_offset: u64) {
        self.mapped.retain(|(_, bytes)| bytes.strong_count() > 0);
        let mappings = self.mapped.iter().filter(|(mapped, _)| *mapped == file);
        for bytes in mappings.filter_map(|(_, bytes)| bytes.upgrade()) {
            assert!(bytes.len() as u64 <= from_offset, "a file was changed under its mapping");
        }
    }

    pub(super) fn free_bytes(&self) -> u64 {
        self.capacity_bytes.saturating_sub(self.tree.used_bytes)
    }
}

impl SimDisk {
    /// An empty disk without a limit on its size.
    pub fn new(seed: u64) -> Self {
        let machine = Machine {
            tree: Tree::new(),
            random: Rng::with_seed(seed),
            capacity_bytes: u64::MAX,
            locked: BTreeSet::new(),
            mapped: Vec::new(),
            schedule: Schedule::default(),
            calls: 0,
            crashes: 0,
            failures: 0,
            trace: None,
            hook: None,
        };
        Self { machine: Arc::new(Mutex::new(machine)), born_after: Some(0) }
    }

    /// The view of a new process, which lives until the next crash.
    pub fn restart(&self) -> Self {
        Self { machine: self.machine.clone(), born_after: Some(self.crashes()) }
    }

    /// A view for the test itself. It outlives crashes, meets no fault, and its calls are not
    /// counted.
    pub fn observer(&self) -> Self {
        Self { machine: self.machine.clone(), born_after: None }
    }

    /// Kills every process. Their locks are freed and their later calls fail. The page cache stays.
    pub fn kill(&self) {
        self.machine.lock().crash(false);
    }

    /// Kills every process, and keeps or drops each unsynced change.
    pub fn cut_power(&self) {
        self.machine.lock().crash(true);
    }

    /// Whether a crash has ended this view's process.
    pub fn is_dead(&self) -> bool {
        self.born_after.is_some_and(|born_after| born_after != self.crashes())
    }

    /// How many kills and power cuts there have been.
    pub fn crashes(&self) -> u64 {
        self.machine.lock().crashes
    }

    /// How many calls have met a fault other than a crash.
    pub fn failures(&self) -> u64 {
        self.machine.lock().failures
    }

    /// How many calls live processes have made. Calls count from 0, so this is the next one's
    /// number.
    pub fn calls(&self) -> u64 {
        self.machine.lock().calls
    }

    /// Injects `fault` into the call of this number, or into the first later call without a fault.
    pub fn inject(&self, call: u64, fault: Fault) {
        self.machine.lock().schedule.scheduled.push((call, fault));
    }

    /// Ends lasting faults, cancels scheduled ones, and lifts the limit on space.
    pub fn heal(&self) {
        let mut machine = self.machine.lock();
        machine.schedule = Schedule::default();
        machine.capacity_bytes = u64::MAX;
    }

    /// Sizes the disk so that `bytes` are free now. Removing a file frees its space.
    pub fn leave_free(&self, bytes: u64) {
        let mut machine = self.machine.lock();
        machine.capacity_bytes = machine.tree.used_bytes.saturating_add(bytes);
    }

    /// Removes a file durably, as a downstream job would, and syncs nothing else in its folder.
    pub fn take_away(&self, path: &Path) -> io::Result<()> {
        self.machine.lock().tree.remove_durably(path)
    }

    /// Starts to record a line for each call and each crash.
    pub fn start_trace(&self) {
        self.machine.lock().trace = Some(Vec::new());
    }

    /// Records a line of the caller's own, if lines are being recorded.
    pub fn trace(&self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.machine.lock().trace {
            trace.push(line());
        }
    }

    /// Stops recording, and returns the lines.
    pub fn take_trace(&self) -> Vec<String> {
        self.machine.lock().trace.take().unwrap_or_default()
    }

    /// Runs `hook` inside the next call, as if another thread ran while that call blocked.
    pub fn during_next_call(&self, hook: Option<Box<dyn FnOnce() + Send>>) {
        self.machine.lock().hook = hook;
    }

    /// Runs `act` as a call to another machine, which is counted, traced and failed like a call to
    /// the disk. It takes effect whole or not at all.
    pub fn call_out<T>(
        &self,
        call: Call,
        url: &str,
        act: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        self.call(call, url.as_ref(), &"", |_, effect| match effect {
            Effect::Whole => act(),
            Effect::Part => Err(io::ErrorKind::TimedOut.into()),
        })
    }

    /// Every call goes through here. `detail` is only for the trace.
    pub(super) fn call<T>(
        &self,
        call: Call,
        path: &Path,
        detail: &dyn fmt::Display,
        act: impl FnOnce(&mut Machine, Effect) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut guard = self.machine.lock();
        let Some(born_after) = self.born_after else { return act(&mut guard, Effect::Whole) };
        if let Some(hook) = guard.hook.take() {
            parking_lot::MutexGuard::unlocked(&mut guard, hook);
        }
        let machine = &mut *guard;
        if born_after != machine.crashes {
            return Err(fault::dead());
        }
        let number = machine.calls;
        machine.calls += 1;
        let fault = machine.schedule.fault_for(number, call, path);
        machine.failures += u64::from(!matches!(fault, None | Some(Fault::Kill | Fault::PowerCut)));
        let effect = match fault {
            None | Some(Fault::LostReply(_)) => Some(Effect::Whole),
            Some(Fault::Io(_) | Fault::NoSpace(_)) => {
                matches!(call, Call::Write | Call::Sync).then_some(Effect::Part)
            }
            Some(Fault::Kill | Fault::PowerCut) => match machine.random.u8(..4) {
                0 => Some(Effect::Whole),
                1 if call == Call::Write => Some(Effect::Part),
                _ => None,
            },
        };
        let done = effect.map(|effect| act(machine, effect));
        let result = match fault {
            None => done.expect("a call without a fault takes effect"),
            Some(fault) => Err(fault.error(call)),
        };
        if let Some(trace) = &mut machine.trace {
            let outcome = match (fault, &result) {
                (Some(fault), _) => format!(": {fault:?}"),
                (None, Err(error)) => format!(": {error}"),
                (None, Ok(_)) => String::new(),
            };
            trace.push(format!("{number} {call:?} {}{detail}{outcome}", path.display()));
        }
        if let Some(crash @ (Fault::Kill | Fault::PowerCut)) = fault {
            machine.crash(crash == Fault::PowerCut);
        }
        result
    }
}

impl fmt::Debug for SimDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimDisk").field("born_after", &self.born_after).finish_non_exhaustive()
    }
}
