//! Pipelines the Avro sink's requests on one connection, and reconnects when that is due.

use std::time::{Duration, Instant};

use logweir_wal::{Consumer, Event};

use super::AvroSinkOptions;
use super::connection::AvroConnection;
use crate::BoxError;
use crate::net::avro_rpc::{FlumeEvent, Reply, Request};
use crate::sink::shared::forward::{EncodedRequest, RequestOutcome, RequestTransport};

/// The length of a frame's buffer has 31 bits.
const EVENT_BYTES_MAX: usize = 1 << 30;

pub(super) struct AvroTransport {
    options: AvroSinkOptions,
    connection: Option<AvroConnection>,
    in_flight: usize,
    /// When the last reply came, or the first of the requests in flight was sent.
    heard_at: Instant,
    /// Why a request could not be sent. It is returned after the replies that came before it.
    failure: Option<BoxError>,
}

impl AvroTransport {
    pub(super) fn new(options: &AvroSinkOptions) -> Self {
        let (options, heard_at) = (options.clone(), Instant::now());
        Self { options, connection: None, in_flight: 0, heard_at, failure: None }
    }

    /// Fails unless the receiver accepts a batch without events.
    pub(super) fn send_empty_batch(&self) -> Result<(), BoxError> {
        let call = || {
            let mut connection = AvroConnection::open(&self.options)?;
            connection.send(1, |out| Request::write_batch(0, &[], out))?;
            let frame = connection.receive(self.options.limits.request_timeout)?;
            let frame = frame.ok_or("no answer within `request_timeout`")?;
            Ok(Reply::read(&frame.payload.unwrap_or_default())?)
        };
        match self.outcome(call().map_err(|error| self.explain(error))?) {
            RequestOutcome::Accepted => Ok(()),
            RequestOutcome::Retry(reason, _)
            | RequestOutcome::Refused(reason)
            | RequestOutcome::Invalid(reason) => Err(reason.into()),
        }
    }

    fn explain(&self, cause: BoxError) -> BoxError {
        format!("cannot send to {}: {cause}", self.options.address).into()
    }

    fn outcome(&self, reply: Reply) -> RequestOutcome {
        let address = &self.options.address;
        match reply {
            Reply::Ok => RequestOutcome::Accepted,
            Reply::Failed => RequestOutcome::Refused(format!(
                "{address} answers FAILED, as it does when its channel is full or cannot hold an event"
            )),
            Reply::TooLarge(limit) => {
                RequestOutcome::Invalid(format!("{address} says that {limit:.200}"))
            }
            Reply::Error(error) => {
                RequestOutcome::Refused(format!("{address} answers {:?}", format!("{error:.200}")))
            }
        }
    }

    fn is_too_old(&self, connection: &AvroConnection) -> bool {
        self.options.reconnect_interval.is_some_and(|age| connection.opened_at.elapsed() >= age)
    }

    fn connection(&mut self) -> Result<&mut AvroConnection, BoxError> {
        let mut kept = self.connection.take();
        if self.in_flight == 0 {
            // If the receiver has closed an idle connection, the sink reconnects without an error.
            let is_open = |it: &mut AvroConnection| matches!(it.receive(Duration::ZERO), Ok(None));
            kept = kept.take_if(|idle| !self.is_too_old(idle) && is_open(idle));
        }
        let connection = kept.map_or_else(|| AvroConnection::open(&self.options), Ok)?;
        Ok(self.connection.insert(connection))
    }

    fn next_reply(&mut self, wait: Duration) -> Result<Option<(u32, Reply)>, BoxError> {
        let received = self.connection.as_mut().map_or(Ok(None), |open| open.receive(wait));
        if let Ok(Some(frame)) = received {
            self.in_flight = self.in_flight.saturating_sub(1);
            self.heard_at = Instant::now();
            return Ok(Some((frame.serial, Reply::read(&frame.payload.unwrap_or_default())?)));
        }
        let timeout = self.options.limits.request_timeout;
        match self.failure.take().or(received.err()) {
            Some(error) => Err(error),
            None if self.heard_at.elapsed() < timeout => Ok(None),
            None => Err(format!("no answer within the `request_timeout` of {timeout:?}").into()),
        }
    }
}

impl RequestTransport for AvroTransport {
    const DEFAULT_CONCURRENCY: usize = 8;

    #[inline]
    fn encode(&mut self, event: &Event<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        if event.len_bytes() > EVENT_BYTES_MAX {
            return Err("it is larger than 1 GiB".into());
        }
        FlumeEvent::encode(event, out);
        Ok(())
    }

    fn is_ready(&self) -> bool {
        let may_pipeline = |open: &AvroConnection| {
            (open.keeps_order || self.options.limits.concurrency.is_some())
                && !self.is_too_old(open)
        };
        self.failure.is_none()
            && (self.in_flight == 0 || self.connection.as_ref().is_some_and(may_pipeline))
    }

    fn send(&mut self, serial: u32, request: &EncodedRequest, _: &Consumer) {
        let write = |out: &mut _| Request::write_batch(request.len(), &request.body, out);
        self.failure = self.connection().and_then(|open| open.send(serial, write)).err();
        if self.in_flight == 0 {
            self.heard_at = Instant::now();
        }
        self.in_flight += 1;
    }

    fn receive(&mut self, wait: Duration) -> Result<Option<(u32, RequestOutcome)>, BoxError> {
        let reply = self.next_reply(wait).map_err(|error| self.explain(error))?;
        Ok(reply.map(|(serial, reply)| (serial, self.outcome(reply))))
    }
}
