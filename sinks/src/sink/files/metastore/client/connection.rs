//! A connection to one server: plain, or through Thrift's SASL transport with Kerberos (RFC 4752).

use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read, Write};
use std::mem;
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use super::gssapi::SecurityContext;
use super::thrift::{MESSAGE_BYTES_MAX, Message, malformed, too_large, write_bytes};
use crate::store::KerberosLogin;

/// The first byte of each message of a login.
const START: u8 = 1;
const OK: u8 = 2;
const BAD: u8 = 3;
const ERROR: u8 = 4;
const COMPLETE: u8 = 5;

/// The security layers that Hadoop calls `auth`, `auth-int` and `auth-conf`, as bits.
const UNPROTECTED: u8 = 1;
const SIGNED: u8 = 2;
const ENCRYPTED: u8 = 4;

/// A socket on which a request and its whole answer share one timeout.
struct TimedSocket {
    stream: TcpStream,
    since: Instant,
    timeout: Duration,
}

impl TimedSocket {
    fn in_time<T>(&mut self, call: impl FnOnce(&mut TcpStream) -> io::Result<T>) -> io::Result<T> {
        let (timeout, left) = (self.timeout, self.timeout.saturating_sub(self.since.elapsed()));
        let late = || io::Error::new(ErrorKind::TimedOut, format!("no answer within {timeout:?}"));
        if left.is_zero() {
            return Err(late());
        }
        self.stream.set_read_timeout(Some(left))?;
        self.stream.set_write_timeout(Some(left))?;
        call(&mut self.stream)
            .map_err(|it| if it.kind() == ErrorKind::WouldBlock { late() } else { it })
    }
}

impl Read for TimedSocket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        match self.in_time(|stream| stream.read(bytes))? {
            0 => Err(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection")),
            count => Ok(count),
        }
    }
}

impl Write for TimedSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.in_time(|stream| stream.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// After a login, messages travel in frames.
struct SaslLayer {
    context: SecurityContext,
    layer: u8,
    frame: Cursor<Vec<u8>>,
}

pub(super) struct Connection {
    socket: BufReader<TimedSocket>,
    sasl: Option<SaslLayer>,
    /// Whether no plain call has been made yet.
    is_new: bool,
}

impl Connection {
    pub(super) fn open(host: &str, port: u16, timeout: Duration) -> io::Result<Self> {
        let mut connected = Err(io::Error::other("the name has no address"));
        for address in (host, port).to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let stream = connected?;
        stream.set_nodelay(true)?;
        let socket = BufReader::new(TimedSocket { stream, since: Instant::now(), timeout });
        Ok(Self { socket, sasl: None, is_new: true })
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        self.socket.get_mut().timeout = timeout;
    }

    /// Logs in to the principal `server`, with the strongest protection that it offers.
    pub(super) fn log_in(&mut self, server: &str, login: Option<&KerberosLogin>) -> io::Result<()> {
        let failed = |error| {
            let failure = KerberosLogin::failure(login);
            io::Error::other(format!("{failure}, for the service {server}: {error}"))
        };
        let mut context = SecurityContext::new(server, login).map_err(failed)?;
        let (mut token, mut is_last) = context.step(&[]).map_err(failed)?;
        self.send(&[START], b"GSSAPI")?;
        let mut challenge = self.negotiate(OK, &token).map_err(|error| {
            let remedy = "check that it has Kerberos on, with this `service_principal`";
            io::Error::other(format!("{error}; {remedy}"))
        })?;
        while !is_last {
            (token, is_last) = context.step(&challenge).map_err(failed)?;
            challenge = self.negotiate(OK, &token)?;
        }
        let offered = context.unwrap(&challenge, false)?.first().copied().unwrap_or(0);
        let layer = [ENCRYPTED, SIGNED, UNPROTECTED].into_iter().find(|it| offered & it != 0);
        let layer = layer.ok_or_else(|| malformed("offers no security layer"))?;
        // The other three bytes are the size of the largest frame that we take.
        let size = if layer == UNPROTECTED { 0 } else { 0xff };
        self.negotiate(COMPLETE, &context.wrap(&[layer, size, size, size], false)?)?;
        self.sasl = Some(SaslLayer { context, layer, frame: Cursor::default() });
        Ok(())
    }

    fn negotiate(&mut self, status: u8, token: &[u8]) -> io::Result<Vec<u8>> {
        self.send(&[status], token)?;
        let mut status = [0];
        self.socket.read_exact(&mut status)?;
        match status {
            [OK | COMPLETE] => read_frame(&mut self.socket),
            [BAD | ERROR] => {
                let reason = String::from_utf8_lossy(&read_frame(&mut self.socket)?).into_owned();
                Err(io::Error::other(format!("it refused the login: {}", super::summary(&reason))))
            }
            _ => Err(malformed("is no step of a login")),
        }
    }

    fn send(&mut self, start: &[u8], frame: &[u8]) -> io::Result<()> {
        let mut bytes = start.to_vec();
        write_bytes(frame, &mut bytes);
        self.send_raw(&bytes)
    }

    fn send_raw(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.socket.get_mut().since = Instant::now();
        self.socket.get_mut().write_all(bytes)
    }

    pub(super) fn exchange(&mut self, request: &Message) -> io::Result<Message> {
        let mut bytes = request.encode();
        if let Some(SaslLayer { context, layer, .. }) = &mut self.sasl {
            if *layer != UNPROTECTED {
                bytes = context.wrap(&bytes, *layer == ENCRYPTED)?;
            }
            self.send(&[], &bytes)?;
        } else {
            self.send_raw(&bytes)?;
            if mem::take(&mut self.is_new) {
                self.check_takes_plain_calls()?;
            }
        }
        Message::read(self)
    }

    /// A server with Kerberos refuses the first call as a bad login, or just hangs up.
    fn check_takes_plain_calls(&mut self) -> io::Result<()> {
        let problem = match self.socket.fill_buf() {
            Ok([BAD | ERROR, ..]) => "it refused the first call".into(),
            Ok(_) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::TimedOut => return Err(error),
            Err(error) => error.to_string(),
        };
        Err(io::Error::other(format!("{problem}; if it wants Kerberos, set `service_principal`")))
    }
}

impl Read for Connection {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let Some(SaslLayer { context, layer, frame }) = &mut self.sasl else {
            return self.socket.read(bytes);
        };
        while frame.fill_buf()?.is_empty() {
            let next = read_frame(&mut self.socket)?;
            *frame = Cursor::new(match *layer {
                UNPROTECTED => next,
                layer => context.unwrap(&next, layer == ENCRYPTED)?,
            });
        }
        frame.read(bytes)
    }
}

fn read_frame(socket: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length) as usize;
    let mut frame = if length <= MESSAGE_BYTES_MAX { vec![0; length] } else { Err(too_large())? };
    socket.read_exact(&mut frame).map(|()| frame)
}
