//! When files end, and why.

use logweir_sinks::{Goal, RollReason, Step};
use logweir_wal::{Error, Options, Transaction};

use crate::rig::{Rig, numbered, seconds};

#[test]
fn a_file_is_published_on_time_when_traffic_stops() {
    let mut rig = Rig::new("out");
    rig.put_numbered(0..10, 1);
    assert_eq!(rig.keep_up(), Step::Idle(seconds(300)));
    rig.clock.advance(seconds(299));
    rig.put_numbered(10..20, 1);
    assert_eq!(rig.keep_up(), Step::Idle(seconds(1)));
    assert_eq!((rig.files("out").len(), rig.backlog()), (0, 20));

    rig.clock.advance(seconds(1));
    rig.keep_up();
    assert_eq!((rig.row_counts(), rig.backlog()), (vec![20], 0));
    assert_eq!(rig.rolls(), [(RollReason::Interval, 1)]);
}

#[test]
fn each_event_restarts_the_idle_timer() {
    let mut rig = Rig::new("out");
    rig.options.roll.idle = Some(seconds(10));
    for id in 0..3 {
        rig.put_numbered(id..id + 1, 1);
        rig.keep_up();
        rig.clock.advance(seconds(9));
    }
    assert_eq!(rig.keep_up(), Step::Idle(seconds(1)));
    rig.clock.advance(seconds(1));
    rig.keep_up();
    assert_eq!((rig.row_counts(), rig.rolls()), (vec![3], vec![(RollReason::Idle, 1)]));
}

#[test]
fn a_count_cuts_files_exactly_across_batches() {
    let mut rig = Rig::new("out");
    rig.options.roll.count = Some(10);
    for ids in [0..7, 7..33, 33..35] {
        rig.put_numbered(ids, 1);
        rig.keep_up();
    }
    rig.drain();
    assert_eq!(rig.row_counts(), [10, 10, 10, 5]);
    assert_eq!(rig.rolls(), [(RollReason::Count, 3), (RollReason::Stop, 1)]);
    rig.assert_once(0..35);
}

#[test]
fn a_size_cuts_one_large_batch_into_files_near_that_size() {
    let mut rig = Rig::new("out");
    rig.options.roll.size_bytes = Some(40_000);
    rig.put_numbered(0..10_000, 1);
    rig.drain();
    let sizes: Vec<_> =
        rig.files("out").iter().map(|file| file.metadata().unwrap().len()).collect();
    let full = &sizes[..sizes.len() - 1];
    assert!(full.iter().all(|size| (10_000..44_000).contains(size)), "{sizes:?}");
    assert_eq!(rig.rolls()[0], (RollReason::Size, full.len() as u64));
    rig.assert_once(0..10_000);
}

#[test]
fn a_size_below_one_event_gives_a_file_for_each() {
    let mut rig = Rig::new("out");
    rig.options.roll.size_bytes = Some(1);
    rig.put_numbered(0..3, 1);
    rig.drain();
    assert_eq!(rig.row_counts(), [1, 1, 1]);
}

#[test]
fn steps_of_the_wall_clock_neither_hasten_nor_delay_a_roll() {
    let mut rig = Rig::new("out");
    for (id, step) in (0..).zip([86_400, -200_000, 0, 5_000_000]) {
        rig.put_numbered(id..id + 1, 1);
        rig.clock.step_wall(step);
        assert_eq!(rig.keep_up(), Step::Idle(seconds(300 - 75 * id)));
        rig.clock.advance(seconds(75));
    }
    rig.keep_up();
    assert_eq!(rig.row_counts(), [4]);
}

#[test]
fn finishing_publishes_what_was_taken_and_leaves_the_rest() {
    let mut rig = Rig::new("out");
    rig.put_numbered(0..5, 1);
    rig.keep_up();
    rig.put_numbered(5..8, 1);
    assert_eq!(rig.work(Goal::Finish), Step::Done);
    assert_eq!((rig.row_counts(), rig.backlog()), (vec![5], 3));
}

/// Puts 5,000 events through a log that holds about 800, while no time passes.
fn through_a_small_log(event: impl Fn(u64) -> String) -> Rig {
    let mut log_options = Options::default();
    log_options.bytes_max = 64 << 10;
    let mut rig = Rig::with_log("out/p=%{p}", log_options);
    rig.keep_up();
    for first in (0..5000).step_by(20) {
        let mut put = Transaction::new();
        (first..first + 20).for_each(|id| put.push(event(id).as_bytes()));
        if let Err(Error::Full { .. }) = rig.channel.try_commit(&mut put) {
            rig.keep_up();
            rig.channel.try_commit(&mut put).unwrap();
        }
        rig.keep_up();
    }
    rig
}

#[test]
fn a_log_smaller_than_a_file_makes_files_roll_early() {
    let mut rig = through_a_small_log(|id| numbered(id, 1));
    assert!(matches!(rig.rolls()[..], [(RollReason::LogFull, 5..=30)]), "{:?}", rig.rolls());
    rig.drain();
    rig.assert_once(0..5000);
}

#[test]
fn neither_a_quiet_partition_nor_a_dead_letter_pins_the_log() {
    let rig = through_a_small_log(|id| match id {
        0 => r#"{"id":0,"p":"quiet"}"#.into(),
        1 => "not JSON".into(),
        _ => numbered(id, 1),
    });
    assert_eq!((rig.ids_in("out/p=quiet"), rig.dead_letters().len()), (vec![0], 1));
}

#[test]
fn small_batches_do_not_make_small_stripes() {
    let stripes = |batch_len: u64| {
        let mut rig = Rig::new("out");
        for first in (0..600).step_by(batch_len as usize) {
            rig.put_numbered(first..first + batch_len, 1);
            rig.keep_up();
        }
        rig.drain();
        rig.summaries().remove(0).stripe_rows
    };
    assert_eq!([stripes(1), stripes(50), stripes(600)], [[600]; 3]);
}

#[test]
fn a_full_stripe_is_written_where_no_reader_sees_it() {
    let mut rig = Rig::new("out");
    rig.set_stripe_bytes(10_000);
    for first in (0..2000).step_by(10) {
        rig.put_numbered(first..first + 10, 1);
        rig.keep_up();
    }
    let [temporary] = &rig.temporaries()[..] else { panic!("one file should be open") };
    assert!(temporary.metadata().unwrap().len() > 10_000);
    assert_eq!((temporary.extension().unwrap().to_str(), rig.files("out")), (Some("tmp"), vec![]));

    rig.drain();
    assert!((4..20).contains(&rig.summaries()[0].stripe_rows.len()));
    rig.assert_once(0..2000);
}

#[test]
fn a_file_rolls_with_the_event_that_reaches_its_size_in_bodies() {
    let mut rig = Rig::new("out");
    // Each body has 8 bytes, and headers do not count.
    rig.options.roll.body_bytes = Some(20);
    (0..7).for_each(|id| rig.put_with_headers(format!(r#"{{"id":{id}}}"#), &[("host", "web1")]));
    rig.keep_up();
    assert_eq!((rig.row_counts(), rig.backlog()), (vec![3, 3], 1));
    rig.options.roll.body_bytes = Some(0);
    assert!(rig.refusal().contains("more than 0"));
}
