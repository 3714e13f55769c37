//! Who may open a log, and which logs are refused.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use logweir_wal::{Channel, Error, Options};

use crate::fixture::*;

#[test]
fn a_log_is_locked_until_its_last_handle_and_batch_are_gone() {
    let folder = Folder::closed_with(1);
    let is_locked = || matches!(folder.try_open(), Err(Error::Locked { .. }));
    let mut consumer = folder.open().consumer("sink").unwrap();
    assert!(is_locked());
    let batch = consumer.take(1).unwrap();
    drop(consumer);
    assert!(is_locked());
    drop(batch);
    folder.open();
}

#[test]
fn closing_unlocks_a_log_whose_consumer_is_still_around() {
    let folder = Folder::closed_with(2);
    let mut consumer = folder.open().consumer("sink").unwrap();
    consumer.take(1).unwrap();
    consumer.channel().close().unwrap();
    assert_eq!(pending(&folder.open()), [0, 1]);
    assert!(matches!(consumer.try_take(1), Err(Error::Closed)));
}

#[test]
fn a_new_folder_is_private() {
    let parent = tempfile::tempdir().unwrap();
    let channel = Channel::open(parent.path().join("data/main"), Options::default()).unwrap();
    assert_eq!(channel.dir().metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn each_log_has_an_identity_of_its_own_and_keeps_it() {
    let folder = Folder::new();
    let identity = folder.open().identity();
    assert_eq!(folder.open().identity(), identity);
    assert_ne!(Folder::new().open().identity(), identity);
}

#[test]
fn a_cap_too_small_for_eight_segments_is_refused() {
    let mut folder = Folder::new();
    folder.options.bytes_max = 4095;
    assert!(matches!(folder.try_open(), Err(Error::Invalid(_))));
}

fn refusal_untouched(folder: &Folder) -> Error {
    let before = folder.files();
    let refusal = folder.try_open().unwrap_err();
    assert!(folder.files() == before, "a file was changed");
    refusal
}

#[test]
fn a_newer_checkpoint_format_is_refused_untouched() {
    for name in CHECKPOINTS {
        let folder = Folder::killed_with(6);
        edit(&folder.path(name), |bytes| {
            bytes[12] = 3;
            let end = 28 + u32::from_le_bytes(bytes[24..28].try_into().unwrap()) as usize;
            let checksum = crc32fast::hash(&bytes[12..end]);
            bytes[8..12].copy_from_slice(&checksum.to_le_bytes());
        });
        assert!(matches!(refusal_untouched(&folder), Error::UnknownFormat { version: 3, .. }));
    }
}

#[test]
fn a_newer_segment_format_is_refused_untouched() {
    let folder = Folder::killed_with(6);
    edit(&folder.newest_segment(), |bytes| {
        bytes[8] = 3;
        let checksum = crc32fast::hash(&bytes[..28]);
        bytes[28..32].copy_from_slice(&checksum.to_le_bytes());
    });
    assert!(matches!(refusal_untouched(&folder), Error::UnknownFormat { version: 3, .. }));
}

/// Under another identity every frame looks torn, and under another floor every segment released.
#[test]
fn the_checkpoints_of_another_log_are_refused_untouched() {
    for drained_count in [0, 40] {
        let (folder, other) = (Folder::killed_with(3), Folder::closed_with(drained_count));
        drain(&mut other.open().consumer("sink").unwrap());
        for name in CHECKPOINTS {
            fs::copy(other.path(name), folder.path(name)).unwrap();
        }
        assert!(matches!(refusal_untouched(&folder), Error::Invalid(_)));
    }
}

fn rename_segment(folder: &Folder, index: usize, first_position: u64) {
    let name = format!("{index:012}-{first_position:016}.log");
    fs::rename(&folder.segments()[index], folder.path(&name)).unwrap();
}

/// Recording every position below the new name as lost took all the memory there was.
#[test]
fn a_segment_named_absurdly_far_ahead_is_refused_untouched() {
    let folder = Folder::killed_with(6);
    rename_segment(&folder, 1, 1 << 50);
    assert!(matches!(refusal_untouched(&folder), Error::Invalid(_)));
}

/// The log opened, and gave its next segment a name that made the start after that refuse it.
#[test]
fn a_segment_named_beyond_the_checkpoints_tip_is_refused_untouched() {
    let folder = Folder::closed_with(6);
    drop(folder.open());
    rename_segment(&folder, 1, 100);
    assert!(matches!(refusal_untouched(&folder), Error::Invalid(_)));
}

/// A consumer whose mark lay outside the log could never take an event again.
#[test]
fn a_checkpoint_that_contradicts_itself_counts_as_damaged() {
    let folder = Folder::closed_with(6);
    folder.open().consumer("sink").unwrap().acknowledge(&(0..5).into()).unwrap();
    for name in CHECKPOINTS {
        edit(&folder.path(name), |bytes| {
            let low_mark = bytes.windows(4).position(|name| name == b"sink").unwrap() + 4;
            bytes[low_mark] = 0;
            let end = 28 + u32::from_le_bytes(bytes[24..28].try_into().unwrap()) as usize;
            let checksum = crc32fast::hash(&bytes[12..end]);
            bytes[8..12].copy_from_slice(&checksum.to_le_bytes());
        });
    }
    assert_eq!(pending(&folder.open()), [4, 5]);
}

#[test]
fn files_that_are_not_the_logs_are_left_alone() {
    let folder = Folder::closed_with(2);
    let strangers = ["notes.log", "0-0.log"].map(|name| folder.path(name));
    strangers.iter().for_each(|path| fs::write(path, "mine").unwrap());
    assert_eq!(drain(&mut folder.open().consumer("sink").unwrap()), [0, 1]);
    assert!(strangers.iter().all(|path| path.exists()));
}
