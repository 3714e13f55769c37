//! Random histories of three files and their table.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use logweir::wal::{Inspection, Options};
use logweir_crashtest::real::logweir_binary;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::site::{Site, gzip};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Lines,
    Array,
    Csv,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Flags {
    Right,
    /// A third of the events lack this field.
    WrongTime,
    WrongDecoding,
}

#[derive(Debug, Clone)]
enum Change {
    /// Adds events to a file and saves it. `cut` is the share of its bytes that is there so far.
    Save {
        file: usize,
        added: u64,
        cut: Option<f64>,
        is_gzip: bool,
        is_crlf: bool,
        is_renamed: bool,
    },
    /// Leaves a copy of the file as it is now.
    Copy(usize),
    Compact,
    Empty,
}

/// `kill` is the share of a load's usual time after which it is killed.
#[derive(Debug, Clone)]
struct Step {
    changes: Vec<Change>,
    flags: Flags,
    kill: Option<f64>,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let added = prop_oneof![2 => Just(0), 4 => 1..30_u64, 1 => 600..900_u64];
    let save = (0..3_usize, added, prop::option::weighted(0.4, 0.3..1.0), any::<[bool; 3]>())
        .prop_map(|(file, added, cut, [is_gzip, is_crlf, is_renamed])| Change::Save {
            file,
            added,
            cut,
            is_gzip,
            is_crlf,
            is_renamed,
        });
    let change = prop_oneof![
        16 => save,
        2 => (0..3_usize).prop_map(Change::Copy),
        4 => Just(Change::Compact),
        1 => Just(Change::Empty),
    ];
    let flags = prop::sample::select(
        &[Flags::Right, Flags::Right, Flags::WrongTime, Flags::WrongDecoding][..],
    );
    let step = (prop::collection::vec(change, 0..4), flags, prop::option::weighted(0.4, 0.2..1.0));
    prop::collection::vec(
        step.prop_map(|(changes, flags, kill)| Step { changes, flags, kill }),
        5..10,
    )
}

struct World {
    site: Site,
    kind: Kind,
    /// Each file's name and its number of events, and whether all of them are on disk.
    files: [(String, u64, bool); 3],
    names_made: u32,
    load_time: Duration,
}

impl World {
    fn ids(&self, file: usize) -> impl Iterator<Item = u64> + use<> {
        (0..self.files[file].1).map(move |index| 100_000 * file as u64 + index)
    }

    /// Events are large, so that a file takes several transactions.
    fn text(&self, file: usize) -> String {
        let (time, pad) = ("2024-03-05T07:08:09Z", "x".repeat(1500));
        let event = |id: u64| {
            let other = if id % 3 == 1 { "" } else { time };
            match self.kind {
                Kind::Csv => format!("{id},{},{time},{other},\"{pad}\nx\",", id % 4),
                _ => format!(
                    r#"{{"id":{id},"k":{},"t":"{time}","u":"{other}","pad":"{pad}"}}"#,
                    id % 4
                ),
            }
        };
        let events: Vec<_> = self.ids(file).map(event).collect();
        match self.kind {
            Kind::Lines => events.join("\n") + "\n",
            Kind::Array => format!("[{}]", events.join(",\n")),
            Kind::Csv => format!("id,k,t,u,pad,end\n{}\n", events.join("\n")),
        }
    }

    fn new_name(&mut self) -> String {
        self.names_made += 1;
        // Copies come both before and after their originals.
        format!("in/{}-{}", self.names_made % 3, self.names_made)
    }

    fn apply(&mut self, change: &Change) {
        match *change {
            Change::Save { file, added, cut, is_gzip, is_crlf, is_renamed } => {
                self.files[file].1 += added;
                let mut text = self.text(file);
                // Within quotes, a line end is part of the value.
                if is_crlf {
                    text = text.replace(",\n", ",\r\n").replace("}\n", "}\r\n");
                }
                let mut bytes = if is_gzip { gzip(text) } else { text.into() };
                let cut = cut.filter(|_| added > 0 && self.files[file].1 > 4);
                bytes.truncate((bytes.len() as f64 * cut.unwrap_or(1.0)) as usize);
                if is_renamed {
                    fs::remove_file(self.site.path(&self.files[file].0)).unwrap();
                    self.files[file].0 = self.new_name();
                }
                self.site.write(&self.files[file].0, bytes);
                self.files[file].2 = cut.is_none();
            }
            Change::Copy(file) => {
                let name = self.new_name() + ".old";
                fs::copy(self.site.path(&self.files[file].0), self.site.path(name)).unwrap();
            }
            Change::Compact => {
                // A file whose publication a kill has left unrecorded is written again if it is gone.
                let logs = fs::read_dir(self.site.path("out/.logweir")).into_iter().flatten();
                let logs = logs
                    .filter_map(|dir| Inspection::new(dir.ok()?.path(), Options::default()).ok());
                let consumers = logs.flat_map(|log| log.status().consumers.into_values());
                let unrecorded: Vec<_> = consumers.flat_map(|consumer| consumer.intents).collect();
                for file in self.site.files("out", ".orc") {
                    let name = file.file_name().unwrap().to_str().unwrap();
                    if !unrecorded.iter().any(|path| path.ends_with(name)) {
                        self.names_made += 1;
                        fs::rename(&file, file.with_file_name(format!("{}.orc", self.names_made)))
                            .unwrap();
                    }
                }
            }
            Change::Empty => {
                self.site
                    .files("out", ".orc")
                    .iter()
                    .for_each(|file| fs::remove_file(file).unwrap());
            }
        }
    }

    fn arguments(&self, flags: Flags) -> String {
        let decode = match (self.kind, flags) {
            (Kind::Lines, Flags::WrongDecoding) => "regex --pattern ^(?<t>never)",
            (Kind::Csv, Flags::Right | Flags::WrongTime) => "delimited",
            _ => "json",
        };
        let field = if flags == Flags::WrongTime { "u" } else { "t" };
        format!(
            "load in --to out/y=%Y/k=%{{k}} --roll-size 4KiB --time-field {field} --decode {decode}"
        )
    }

    fn load_and_kill(&self, flags: Flags, share: f64) {
        let mut command = Command::new(logweir_binary().unwrap());
        command.args(self.arguments(flags).split(' ')).current_dir(self.site.path(""));
        let mut load = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(self.load_time.mul_f64(share));
        load.kill().unwrap();
        load.wait().unwrap();
    }

    /// Checks that no line is there twice, and that none is missing after a success.
    fn load(&mut self, flags: Flags) -> crate::site::Ran {
        let started = Instant::now();
        let ran = self.site.run(&self.arguments(flags));
        self.load_time = started.elapsed();
        let found = if self.site.path("out").exists() { self.site.ids("out") } else { Vec::new() };
        let (distinct, said) = (BTreeSet::from_iter(&found), format!("{}{}", ran.out, ran.err));
        assert_eq!(distinct.len(), found.len(), "lines are there twice: {said}");
        assert!(matches!(ran.code, 0 | 1), "{said}");
        for file in (0..3).filter(|file| ran.code == 0 && self.files[*file].2) {
            assert!(self.ids(file).all(|id| distinct.contains(&id)), "lines are missing: {said}");
        }
        ran
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(20, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..Default::default()
    })]

    #[test]
    fn every_line_lands_once(kind in prop::sample::select(&[Kind::Lines, Kind::Array, Kind::Csv][..]), steps in steps()) {
        let files = ["in/a", "in/b", "in/c"].map(|name| (name.into(), 1, true));
        let mut world = World { site: Site::new(), kind, files, names_made: 0, load_time: Duration::from_millis(40) };
        fs::create_dir(world.site.path("in")).unwrap();
        let save_all = |world: &mut World| for file in 0..3 {
            world.apply(&Change::Save { file, added: 0, cut: None, is_gzip: false, is_crlf: false, is_renamed: false });
        };
        save_all(&mut world);
        for Step { changes, flags, kill } in &steps {
            changes.iter().for_each(|change| world.apply(change));
            match kill {
                Some(share) => world.load_and_kill(*flags, *share),
                None => drop(world.load(*flags)),
            }
        }
        // A copy that is cut off would be reported for ever.
        world.site.files("in", ".old").iter().for_each(|copy| fs::remove_file(copy).unwrap());
        save_all(&mut world);
        world.load(Flags::Right).says(0, "");
        prop_assert_eq!(world.site.ids("out"), (0..3).flat_map(|file| world.ids(file)).collect::<Vec<_>>());
    }
}
