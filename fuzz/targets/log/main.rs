//! Segments and checkpoints: an inspection predicts what a start delivers, and damage invents nothing.
//!
//! The input is one byte, odd to have the checksums repaired, and then edits to a valid log.

#![no_main]

mod edit;
mod sample;

use std::ops::ControlFlow;

use logweir::wal::{Channel, Consumer, Error, Inspection, Options, Transaction};
use logweir_fuzz::{disk_with, files_under, log_options};
use sample::{DIR, Events, SAMPLE, SEGMENT_BYTES, note};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((mode, edits)) = input.split_first() else { return };
    let mut files = SAMPLE.files.clone();
    edits.as_chunks().0.iter().for_each(|change| edit::apply(&mut files, *change));
    let is_forged = mode % 2 == 1;
    if is_forged {
        edit::repair_checksums(&mut files);
    }
    let disk = disk_with(&files);
    if !Inspection::is_log(&disk, DIR.as_ref()) {
        return;
    }
    let options = log_options(&disk, SEGMENT_BYTES);
    match Inspection::new(DIR, options.clone()) {
        Ok(inspection) => {
            assert!(files_under(&disk, DIR) == files, "the inspection changed a file");
            compare(inspection, options, is_forged);
        }
        Err(predicted) => {
            let refusal = Channel::open(DIR, options).unwrap_err();
            assert_eq!(refusal.to_string(), predicted.to_string());
            assert!(files_under(&disk, DIR) == files, "a refused start changed a file");
        }
    }
});

fn compare(inspection: Inspection, options: Options, is_forged: bool) {
    let (status, mut intact) = (inspection.status(), Events::new());
    // Recording billions of positions as lost is slow, and more would exhaust the memory.
    let span = status.kept.end - status.kept.start;
    assert!(span < 1 << 35, "{:?}", status.kept);
    if span > 1 << 24 {
        return;
    }
    let scanned = inspection.scan(0, |event| {
        note(&mut intact, event);
        ControlFlow::Continue(())
    });
    drop(inspection);
    if !is_forged {
        intact.iter().for_each(|(at, event)| assert_eq!(SAMPLE.events.get(at), Some(event)));
    }

    let channel = Channel::open(DIR, options.clone()).unwrap();
    let kept = channel.status().kept;
    assert_eq!(kept.end, status.kept.end);
    let mut newcomer = channel.consumer("newcomer").unwrap();
    let damage = match scanned {
        Ok(damage) => damage,
        // An old segment's version is checked only if someone reads it.
        Err(Error::UnknownFormat { .. }) => return drop(drain(&mut newcomer)),
        Err(error) => panic!("{error}"),
    };
    intact.retain(|position, _| *position >= kept.start && !status.lost.contains(*position));
    assert_eq!(drain(&mut newcomer).unwrap(), intact);

    let (mut unpredicted, mut unreported) = (channel.status().lost, status.lost.clone());
    unpredicted.subtract(&status.lost);
    for damage in damage {
        unpredicted.subtract(&damage.positions.clone().into());
        if damage.is_pending {
            unreported.insert_range(damage.positions);
        }
    }
    unreported.subtract(&channel.status().lost);
    assert!(unpredicted.is_empty() && unreported.is_empty(), "{unpredicted:?} {unreported:?}");

    for (name, before) in status.consumers.iter().filter(|(name, _)| *name != "newcomer") {
        let delivered = drain(&mut channel.consumer(name).unwrap()).unwrap();
        for (position, event) in &delivered {
            assert!(*position >= before.low_mark, "{name} gets {position} again");
            assert!(status.lost.contains(*position) || intact.get(position) == Some(event));
        }
    }

    // Whatever was found, the log must keep what it takes next.
    let mut put = Transaction::new();
    put.push(b"next");
    let position = channel.try_commit(&mut put).unwrap().start;
    drop((newcomer, channel));
    let channel = Channel::open(DIR, options).unwrap();
    let mut again = drain(&mut channel.consumer("newcomer").unwrap()).unwrap();
    assert_eq!(again.remove(&position).map(|(.., body)| body), Some(b"next".into()));
    assert_eq!(again, intact);
}

fn drain(consumer: &mut Consumer) -> Result<Events, Error> {
    let mut events = Events::new();
    while let Some(batch) = consumer.try_take(5)? {
        batch.iter().for_each(|event| note(&mut events, event));
    }
    Ok(events)
}
