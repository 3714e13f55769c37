//! When a time partition gets its `_SUCCESS` marker.

use logweir_wal::sim::Call;

use crate::rig::{Rig, seconds};

const HOUR: u64 = 3600;
const TWO_DAYS: i64 = 2 * 86_400;

/// It is 07:08, and today's partition has a published file.
fn with_a_file_today() -> Rig {
    let mut rig = Rig::new("out/dt=%Y-%m-%d");
    (rig.options.success_marker, rig.options.roll.count) = (Some(seconds(600)), Some(1));
    rig.put_numbered(0..1, 1);
    rig.keep_up();
    rig
}

fn is_marked_after(rig: &mut Rig, wait_seconds: u64) -> bool {
    rig.clock.advance(seconds(wait_seconds));
    rig.keep_up();
    rig.path("out/dt=2024-03-05/_SUCCESS").exists()
}

#[test]
fn a_clock_that_jumps_ahead_and_back_makes_a_marker_neither_early_nor_late() {
    let mut rig = with_a_file_today();
    rig.clock.step_wall(TWO_DAYS);
    assert!(!is_marked_after(&mut rig, HOUR));
    // A file of today's partition that is published during the jump must not delay the marker.
    rig.put_with_headers("{}", &[("timestamp", "2024-03-05T08:00:00Z")]);
    assert!(!is_marked_after(&mut rig, HOUR));
    rig.clock.step_wall(-TWO_DAYS);
    assert!(!is_marked_after(&mut rig, 15 * HOUR));
    assert!(is_marked_after(&mut rig, 120));
}

#[test]
fn a_sink_that_starts_over_during_a_jump_still_knows_of_it() {
    let mut rig = with_a_file_today();
    rig.clock.step_wall(TWO_DAYS);
    // The loss of a file of dead letters makes the sink start over.
    rig.disk.fail(&[Call::Rename], "dead-letters");
    rig.put(["no JSON"]);
    rig.keep_up();
    assert!(!is_marked_after(&mut rig, 10));
    std::fs::remove_file(&rig.temporaries()[0]).unwrap();
    rig.disk.heal();
    assert!((0..5).all(|_| !is_marked_after(&mut rig, 10)));
    assert_eq!(rig.dead_letters().len(), 1);
}

#[test]
fn a_new_time_is_believed_once_it_has_lasted_a_day() {
    let mut rig = with_a_file_today();
    rig.clock.step_wall(TWO_DAYS);
    rig.put_numbered(1..2, 1);
    rig.keep_up();
    let marker = rig.path("out/dt=2024-03-07/_SUCCESS");
    assert!(is_marked_after(&mut rig, 23 * HOUR) && !marker.exists());
    assert!(is_marked_after(&mut rig, 2 * HOUR) && marker.exists());
}
