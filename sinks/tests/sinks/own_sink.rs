//! How a `Delivery` treats a sink that someone else wrote.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use logweir_sinks::{BoxError, Delivery, Goal, Sink, Step};
use logweir_wal::{Batch, Consumer, Error, OnDamage, Options};

use crate::rig::{Rig, seconds, work};

/// Fails a number of times, and then collects what it is given.
struct Flaky {
    failures_left: u32,
    panics: bool,
    delivered: Arc<Mutex<Vec<u8>>>,
}

impl Sink for Flaky {
    fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<(), BoxError> {
        if let Some(left) = self.failures_left.checked_sub(1) {
            self.failures_left = left;
            assert!(!self.panics, "out of order");
            return Err("out of order".into());
        }
        self.delivered.lock().unwrap().extend(batch.iter().flat_map(|event| event.body()));
        Ok(log.acknowledge(&batch.positions())?)
    }
}

#[test]
fn a_sink_that_fails_or_panics_gets_its_events_again_after_growing_pauses() {
    for panics in [false, true] {
        let (rig, delivered) = (Rig::new("unused"), Arc::default());
        let sink = Flaky { failures_left: 9, panics, delivered: Arc::clone(&delivered) };
        let mut delivery = Delivery::new(rig.channel.consumer("own").unwrap(), Box::new(sink));
        rig.put(["a", "b"]);
        let mut pauses = Vec::new();
        while let Step::Paused(pause) = work(&mut delivery, Goal::Drain) {
            let trouble = delivery.trouble().unwrap();
            assert!(trouble.message.contains("out of order"));
            assert_eq!(trouble.lasted, pauses.iter().sum());
            rig.clock.advance(pause);
            pauses.push(pause);
        }
        assert!(pauses.is_sorted());
        assert_eq!((pauses[0], pauses[8]), (Duration::from_millis(100), seconds(10)));
        assert_eq!(*delivered.lock().unwrap(), b"ab");
        assert!(delivery.trouble().is_none());
    }
}

#[test]
fn a_closed_log_ends_the_delivery() {
    let mut rig = Rig::new("out");
    rig.keep_up();
    rig.channel.close().unwrap();
    assert!(matches!(rig.delivery().step(Goal::KeepUp), Err(Error::Closed)));
}

/// Damage that the file sink met while looking ahead passed for its own failure, and was retried.
#[test]
fn damage_ends_the_delivery_when_the_log_is_set_to_stop() {
    let mut options = Options::default();
    options.segment_bytes = 4096;
    options.on_damage = OnDamage::Stop;
    let mut rig = Rig::with_log("out", options);
    rig.options.roll.count = Some(1);
    for marker in ["first", "SPOIL", "third", "final"] {
        rig.put([format!(r#"{{"v":"{marker}"{}}}"#, " ".repeat(3000))]);
    }
    rig.restart();
    for file in rig.files("log") {
        let mut bytes = std::fs::read(&file).unwrap();
        if let Some(at) = bytes.windows(5).position(|window| window == b"SPOIL") {
            bytes[at] ^= 1;
            std::fs::write(file, bytes).unwrap();
        }
    }
    let ending = (0..20).find_map(|_| {
        rig.clock.advance(seconds(10));
        rig.delivery().step(Goal::Drain).err()
    });
    assert!(matches!(ending, Some(Error::Damaged { .. })), "{ending:?}");
}
