//! Settings that shape the paths of files, and paths that are refused.

use logweir_sinks::common::Host;
use logweir_wal::sim::Call;

use crate::rig::Rig;

#[test]
fn an_unpublished_file_has_the_in_use_prefix_and_suffix() {
    let mut rig = Rig::new("out");
    (rig.options.in_use_prefix, rig.options.in_use_suffix) = ("_".into(), ".open".into());
    rig.disk.fail(&[Call::Rename], "/out/part");
    rig.put_numbered(0..3, 1);
    assert!(!rig.try_drain());
    let names = |rig: &Rig| -> Vec<String> {
        let files = rig.files("out");
        files.iter().map(|file| file.file_name().unwrap().to_str().unwrap().into()).collect()
    };
    let in_use = names(&rig);
    rig.restart();
    rig.disk.heal();
    rig.drain();
    assert_eq!(in_use, [format!("_{}.open", names(&rig)[0])]);
    rig.assert_once(0..3);
}

#[test]
fn in_use_names_must_differ_from_final_ones_and_stay_in_their_folder() {
    for (prefix, suffix) in [("", ""), ("tmp/", ""), (".", &"x".repeat(60))] {
        let mut rig = Rig::new("out");
        (rig.options.in_use_prefix, rig.options.in_use_suffix) = (prefix.into(), suffix.into());
        assert!(rig.refusal().contains("in_use_suffix"), "{}", rig.refusal());
    }
}

#[test]
fn the_time_received_can_replace_the_timestamp_header() {
    for (use_received_time, year) in [(false, "2001"), (true, "2024")] {
        let mut rig = Rig::new("out/%Y");
        rig.options.time.use_received_time = use_received_time;
        rig.put_with_headers(r#"{"id":0}"#, &[("timestamp", "1000000000000")]);
        rig.drain();
        assert_eq!(rig.folders(), [year]);
    }
    let mut rig = Rig::new("out/%Y");
    (rig.options.time.use_received_time, rig.options.time.field) = (true, Some("ts".into()));
    assert!(rig.refusal().contains("remove one of them"));
}

#[test]
fn a_path_can_name_this_machine() {
    let mut rig = Rig::new("out/%[localhost]/%[IP]/%[FQDN]");
    rig.land(&[r#"{"id":0}"#]);
    let names = [Host::Name, Host::Address, Host::CanonicalName].map(Host::look_up);
    assert!(names[1].parse::<std::net::IpAddr>().is_ok());
    assert_eq!(rig.folders(), [names.join("/").replace(':', "%3A")]);
    assert!(Rig::new("out/%[MAC]").refusal().contains("write `%[localhost]`"));
}

#[test]
fn a_file_url_is_a_local_path() {
    let mut rig = Rig::new("out");
    rig.options.path = format!("FILE://{}", rig.path("out").display());
    rig.land(&[r#"{"id":0}"#]);
    rig.assert_once(0..1);
}

#[test]
fn a_url_that_cannot_work_is_refused_without_its_secret() {
    let cases = [
        ("s3://key:hunter2@bucket/out", "a secret"),
        ("hdfs://%{host}/out", "cannot have escapes"),
        ("s3:///out", "no bucket"),
        ("s3://bucket/../out", "`..`"),
        ("ftp://127.0.0.1/out", "ftp"),
        #[cfg(feature = "hdfs")]
        ("hdfs://127.0.0.1/out/%H:%M", "no `:`"),
        #[cfg(feature = "hdfs")]
        ("hdfs://127.0.0.1/out/%c", "no `:`"),
    ];
    for (path, expected) in cases {
        let refusal = Rig::new(path).refusal();
        assert!(refusal.contains(expected) && !refusal.contains("hunter2"), "{path}: {refusal}");
    }
}
