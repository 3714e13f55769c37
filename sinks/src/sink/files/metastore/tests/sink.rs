use std::net::TcpListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use logweir_wal::{Channel, Options, Transaction};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::super::client::thrift::{Struct, Value};
use super::super::objects::{CHANGED_AT, Column, Stored, Table};
use super::super::update::INCOMPLETE;
use super::fake::{Catalog, serve};
use crate::{Delivery, FileSink, FileSinkOptions, Goal, MetastoreOptions};

struct Site {
    channel: Channel,
    options: FileSinkOptions,
    catalog: Arc<Mutex<Catalog>>,
    dir: TempDir,
}

impl Site {
    fn new() -> Self {
        let (dir, (uri, catalog)) = (tempfile::tempdir().unwrap(), serve());
        let mut options = FileSinkOptions::new("out/k=%{k}").relative_to(dir.path());
        options.metastore = Some(MetastoreOptions::new([uri], "logs.web"));
        let channel = Channel::open(dir.path().join("log"), Options::default()).unwrap();
        Self { channel, options, catalog, dir }
    }

    /// Drains the log with a new sink. Returns its trouble, if it does not end.
    fn deliver(&self, events: &[&str]) -> Option<String> {
        let sink = FileSink::new(self.options.clone()).unwrap();
        let mut delivery = Delivery::new(self.channel.consumer("lake").unwrap(), Box::new(sink));
        for event in events {
            let mut put = Transaction::new();
            put.push(event.as_bytes());
            self.channel.commit(&mut put).unwrap();
        }
        let is_stuck =
            |it: &Delivery| it.trouble().is_some_and(|it| it.lasted > Duration::from_millis(500));
        delivery.run(|it| (!is_stuck(it)).then_some(Goal::Drain)).unwrap();
        delivery.trouble().map(|trouble| trouble.message.clone())
    }

    fn has(&self, path: &str) -> bool {
        self.dir.path().join(path).exists()
    }

    fn table(&self) -> Table {
        self.catalog.lock().table.clone().unwrap()
    }

    fn partitions(&self) -> Vec<String> {
        self.catalog.lock().partition_values()
    }

    fn before(&self, method: &'static str, hook: impl FnOnce(&mut Catalog) + Send + 'static) {
        self.catalog.lock().before = Some((method, Box::new(hook)));
    }
}

fn names(stored: &impl Stored) -> String {
    Vec::from_iter(stored.columns().iter().map(Column::name)).join(" ")
}

#[test]
fn a_later_run_finishes_what_an_outage_at_any_call_left() {
    for method in ["set_ugi", "get_table", "alter_table", "add_part", "get_part", "alter_part"] {
        let site = Site::new();
        assert_eq!(site.deliver(&[r#"{"k":"a","x":1}"#]), None);
        site.before(method, |catalog| catalog.is_down = true);
        let trouble = site.deliver(&[r#"{"k":"a","y":1}"#, r#"{"k":"b"}"#]).expect(method);
        assert!(trouble.contains("logs.web in the metastore: thrift://127.0.0.1:"), "{trouble}");
        assert!(site.has("out/k=b") && site.channel.consumer("lake").unwrap().backlog() == 0);

        site.catalog.lock().is_down = false;
        assert_eq!(site.deliver(&[]), None);
        assert_eq!(site.partitions(), ["a", "b"]);
        assert_eq!(names(&site.table()), "x _rescued y");
        assert!(site.catalog.lock().partitions.iter().all(|it| names(it) == "x _rescued y"));
        assert!(site.channel.consumer("lake").unwrap().memos_under("publish/unreg").is_empty());
    }
}

#[test]
fn a_column_that_another_writer_adds_meanwhile_stays_and_so_do_unknown_fields() {
    let site = Site::new();
    assert_eq!(site.deliver(&[r#"{"k":"a","x":1}"#]), None);
    let note = Column(Column::new("note", "date").0.with(3, "A comment"));
    let theirs = site.table().with_columns([site.table().columns(), vec![note.clone()]].concat());
    let unknown = Value::structs([Struct::of(7, -2)]);
    let theirs = Table(theirs.0.with(99, unknown.clone())).with_property(CHANGED_AT, Some("2"));
    site.before("alter_table", |catalog| catalog.table = Some(theirs));

    assert_eq!(site.deliver(&[r#"{"k":"a","y":1}"#]), None);
    let table = site.table();
    assert_eq!(names(&table), "x _rescued note y");
    assert_eq!((&table.columns()[2], &table.0.0[&99]), (&note, &unknown));
}

#[test]
fn without_conditions_an_overwritten_column_of_another_logweir_is_put_back() {
    let (site, mut other) = (Site::new(), Site::new());
    site.catalog.lock().ignores_conditions = true;
    assert_eq!(site.deliver(&[r#"{"k":"a","x":1}"#]), None);
    other.options = site.options.clone();
    other.options.metastore = None;
    site.before("alter_table", move |_| assert_eq!(other.deliver(&[r#"{"k":"a","z":1}"#]), None));
    assert_eq!(site.deliver(&[r#"{"k":"a","y":1}"#]), None);
    assert_eq!(names(&site.table()), "x _rescued y z");
}

#[test]
fn a_new_table_gets_the_partitions_that_its_folder_had_even_across_a_failure() {
    let mut site = Site::new();
    let metastore = site.options.metastore.take();
    assert_eq!(site.deliver(&[r#"{"k":"a","x":1}"#, r#"{"k":"b/c"}"#]), None);
    std::fs::create_dir(site.dir.path().join("out/k=empty")).unwrap();
    site.options.metastore = metastore;
    site.before("add_partitions", |catalog| catalog.is_down = true);
    // A drain waits for the table even without a new file.
    assert!(site.deliver(&[]).is_some());
    assert!(site.table().property(INCOMPLETE).is_some());

    site.catalog.lock().is_down = false;
    assert_eq!(site.deliver(&[]), None);
    assert_eq!(site.partitions(), ["a", "b/c"]);
    assert_eq!(site.table().property(INCOMPLETE), None);
}

#[test]
fn a_refused_partition_holds_up_no_other_and_waits_until_its_folder_is_gone() {
    let site = Site::new();
    let trouble = site.deliver(&[r#"{"k":"a"}"#, r#"{"k":"bad"}"#, r#"{"k":"c"}"#]).unwrap();
    assert!(trouble.contains("bad value") && trouble.contains("k=bad out of the"), "{trouble}");
    assert_eq!(site.partitions(), ["a", "c"]);
    std::fs::remove_dir_all(site.dir.path().join("out/k=bad")).unwrap();
    assert_eq!(site.deliver(&[]), None);
}

#[test]
fn no_file_is_published_while_the_table_lies_elsewhere() {
    let mut site = Site::new();
    assert_eq!(site.deliver(&[r#"{"k":"a"}"#]), None);
    let path = std::mem::replace(&mut site.options.path, "typo/k=%{k}".into());
    let trouble = site.deliver(&[r#"{"k":"b"}"#]).unwrap();
    assert!(trouble.contains("/out, and the path gives file://"), "{trouble}");
    assert!(!site.has("typo/k=b"));
    site.options.path = path;
    assert_eq!(site.deliver(&[]), None);
    assert_eq!(site.partitions(), ["a", "b"]);
}

#[test]
fn a_marker_waits_for_its_partition() {
    let mut site = Site::new();
    site.options.path = "out/y=%Y".into();
    site.options.time.field = Some("ts".into());
    site.options.success_marker = Some(Duration::ZERO);
    site.catalog.lock().is_down = true;
    assert!(site.deliver(&[r#"{"ts":"2020-05-05T00:00:00Z"}"#]).is_some());
    assert!(site.has("out/y=2020") && !site.has("out/y=2020/_SUCCESS"));
    site.catalog.lock().is_down = false;
    assert_eq!(site.deliver(&[]), None);
    assert!(site.has("out/y=2020/_SUCCESS"));
}

#[test]
fn a_server_that_hangs_costs_one_timeout() {
    let (mut site, silent) = (Site::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let metastore = site.options.metastore.as_mut().unwrap();
    metastore.uris.insert(0, format!("thrift://{}", silent.local_addr().unwrap()));
    metastore.connect_timeout = Duration::from_secs(2);
    let (sink, started) = (FileSink::new(site.options.clone()).unwrap(), Instant::now());
    (0..10).for_each(|_| sink.check_tables().unwrap());
    assert!((2..15).contains(&started.elapsed().as_secs()));

    site.catalog.lock().is_down = true;
    let error = sink.check_tables().unwrap_err().to_string();
    assert!(error.contains("no answer within 2s; thrift://"), "{error}");
}
