//! What can go wrong in a call, and for how long.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

/// What goes wrong in a call to a [`SimDisk`](super::SimDisk).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The process dies before, during or just after the call.
    Kill,
    /// The power fails before, during or just after the call.
    PowerCut,
    /// `EIO`. A write stores only its first bytes, and a sync drops some of the dirty sectors.
    Io(Span),
    /// Like [`Io`](Self::Io), but with `ENOSPC` in the calls that can need space.
    NoSpace(Span),
    /// The call takes effect, and yet gives `EIO`.
    LostReply(Span),
}

/// Which calls a [`Fault`] applies to. A lasting fault ends with a crash or with
/// [`heal`](super::SimDisk::heal).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Span {
    /// One call.
    Once,
    /// Every later call of the same kind, under the same top-level folder.
    SimilarCalls,
    /// Every later call.
    AllCalls,
}

/// A method of [`Disk`](crate::Disk) or [`File`](crate::disk::File).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant is named after its method")]
pub enum Call {
    CreateDirs,
    Create,
    Open,
    Read,
    Map,
    Len,
    List,
    Rename,
    /// The end of a rename that took effect. Only a [`FaultyDisk`](super::FaultyDisk) has it.
    RenameReply,
    Remove,
    SyncDir,
    FreeBytes,
    Lock,
    Write,
    Allocate,
    Truncate,
    Sync,
}

impl Fault {
    fn span(self) -> Span {
        match self {
            Fault::Kill | Fault::PowerCut => Span::Once,
            Fault::Io(span) | Fault::NoSpace(span) | Fault::LostReply(span) => span,
        }
    }

    pub(super) fn error(self, call: Call) -> io::Error {
        use Call::{Allocate, Create, CreateDirs, Rename, Sync, SyncDir, Write};
        match (self, call) {
            (Fault::Kill | Fault::PowerCut, _) => dead(),
            (
                Fault::NoSpace(_),
                Allocate | Create | CreateDirs | Rename | Sync | SyncDir | Write,
            ) => ErrorKind::StorageFull.into(),
            _ => Errno::IO.into(),
        }
    }
}

pub(super) fn dead() -> io::Error {
    io::Error::other("the process is dead")
}

/// The faults that are scheduled, and those that last.
#[derive(Default)]
pub(super) struct Schedule {
    pub scheduled: Vec<(u64, Fault)>,
    pub lasting: Vec<(Fault, Call, PathBuf)>,
}

impl Schedule {
    pub(super) fn fault_for(&mut self, number: u64, call: Call, path: &Path) -> Option<Fault> {
        if let Some(due) = self.scheduled.iter().position(|(at, _)| *at <= number) {
            let (_, fault) = self.scheduled.remove(due);
            if fault.span() != Span::Once {
                self.lasting.push((fault, call, path.components().take(2).collect()));
            }
            return Some(fault);
        }
        let applies = |(fault, first_call, top): &&(Fault, Call, PathBuf)| {
            fault.span() == Span::AllCalls || (*first_call == call && path.starts_with(top))
        };
        self.lasting.iter().find(applies).map(|(fault, ..)| *fault)
    }
}
