//! Torn writes, damaged bytes and missing files.

use std::ops::Range;
use std::{fs, thread};

use futures_lite::future::{block_on, poll_once};
use logweir_wal::sim::Call;
use logweir_wal::{Batch, Channel, Consumer, Error, OnDamage, Position};

use crate::fixture::*;

/// Checks that of the positions below `end` exactly `lost` are reported and the rest delivered,
/// that the log takes new events after them, and that another kill changes none of this.
#[track_caller]
fn assert_recovers(folder: &Folder, end: Position, lost: Range<Position>) {
    let check = |channel: &Channel, end| {
        assert_eq!(pending(channel), list((0..end).filter(|position| !lost.contains(position))));
        assert_eq!(list(channel.status().lost.iter()), list(lost.clone()));
    };
    let channel = folder.open();
    check(&channel, end);
    assert_eq!(channel.try_commit(&mut transaction(end..end + 1)).unwrap(), end..end + 1);
    check(&folder.copy().open(), end + 1);
}

#[test]
fn a_tail_torn_at_any_byte_is_trimmed() {
    let killed = Folder::killed_with(7);
    // The frame's last three bytes are zero anyway.
    for tear in (frame(2).start..frame(2).end - 3).step_by(4) {
        let (zeroed, short) = (killed.copy(), killed.copy());
        edit(&zeroed.newest_segment(), |bytes| bytes[tear..].fill(0));
        edit(&short.newest_segment(), |bytes| bytes.truncate(tear));
        assert_recovers(&zeroed, 6, 0..0);
        assert_recovers(&short, 6, 0..0);
    }
}

#[test]
fn a_torn_transaction_takes_all_of_its_events_and_its_progress_along() {
    let folder = Folder::new();
    let channel = folder.open();
    put(&channel, 1);
    let mut torn = transaction(1..4);
    torn.set_progress("offset", b"4");
    channel.commit(&mut torn).unwrap();
    let killed = folder.copy();
    edit(&killed.newest_segment(), |bytes| bytes[frame(2).start] ^= 1);
    assert_eq!(killed.open().progress("offset"), None);
    assert_recovers(&killed, 1, 0..0);
}

#[test]
fn an_intact_frame_after_a_tear_in_its_own_group_is_dropped_for_good() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut transactions = [0..1, 1..2, 2..3].map(transaction);
    let mut commits = transactions.each_mut().map(|put| Box::pin(channel.commit_async(put)));
    folder.disk.hold_next(Call::Sync, SEGMENT);
    for commit in &mut commits {
        assert!(block_on(poll_once(commit)).is_none());
        folder.disk.wait_until_held();
    }
    folder.disk.release();
    assert_eq!(commits.map(|commit| block_on(commit).unwrap()), [0..1, 1..2, 2..3]);

    let killed = folder.copy();
    edit(&killed.newest_segment(), |bytes| bytes[frame(1)].fill(0));
    assert_recovers(&killed, 1, 0..0);
}

#[test]
fn an_empty_short_or_blank_newest_segment_does_not_stop_a_start() {
    for len in [0, 5, SEGMENT_HEADER_BYTES, SEGMENT_BYTES as usize] {
        let folder = Folder::killed_with(5);
        edit(&folder.newest_segment(), |bytes| *bytes = vec![0; len]);
        assert_recovers(&folder, 4, 0..0);
    }
}

#[test]
fn a_zeroed_segment_header_costs_no_event() {
    let folder = Folder::killed_with(7);
    for path in folder.segments() {
        edit(&path, |bytes| bytes[..SEGMENT_HEADER_BYTES].fill(0));
    }
    assert_recovers(&folder, 7, 0..0);
}

#[test]
fn a_garbage_length_costs_only_its_frame() {
    for field in [8, 12, 16] {
        let folder = Folder::killed_with(7);
        edit(&folder.newest_segment(), |bytes| bytes[frame(1).start + field..][..4].fill(0xff));
        assert_recovers(&folder, 7, 5..6);
    }
}

#[test]
fn any_flipped_byte_in_a_synced_frame_costs_only_that_frame() {
    let killed = Folder::killed_with(11);
    // In an old segment, at its end, and in the newest, where a later frame is the only witness.
    for (segment, index) in [(0, 0), (1, 3), (2, 1)] {
        for offset in frame(index).step_by(7) {
            let folder = killed.copy();
            edit(&folder.segments()[segment], |bytes| bytes[offset] ^= 0x40);
            let position = segment as u64 * FRAMES_PER_SEGMENT + index as u64;
            assert_recovers(&folder, 11, position..position + 1);
        }
    }
}

#[test]
fn the_checkpoint_vouches_for_the_last_frame() {
    let folder = Folder::new();
    let channel = folder.open();
    put(&channel, 3);
    drop(channel.consumer("sink").unwrap());
    let killed = folder.copy();
    drop(channel);
    for folder in [killed, folder] {
        edit(&folder.newest_segment(), |bytes| bytes[frame(2).start + 50] ^= 1);
        assert_recovers(&folder, 3, 2..3);
    }
}

#[test]
fn damaged_bytes_are_kept_aside_after_their_segment_is_gone() {
    let folder = Folder::closed_with(7);
    let path = &folder.segments()[0];
    edit(path, |bytes| bytes[frame(1).start + 50] ^= 1);
    let damaged = fs::read(path).unwrap()[frame(1)].to_vec();
    drain(&mut folder.open().consumer("sink").unwrap());
    assert!(folder.segments().is_empty());
    let mut kept = fs::read(folder.path("damaged/1-1.bin")).unwrap();
    // Trailing zeros are left out.
    kept.resize(FRAME_BYTES, 0);
    assert_eq!(kept, damaged);
}

#[test]
fn damage_halts_delivery_when_the_options_say_stop() {
    let mut folder = Folder::closed_with(7);
    edit(&folder.segments()[0], |bytes| bytes[frame(2).start + 50] ^= 1);
    folder.options.on_damage = OnDamage::Stop;
    let mut consumer = folder.open().consumer("sink").unwrap();
    assert_eq!(consumer.take(10).unwrap().len(), 2);
    for _ in 0..2 {
        let halt = consumer.take(10).unwrap_err();
        assert!(matches!(halt, Error::Damaged { positions, .. } if positions == (2..3)));
    }
    assert!(consumer.channel().status().lost.is_empty());
    drop(consumer);

    folder.options.on_damage = OnDamage::Skip;
    pending(&folder.open());
    folder.options.on_damage = OnDamage::Stop;
    assert_recovers(&folder, 7, 2..3);
}

#[test]
fn a_missing_segment_is_reported_by_range() {
    for (segment, lost) in [(0, 0..4), (1, 4..8), (2, 8..11)] {
        let folder = Folder::closed_with(11);
        fs::remove_file(&folder.segments()[segment]).unwrap();
        assert_recovers(&folder, 11, lost);
    }
}

#[test]
fn with_every_segment_missing_positions_still_go_on() {
    let mut folder = Folder::closed_with(11);
    folder.segments().iter().for_each(|path| fs::remove_file(path).unwrap());
    folder.options.on_damage = OnDamage::Stop;
    assert!(matches!(folder.try_open(), Err(Error::Damaged { .. })));
    folder.options.on_damage = OnDamage::Skip;
    assert_recovers(&folder, 11, 0..11);
}

#[test]
fn a_consumer_goes_on_when_another_writes_off_the_segment_that_it_is_about_to_read() {
    type Read = fn(&mut Consumer) -> Result<Option<Batch>, Error>;
    let readers: [Read; 2] = [|late| late.try_take(10), |late| late.read(&(0..6).into(), 0, 10)];
    for read in readers {
        let folder = Folder::closed_with(6);
        edit(&folder.segments()[0], |bytes| bytes.fill(0));
        let channel = folder.open();
        let [mut early, mut late] = ["early", "late"].map(|name| channel.consumer(name).unwrap());
        folder.disk.hold_next(Call::Map, SEGMENT);
        thread::scope(|scope| {
            let reading = scope.spawn(|| read(&mut late));
            folder.disk.wait_until_held();
            assert_eq!(take_all(&mut early), [4, 5]);
            folder.disk.release();
            assert_eq!(reading.join().unwrap().unwrap().unwrap().positions(), (4..6).into());
        });
    }
}

#[test]
fn a_released_segment_that_comes_back_is_removed_again() {
    let folder = Folder::closed_with(6);
    let path = &folder.segments()[0];
    let bytes = fs::read(path).unwrap();
    folder.open().consumer("sink").unwrap().acknowledge(&(0..4).into()).unwrap();
    assert!(!path.exists());
    fs::write(path, bytes).unwrap();
    assert_eq!(pending(&folder.open()), [4, 5]);
    assert!(!path.exists());
}

#[test]
fn one_bad_checkpoint_costs_at_most_the_last_update() {
    let folder = Folder::closed_with(7);
    let mut consumer = folder.open().consumer("sink").unwrap();
    consumer.acknowledge(&(0..4).into()).unwrap();
    consumer.acknowledge(&(4..5).into()).unwrap();
    let harms: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |bytes| bytes.truncate(40),
        |bytes| bytes[24..28].fill(0xff),
        |bytes| bytes[60] ^= 1,
    ];
    for harm in harms {
        let mut outcomes = CHECKPOINTS.map(|name| {
            let killed = folder.copy();
            edit(&killed.path(name), harm);
            pending(&killed.open())
        });
        outcomes.sort();
        assert_eq!(outcomes, [list(4..7), list(5..7)]);
    }
}

#[test]
fn with_both_checkpoints_lost_all_that_is_kept_comes_again() {
    let mut folder = Folder::closed_with(11);
    let mut consumer = folder.open().consumer("sink").unwrap();
    consumer.acknowledge(&(0..6).into()).unwrap();
    let identity = consumer.channel().identity();
    drop(consumer);
    fs::remove_file(folder.path(CHECKPOINTS[0])).unwrap();
    edit(&folder.path(CHECKPOINTS[1]), Vec::clear);

    folder.options.on_damage = OnDamage::Stop;
    assert!(matches!(folder.try_open(), Err(Error::CheckpointDamaged { .. })));
    folder.options.on_damage = OnDamage::Skip;
    let channel = folder.open();
    put(&channel, 1);
    assert_eq!((channel.identity(), pending(&channel)), (identity, list(4..12)));
}
