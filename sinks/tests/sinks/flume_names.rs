//! Flume's file names, which two writers can pick at once, and its empty values.

use logweir_sinks::{Delivery, FileNames, FileSink, Goal};

use crate::rig::{Rig, work};

fn names(rig: &Rig) -> Vec<String> {
    rig.files("out").iter().map(|file| file.file_name().unwrap().to_str().unwrap().into()).collect()
}

fn rig_with(style: FileNames, prefix: &str) -> Rig {
    let mut rig = Rig::new("out");
    (rig.options.file_names, rig.options.file_prefix) = (style, prefix.into());
    rig.options.roll.count = Some(2);
    rig
}

#[test]
fn each_style_names_files_as_flume_does() {
    for (style, prefix, expected) in [
        (
            FileNames::Flume,
            "FlumeData",
            ["FlumeData.1709622489000.orc", "FlumeData.1709622489001.orc"],
        ),
        (FileNames::FlumeRoll, "", ["1709622489000-1.orc", "1709622489000-2.orc"]),
        (FileNames::FlumeRollTime, "a", ["a20240305070809-1.orc", "a20240305070809-2.orc"]),
    ] {
        let mut rig = rig_with(style, prefix);
        rig.put_numbered(0..4, 1);
        rig.drain();
        assert_eq!(names(&rig), expected);
    }
}

#[test]
fn the_number_keeps_rising_when_the_clock_steps_back() {
    let mut rig = rig_with(FileNames::Flume, "f");
    rig.put_numbered(0..2, 1);
    rig.drain();
    rig.clock.step_wall(-60);
    rig.restart();
    rig.put_numbered(2..4, 1);
    rig.drain();
    assert_eq!(names(&rig), ["f.1709622489000.orc", "f.1709622489001.orc"]);
}

/// The files are the same byte for byte, so neither writer can take the other's for its own.
#[test]
fn two_writers_that_pick_the_same_names_lose_nothing() {
    for style in [FileNames::Flume, FileNames::FlumeRoll] {
        let mut rig = rig_with(style, "f");
        let sink = FileSink::new(rig.options.clone()).unwrap();
        let mut other = Delivery::new(rig.channel.consumer("other").unwrap(), Box::new(sink));
        rig.put_numbered(0..10, 1);
        rig.drain();
        work(&mut other, Goal::Drain);
        assert!(other.trouble().is_none() && other.consumer().backlog() == 0);
        assert_eq!(rig.ids_in("out"), Vec::from_iter((0..20).map(|id| id / 2)));
        assert!(rig.temporaries().is_empty());
    }
}

#[test]
fn an_empty_missing_value_leaves_its_folder_out_and_hides_nothing() {
    let mut rig = Rig::new("out/%{a}/x%{b}/%{c}_y/%{d}.%{e}.");
    rig.options.missing_value = Some(String::new());
    rig.land(&[r#"{"id":1}"#]);
    assert_eq!(rig.folders(), ["x/%5Fy/%2E."]);
}
