//! Disk calls that return errors.

use std::io::ErrorKind;

use logweir_wal::Error;
use logweir_wal::sim::Call;

use crate::fixture::*;

#[test]
fn a_failed_write_or_sync_is_final_until_the_log_is_opened_again() {
    use Call::{Sync, SyncDir, Write};
    for case in
        [(Write, SEGMENT), (Sync, SEGMENT), (SyncDir, ""), (Write, CHECKPOINT), (Sync, CHECKPOINT)]
    {
        let (call, part) = case;
        let folder = Folder::new();
        let channel = folder.open();
        let mut consumer = channel.consumer("sink").unwrap();
        // The next commit starts a segment, and so makes every one of these calls.
        put(&channel, FRAMES_PER_SEGMENT);
        folder.disk.fail_with(ErrorKind::StorageFull, &[call], part);
        let mut refused = next(&channel, 1);
        assert!(matches!(channel.commit(&mut refused), Err(Error::Failed { .. })), "{case:?}");

        folder.disk.heal();
        let tries = folder.disk.count(call, part);
        let later = [
            channel.commit(&mut refused).map(drop),
            consumer.try_take(1).map(drop),
            consumer.acknowledge(&(0..1).into()),
            channel.check(),
            channel.close(),
        ];
        assert!(
            later.iter().all(|result| matches!(result, Err(Error::Failed { .. }))),
            "{later:?}"
        );
        assert_eq!(folder.disk.count(call, part), tries, "{case:?} was tried again");

        let channel = folder.open();
        put(&channel, 1);
        let end = FRAMES_PER_SEGMENT + 1 + u64::from(case == (Sync, SEGMENT));
        assert_eq!(pending(&channel), list(0..end), "{case:?}");
    }
}

#[test]
fn a_start_writes_again_what_a_failed_sync_left_in_the_cache() {
    let folder = Folder::new();
    let channel = folder.open();
    folder.disk.fail_with(ErrorKind::Other, &[Call::Sync], SEGMENT);
    channel.commit(&mut transaction(0..1)).unwrap_err();
    drop(channel);
    assert!(folder.try_open().is_err());

    folder.disk.heal();
    let writes = folder.disk.count(Call::Write, SEGMENT);
    assert_eq!(pending(&folder.open()), [0]);
    assert!(folder.disk.count(Call::Write, SEGMENT) > writes);
}

#[test]
fn a_failed_allocation_or_mapping_can_be_tried_again() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut put = transaction(0..1);
    folder.disk.fail_with(ErrorKind::PermissionDenied, &[Call::Allocate], "");
    let error = channel.commit(&mut put).unwrap_err();
    assert!(matches!(error, Error::Io { .. }));
    assert_eq!(std::error::Error::source(&error).unwrap().to_string(), "injected");

    folder.disk.heal();
    folder.disk.fail_with(rustix::io::Errno::MFILE, &[Call::SyncDir], "");
    assert!(matches!(channel.commit(&mut put), Err(Error::Io { .. })));

    folder.disk.heal();
    folder.disk.fail_with(ErrorKind::OutOfMemory, &[Call::Map], "");
    channel.commit(&mut put).unwrap();
    let mut consumer = channel.consumer("sink").unwrap();
    assert!(matches!(consumer.try_take(1), Err(Error::Io { .. })));
    folder.disk.heal();
    assert_eq!(take_all(&mut consumer), [0]);
}

#[test]
fn a_log_on_a_full_disk_opens_and_drains() {
    let folder = Folder::killed_with(30);
    folder.disk.set_free_bytes(|| 0);
    folder.disk.fail_with(ErrorKind::StorageFull, &[Call::Allocate], "");
    assert_eq!(drain(&mut folder.open().consumer("sink").unwrap()), list(0..30));
    assert_eq!(folder.segment_bytes(), 0);
}
