//! The Avro, HTTP and Kafka sinks, against servers that answer as a script says.

mod avro;
mod http;
#[cfg(feature = "kafka")]
mod kafka;
mod keys;
mod wire;

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use logweir_sinks::{Delivery, Goal, Sink, Step};

use crate::rig::Rig;

struct Forwarding {
    delivery: Delivery,
    log: Rig,
}

impl Forwarding {
    fn new(sink: impl Sink + 'static) -> Self {
        Self::on(Rig::new("unused"), sink)
    }

    fn on(log: Rig, sink: impl Sink + 'static) -> Self {
        Self { delivery: Delivery::new(log.channel.consumer("out").unwrap(), Box::new(sink)), log }
    }

    fn put(&self, numbers: std::ops::Range<u64>) {
        self.log.put(numbers.map(|number| number.to_string()));
    }

    /// The log's clock runs only while the sink waits.
    #[track_caller]
    fn until(&mut self, is_reached: impl Fn(&Self) -> bool) {
        let started = Instant::now();
        while !is_reached(self) {
            assert!(started.elapsed().as_secs() < 60, "the sink is stuck: {}", self.trouble());
            if let Step::Idle(pause) | Step::Paused(pause) =
                self.delivery.step(Goal::KeepUp).unwrap()
            {
                self.log.clock.advance(pause.min(Duration::from_secs(1)));
                thread::sleep(pause.min(Duration::from_millis(1)));
            }
        }
    }

    #[track_caller]
    fn until_delivered(&mut self) {
        self.until(|rig| rig.backlog() == 0);
    }

    #[track_caller]
    fn until_trouble(&mut self, words: &str) {
        self.until(|rig| rig.trouble().contains(words));
    }

    fn backlog(&self) -> u64 {
        self.delivery.consumer().backlog()
    }

    fn trouble(&self) -> String {
        self.delivery.trouble().map(|trouble| trouble.message.clone()).unwrap_or_default()
    }

    /// Each one's position and reason.
    fn dead_letters(&self) -> Vec<(u64, String)> {
        let letters = self.log.dead_letters().into_iter();
        letters.map(|it| (it["position"].as_u64().unwrap(), it["reason"].to_string())).collect()
    }
}

fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> SocketAddr {
    let (listener, serve) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(serve));
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || stream.set_nodelay(true).and_then(|()| serve(stream)));
        }
    });
    address
}
