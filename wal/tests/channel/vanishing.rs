//! Files that someone removes or replaces while the log is open.

use std::fs;

use logweir_wal::Error;

use crate::fixture::*;

/// The writer kept its descriptor, and went on acknowledging events that no restart could find.
#[test]
fn the_very_next_commit_is_refused_and_so_is_every_later_one() {
    let harms: [fn(&Folder); 3] = [
        |folder| fs::remove_file(folder.newest_segment()).unwrap(),
        |folder| fs::remove_dir_all(folder.path("")).unwrap(),
        |folder| {
            fs::copy(folder.newest_segment(), folder.path("restored")).unwrap();
            fs::rename(folder.path("restored"), folder.newest_segment()).unwrap();
        },
    ];
    for harm in harms {
        // With room in the segment, and without.
        for count in [1, FRAMES_PER_SEGMENT] {
            let folder = Folder::new();
            let channel = folder.open();
            put(&channel, count);
            harm(&folder);
            for _ in 0..2 {
                let refusal = channel.try_commit(&mut next(&channel, 1));
                assert!(matches!(refusal, Err(Error::Vanished { .. })), "{count}: {refusal:?}");
            }
        }
    }
}

#[test]
fn an_older_segment_or_a_checkpoint_is_missed_by_a_look() {
    for is_segment in [true, false] {
        let folder = Folder::new();
        let channel = folder.open();
        put(&channel, 6);
        channel.check_files().unwrap();
        let gone =
            if is_segment { folder.segments().remove(0) } else { folder.path("checkpoint-b") };
        fs::remove_file(&gone).unwrap();
        assert!(matches!(channel.check_files(), Err(Error::Vanished { path }) if path == gone));
        assert!(matches!(channel.commit(&mut next(&channel, 1)), Err(Error::Vanished { .. })));
    }
}

#[test]
fn a_consumer_can_still_acknowledge_what_it_holds_and_that_is_then_no_loss() {
    let folder = Folder::new();
    let channel = folder.open();
    let mut sink = channel.consumer("sink").unwrap();
    put(&channel, 6);
    let held = sink.take(100).unwrap().positions();
    folder.segments().iter().for_each(|path| fs::remove_file(path).unwrap());
    assert!(matches!(sink.try_take(100), Err(Error::Vanished { .. })));
    sink.acknowledge(&held).unwrap();
    drop((sink, channel));

    let channel = folder.open();
    assert_eq!(channel.status().lost, (4..6).into());
    assert_eq!(channel.consumer("sink").unwrap().acknowledged().lost, 2);
}
