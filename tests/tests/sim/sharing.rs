//! Four agents add clashing fields to one table, between each other's calls and through crashes.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fastrand::Rng;
use logweir::orc::{Field, Type};
use logweir::sinks::format::{Contents, Orc};
use logweir::sinks::store::{LocalStore, Store, Upload};
use logweir::sinks::{Delivery, FileSink, FileSinkOptions, Format, Goal};
use logweir::wal::{Channel, Options, Transaction};
use logweir_crashtest::sim::{Fault, Mishap, SimClock, SimDisk, SimStore, Span, StoreKind};
use parking_lot::Mutex;
use serde_json::{Value, json};

const AGENTS: usize = 4;
const STORES: [Option<StoreKind>; 3] = [None, Some(StoreKind::Hdfs), Some(StoreKind::S3)];

struct World {
    random: Mutex<Rng>,
    clock: Arc<SimClock>,
    /// Without one, the agents and the table share a disk.
    remote: Option<(StoreKind, SimStore)>,
    /// Each agent's machine.
    disks: Vec<SimDisk>,
    /// One that is locked is in the middle of a step.
    agents: [Mutex<Option<Agent>>; AGENTS],
    /// A flaw: the store lets a schema be overwritten.
    overwrites: bool,
}

struct Agent {
    delivery: Delivery,
    channel: Channel,
    process: SimDisk,
}

impl World {
    fn table(&self) -> String {
        format!("{}/lake", self.remote.as_ref().map_or("", |(kind, _)| kind.root()))
    }

    fn store(&self, process: &SimDisk) -> Arc<dyn Store> {
        match &self.remote {
            Some((_, store)) => store.client(process, None),
            None => Arc::new(LocalStore(Arc::new(process.clone()))),
        }
    }

    fn start(self: &Arc<Self>, index: usize) -> Option<Agent> {
        let (process, salt) = (self.disks[index].restart(), self.random.lock().u64(..));
        let mut options = Options::default();
        options.disk = Arc::new(process.clone());
        options.clock = self.clock.clone();
        options.identity = Some(index as u128);
        options.opening_salt = Some(salt);
        options.segment_bytes = 4096;
        let channel = Channel::open(format!("/log{index}"), options).ok()?;
        let mut options = FileSinkOptions::new(format!("{}/dt=%Y", self.table()));
        options.watch_interval = None;
        options.roll.count = Some(3);
        let store = Interleaved { store: self.store(&process), world: Arc::downgrade(self) };
        options.store = Some(Arc::new(store));
        let sink = Box::new(FileSink::new(options).unwrap());
        let delivery = Delivery::new(channel.consumer("lake").ok()?, sink);
        Some(Agent { delivery, channel, process })
    }

    /// Runs `act` on an agent, which is started first if it has died.
    fn with<T>(self: &Arc<Self>, index: usize, act: impl FnOnce(&mut Agent) -> T) -> Option<T> {
        let mut agent = self.agents[index].try_lock()?;
        agent.take_if(|it| it.process.is_dead() || it.channel.check().is_err());
        if agent.is_none() {
            *agent = self.start(index);
        }
        agent.as_mut().map(act)
    }

    fn step_any(self: &Arc<Self>) {
        let index = self.random.lock().usize(..AGENTS);
        self.with(index, |agent| drop(agent.delivery.step(Goal::KeepUp)));
    }

    fn plan_trouble(&self, random: &mut Rng) {
        let faults =
            [Fault::Kill, Fault::PowerCut, Fault::Io(Span::Once), Fault::LostReply(Span::Once)];
        let disk = &self.disks[random.usize(..AGENTS)];
        disk.inject(disk.calls() + random.u64(..60), faults[random.usize(..faults.len())]);
        let time = Duration::from_secs(random.u64(..10));
        let mishaps = [Mishap::Outage(time), Mishap::LateCall(time), Mishap::DataNodesDown(time)];
        if let Some((_, store)) = self.remote.as_ref().filter(|_| random.u8(..3) == 0) {
            store.inject(random.u64(..20), mishaps[random.usize(..mishaps.len())]);
        }
    }

    fn drain(self: &Arc<Self>) -> Result<(), String> {
        self.disks.iter().for_each(SimDisk::heal);
        let drained = |agent: &mut Agent| {
            agent.delivery.step(Goal::Drain).is_ok() && agent.delivery.consumer().backlog() == 0
        };
        for _ in 0..500 {
            if (0..AGENTS).filter(|index| self.with(*index, drained) == Some(true)).count()
                == AGENTS
            {
                return Ok(());
            }
            self.clock.advance(Duration::from_secs(5));
        }
        let trouble = |index| self.with(index, |it| Some(it.delivery.trouble()?.message.clone()));
        Err(format!("the agents do not drain: {:?}", Vec::from_iter((0..AGENTS).map(trouble))))
    }
}

/// Lets other agents work between the calls of this one.
#[derive(Debug)]
struct Interleaved {
    store: Arc<dyn Store>,
    world: Weak<World>,
}

impl Interleaved {
    fn after_others(&self) -> &dyn Store {
        if let Some(world) = self.world.upgrade()
            && world.random.lock().u8(..4) == 0
        {
            world.step_any();
        }
        &*self.store
    }
}

impl Store for Interleaved {
    fn holds(&self, path: &str) -> bool {
        path.contains("/lake")
    }
    fn create(&self, path: &str) -> io::Result<Box<dyn Upload>> {
        self.after_others().create(path)
    }
    fn len(&self, path: &str) -> io::Result<Option<u64>> {
        self.store.len(path)
    }
    fn list(&self, folder: &str) -> io::Result<Option<Vec<String>>> {
        self.after_others().list(folder)
    }
    fn read_tail(&self, path: &str, bytes: usize) -> io::Result<Option<Vec<u8>>> {
        self.after_others().read_tail(path, bytes)
    }
    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.store.rename(from, to)
    }
    fn publish(&self, temporary: &str, receipt: &str, path: &str) -> io::Result<()> {
        self.after_others().publish(temporary, receipt, path)
    }
    fn put_new(&self, temporary: &str, path: &str, bytes: &[u8]) -> io::Result<()> {
        let store = self.after_others();
        if self.world.upgrade().is_some_and(|world| world.overwrites) {
            store.remove(path)?;
        }
        store.put_new(temporary, path, bytes)
    }
    fn remove(&self, path: &str) -> io::Result<()> {
        self.store.remove(path)
    }
    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        self.after_others().sync_folder(folder)
    }
    fn sync_ancestors(&self, folder: &str, synced: &mut HashSet<String>) -> io::Result<()> {
        self.store.sync_ancestors(folder, synced)
    }
    fn settling_time(&self) -> Duration {
        self.store.settling_time()
    }
    fn reads_back(&self, path: &str) -> io::Result<bool> {
        self.store.reads_back(path)
    }
}

/// New fields keep coming, and each agent gives them a type and a spelling of its own.
fn event(agent: usize, id: u64) -> Value {
    let field = id as usize / 12;
    let value = match (agent + field) % 5 {
        0 => json!(id),
        1 => json!(id as f64 + 0.5),
        2 => json!(id.is_multiple_of(2)),
        _ => json!({ format!("m{agent}"): id }),
    };
    let own = ["own", "Own"][agent % 2];
    json!({ "id": id, format!("f{field}"): value, format!("{own}{}", field + agent): "x" })
}

/// Whether two files agree by name and by position, as far as both go.
fn agree(a: &[Field], b: &[Field]) -> bool {
    a.iter().zip(b).all(|(a, b)| match (&a.ty, &b.ty) {
        (Type::Struct(inner), Type::Struct(other)) => a.name == b.name && agree(inner, other),
        _ => a == b,
    })
}

/// Whether each value of the event is in its column or among the rescued ones.
fn holds(row: &Value, event: &Value) -> bool {
    let rescued: Value = serde_json::from_str(row["_rescued"].as_str().unwrap_or("{}")).unwrap();
    event.as_object().unwrap().iter().all(|(key, value)| {
        let is_it = |found: &Value| {
            found == value || found.as_f64().is_some_and(|it| Some(it) == value.as_f64())
        };
        // A column that was rebuilt from files takes its key in any letter case.
        let is_its = |name: &str| name.trim_end_matches("_2").eq_ignore_ascii_case(key);
        let mut columns = row.as_object().unwrap().iter();
        is_it(&rescued[key]) || columns.any(|(name, found)| is_its(name) && is_it(found))
    })
}

fn judge(world: &World, sent: &BTreeMap<u64, (Value, bool)>) -> Result<(), String> {
    let (mut schemas, mut seen) = (Vec::<Vec<Field>>::new(), HashSet::new());
    let store = world.store(&world.disks[0].observer());
    for path in store.visible_files(&world.table()).unwrap() {
        let bytes = store.read_tail(&path, usize::MAX).unwrap().unwrap();
        let fields = Orc::default().read_fields(&bytes).unwrap();
        if let Some(other) = schemas.iter().find(|other| !agree(other, &fields)) {
            return Err(format!("two schemas clash: {other:?} and {fields:?}"));
        }
        schemas.push(fields);
        let mut lines = Vec::new();
        Contents::from_bytes(bytes).print(&mut lines).unwrap();
        for row in serde_json::Deserializer::from_slice(&lines).into_iter::<Value>() {
            let row = row.unwrap();
            let id = row["id"].as_u64().ok_or_else(|| format!("{row} has no id"))?;
            if !seen.insert(id) || !holds(&row, &sent[&id].0) {
                return Err(format!("{row} is a duplicate, or is not {}", sent[&id].0));
            }
        }
    }
    let lost = sent.iter().find(|(id, (_, acknowledged))| *acknowledged && !seen.contains(id));
    lost.map_or(Ok(()), |(id, _)| Err(format!("event {id} is lost")))
}

/// Returns the number of crashes.
fn play(kind: Option<StoreKind>, seed: u64, overwrites: bool) -> Result<u64, String> {
    let (mut random, clock) = (Rng::with_seed(seed), Arc::<SimClock>::default());
    let shared = SimDisk::new(seed).observer();
    let machine = |_| kind.map_or(shared.clone(), |_| SimDisk::new(random.u64(..)).observer());
    let world = Arc::new(World {
        disks: (0..AGENTS).map(machine).collect(),
        random: random.fork().into(),
        remote: kind.map(|kind| (kind, SimStore::new(kind, clock.clone()))),
        clock,
        agents: Default::default(),
        overwrites,
    });
    let mut sent = BTreeMap::new();
    for id in 0..100 {
        let index = random.usize(..AGENTS);
        let (event, mut put) = (event(index, id), Transaction::new());
        put.push(event.to_string().as_bytes());
        let acknowledged = world.with(index, |agent| agent.channel.try_commit(&mut put).is_ok());
        sent.insert(id, (event, acknowledged == Some(true)));
        match (random.u8(..12), &world.remote) {
            (0..3, _) => world.plan_trouble(&mut random),
            (3..8, _) => world.step_any(),
            (8, Some((_, store))) if random.u8(..4) == 0 => {
                store.inject(0, Mishap::DataNodePowerCut(Duration::from_secs(random.u64(..30))));
            }
            _ => world.clock.advance(Duration::from_secs(random.u64(..8))),
        }
    }
    world.drain()?;
    // Mishaps that were still to come must not strike the judge.
    if let Some((_, store)) = &world.remote {
        let client = store.client(&world.disks[0].observer(), None);
        (0..20).for_each(|_| drop(client.len(&world.table())));
        world.clock.advance(Duration::from_secs(60));
        drop(client.len(&world.table()));
        world.clock.advance(Duration::from_secs(60));
    }
    judge(&world, &sent)?;
    let machines = if kind.is_some() { AGENTS } else { 1 };
    Ok(world.disks[..machines].iter().map(SimDisk::crashes).sum())
}

fn play_until(crashes_min: u64) {
    for kind in STORES {
        let (mut crashes, mut seed) = (0, 0);
        while crashes < crashes_min {
            seed += 1;
            crashes +=
                play(kind, seed, false).unwrap_or_else(|it| panic!("{kind:?}, {seed}: {it}"));
        }
        println!("{kind:?}: {crashes} crashes in {seed} scenarios");
    }
}

#[test]
fn four_agents_keep_one_schema_and_every_value() {
    play_until(500);
}

#[test]
#[ignore = "it takes minutes"]
fn four_agents_keep_one_schema_for_long() {
    play_until(20_000);
}

#[test]
fn without_the_compare_and_swap_their_schemas_clash() {
    for kind in STORES {
        let failure = (0..100).find_map(|seed| play(kind, seed, true).err());
        assert!(failure.as_ref().is_some_and(|it| it.contains("clash")), "{kind:?}: {failure:?}");
    }
}
