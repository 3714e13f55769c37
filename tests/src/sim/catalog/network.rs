//! The way from a process to the REST catalog, on which requests are lost, repeated and delayed.

use std::io::{self, ErrorKind};
use std::time::Duration;

use logweir::sinks::iceberg::RestTransport;
use logweir_wal::sim::Call;

use super::metadata::items;
use super::rival::Act;
use super::server::{Reply, Request, error};
use super::{Event, SimCatalog, Site};
use crate::sim::{SimDisk, pick};

/// What befalls a request that would change the catalog.
#[derive(Debug, Clone, Copy)]
pub(super) enum RequestFault {
    LostRequest,
    LostReply,
    /// A proxy sends it twice, and passes on the second reply.
    Repeated,
    /// It times out, and arrives this many calls later, whatever has become of its sender.
    Late(u64),
    /// The other writer commits just before it arrives.
    Overtaken(Act),
}

#[derive(Debug)]
pub(super) struct Transport {
    pub catalog: SimCatalog,
    pub process: SimDisk,
    pub drops_assertion: bool,
}

impl RestTransport for Transport {
    fn send(&self, method: &str, url: &str, body: Option<&[u8]>) -> io::Result<Reply> {
        let path = url.split_once("/v1/").and_then(|(_, rest)| rest.split('?').next());
        let mut request = Request {
            method: method.into(),
            path: path.unwrap_or_default().into(),
            body: body.map(serde_json::from_slice).transpose()?.unwrap_or_default(),
        };
        if self.drops_assertion && request.body.get("requirements").is_some() {
            items(&mut request.body, "requirements").retain(|it| it["ref"] != "main");
        }
        let (call, fault) = match method {
            "POST" => (Call::Write, self.catalog.0.lock().next_fault(&request)),
            _ => (Call::Read, None),
        };
        self.process.call_out(call, url, || self.catalog.0.lock().carry(request, fault))
    }
}

impl Site {
    fn next_fault(&mut self, request: &Request) -> Option<RequestFault> {
        let fault = self.request_faults.pop_front()?;
        if let RequestFault::Overtaken(act) = fault {
            self.let_rival_act(act, Some(&request.path));
        }
        Some(fault)
    }

    /// It runs inside a call to the disk, and so must not make one.
    fn carry(&mut self, request: Request, fault: Option<RequestFault>) -> io::Result<Reply> {
        if self.now() < self.down_until {
            self.count("requests in outages");
            return self.no_answer();
        }
        if request.method == "POST" {
            self.sent.push(request.clone());
        }
        match fault {
            Some(RequestFault::LostRequest) => return self.no_answer(),
            Some(RequestFault::Late(calls)) => {
                self.scheduled.push((calls, Event::Arrival(request, self.crashes)));
                return self.no_answer();
            }
            Some(RequestFault::LostReply) => {
                self.count("lost replies");
                self.answer(&request);
                return self.no_answer();
            }
            Some(RequestFault::Repeated) => {
                self.count("repeated requests");
                self.answer(&request);
            }
            Some(RequestFault::Overtaken(_)) | None => {}
        }
        let reply = self.answer(&request);
        if reply.0 == 409 {
            self.count("conflicts");
        }
        Ok(reply)
    }

    fn no_answer(&mut self) -> io::Result<Reply> {
        match pick(&mut self.random, [0, 0, 0, 500, 502, 503, 504]) {
            0 => Err(ErrorKind::TimedOut.into()),
            status => Ok(error(status, "ServiceFailureException", "the catalog did not answer")),
        }
    }

    pub(super) fn answer(&mut self, request: &Request) -> Reply {
        self.tables.server.as_mut().expect("only a server gets requests").answer(request)
    }

    /// Plans to move `main` just ahead of a commit without using a sequence number, so that only the
    /// assertion on `main` can stop that commit.
    pub(super) fn plan_sequel(&mut self, act: Act) {
        let sequel = match act {
            Act::Stage => Act::Publish,
            Act::Append | Act::Compact => Act::Undo,
            _ => return,
        };
        if self.tables.server.is_some() && self.random.bool() {
            self.request_faults.push_front(RequestFault::Overtaken(sequel));
        }
    }

    pub(super) fn plan_network_fault(&mut self) {
        let random = &mut self.random;
        let late = RequestFault::Late(random_calls(random));
        let overtaken = RequestFault::Overtaken(Act::random(random));
        let fault = match random.u8(..12) {
            0 => {
                let outage = Duration::from_secs(pick(random, [1, 5, 50, 120]));
                return self.scheduled.push((random.u64(..60), Event::Outage(outage)));
            }
            1 | 2 => return self.scheduled.push((random_calls(random), Event::Echo)),
            3 => RequestFault::LostRequest,
            4 | 5 => RequestFault::LostReply,
            6 => RequestFault::Repeated,
            7 | 8 if self.has_rival => overtaken,
            _ => late,
        };
        self.request_faults.push_back(fault);
    }
}

pub(super) fn random_calls(random: &mut fastrand::Rng) -> u64 {
    let horizon = pick(random, [5, 30, 60, 300]);
    random.u64(..horizon)
}
