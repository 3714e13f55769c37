//! A metastore of one table, in which a test can act just before a call.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use super::super::client::thrift::{Message, REPLY, Struct, Value};
use super::super::objects::{CHANGED_AT, Partition, Stored, Table};

type Hook = Box<dyn FnOnce(&mut Catalog) + Send>;

#[derive(Default)]
pub(super) struct Catalog {
    pub table: Option<Table>,
    pub partitions: Vec<Partition>,
    /// Runs before the next call whose name starts with this.
    pub before: Option<(&'static str, Hook)>,
    /// Whether it hangs up on every call.
    pub is_down: bool,
    /// As Hive 3 does.
    pub ignores_conditions: bool,
}

fn values(partition: &Partition) -> String {
    Vec::from_iter(partition.0.items(1).iter().map(Value::as_text)).join("/")
}

impl Catalog {
    pub(super) fn partition_values(&self) -> Vec<String> {
        let mut all = Vec::from_iter(self.partitions.iter().map(values));
        all.sort();
        all
    }

    fn answer(&mut self, method: &str, arguments: &Struct) -> Struct {
        let exception = |id, message| Struct::of(id, Struct::of(1, message));
        let partitions = |list: &[Value]| {
            Vec::from_iter(list.iter().map(|it| Partition(it.as_struct().clone())))
        };
        match (method, &self.table) {
            ("get_table_req", None) => return exception(2, "no such table"),
            ("get_table_req", Some(it)) => return Struct::of(0, Struct::of(1, it.0.clone())),
            ("create_table", None) => {
                let table = Table(arguments.child(1).clone());
                self.table = Some(table.with_property(CHANGED_AT, Some("1")));
            }
            ("alter_table_with_environment_context", Some(old)) => {
                let expected = arguments.child(4).property(1, "expected_parameter_value");
                if !self.ignores_conditions && expected != old.property(CHANGED_AT) {
                    return exception(2, "The table has been modified");
                }
                self.table = Some(Table(arguments.child(3).clone()));
            }
            ("add_partitions_req", _) => {
                let (mut new, old) =
                    (partitions(arguments.child(1).items(3)), self.partition_values());
                if new.iter().any(|it| values(it) == "bad") {
                    return exception(3, "bad value");
                }
                new.retain(|it| !old.contains(&values(it)));
                self.partitions.extend(new);
            }
            ("get_partitions_by_names", _) => {
                return Struct::of(
                    0,
                    Value::structs(self.partitions.iter().map(|it| it.0.clone())),
                );
            }
            ("alter_partitions", _) => {
                for new in partitions(arguments.items(3)) {
                    self.partitions.retain(|old| old.location() != new.location());
                    self.partitions.push(new);
                }
            }
            _ => {}
        }
        Struct::default()
    }
}

/// Returns the server's URI and its state.
pub(super) fn serve() -> (String, Arc<Mutex<Catalog>>) {
    let (listener, catalog) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default());
    let served = (format!("thrift://{}", listener.local_addr().unwrap()), Arc::clone(&catalog));
    thread::spawn(move || listener.incoming().flatten().for_each(|it| converse(it, &catalog)));
    served
}

fn converse(mut stream: TcpStream, catalog: &Mutex<Catalog>) {
    while let Ok(Message { method, body, .. }) = Message::read(&mut stream) {
        let mut catalog = catalog.lock();
        if let Some((_, hook)) = catalog.before.take_if(|(name, _)| method.starts_with(*name)) {
            hook(&mut catalog);
        }
        if catalog.is_down {
            return;
        }
        let body = catalog.answer(&method, &body);
        let _ = stream.write_all(&Message { kind: REPLY, method, body }.encode());
    }
}
