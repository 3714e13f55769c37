//! The Avro sink's connection. Its calls block, and each has a timeout.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::ops::Range;
use std::time::{Duration, Instant};

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::AvroSinkOptions;
use crate::net::avro_rpc::{Frame, FrameReader, FrameStep, FrameWriter, Request};
use crate::net::tls::pem;
use crate::{BoxError, TlsOptions};

const REPLY_BYTES_MAX: usize = 1 << 20;

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub(super) struct AvroConnection {
    /// A second handle on the socket inside `stream`, for setting timeouts.
    socket: TcpStream,
    stream: Box<dyn Stream>,
    writer: FrameWriter,
    reader: FrameReader,
    input: Vec<u8>,
    /// The part of `input` that the reader has not seen yet.
    unread: Range<usize>,
    pub opened_at: Instant,
    /// Whether the server stores pipelined requests in order.
    pub keeps_order: bool,
}

impl AvroConnection {
    /// Connects and shakes hands.
    pub(super) fn open(options: &AvroSinkOptions) -> Result<Self, BoxError> {
        let session = options.tls.as_ref().map(|tls| tls_session(tls, &options.address));
        let (session, timeout) = (session.transpose()?, options.limits.connect_timeout);
        let mut connected = Err(io::Error::other("the name has no address"));
        for address in options.address.to_socket_addrs()? {
            connected = connected.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let socket = connected?;
        socket.set_nodelay(true)?;
        let mut connection = Self {
            stream: match session {
                Some(session) => Box::new(StreamOwned::new(session, socket.try_clone()?)),
                None => Box::new(socket.try_clone()?),
            },
            socket,
            writer: FrameWriter::new(options.deflate_level),
            reader: FrameReader::new(options.deflate_level.is_some(), REPLY_BYTES_MAX),
            input: vec![0; 16 << 10],
            unread: 0..0,
            opened_at: Instant::now(),
            keeps_order: false,
        };
        connection.shake_hands(timeout).map_err(|error| {
            let advice = match error.to_string() {
                cause if cause.contains("UnknownIssuer") => "set `ca_file` to its authority's",
                cause if cause.contains("CertificateRequired") => "set `cert_file` and `key_file`",
                _ => "check that it is an Avro source with the same `compression` and `tls`",
            };
            format!("{error}; {advice}")
        })?;
        connection.socket.set_write_timeout(Some(options.limits.request_timeout))?;
        Ok(connection)
    }

    fn shake_hands(&mut self, timeout: Duration) -> Result<(), BoxError> {
        // With TLS, the first write also reads the server's handshake.
        self.socket.set_read_timeout(Some(timeout))?;
        self.socket.set_write_timeout(Some(timeout))?;
        self.send(0, Request::write_handshake)?;
        let answer = self.receive(timeout)?.ok_or("no answer within `connect_timeout`")?;
        self.keeps_order = Request::check_handshake(&answer.payload.unwrap_or_default())?;
        Ok(())
    }

    pub(super) fn send(
        &mut self,
        serial: u32,
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), BoxError> {
        self.writer.push(serial, write);
        let bytes = self.writer.take()?;
        match self.stream.write_all(&bytes).and_then(|()| self.stream.flush()) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err("it stopped reading".into()),
            written => Ok(written?),
        }
    }

    /// The next frame, if it comes within `wait`.
    pub(super) fn receive(&mut self, wait: Duration) -> Result<Option<Frame>, BoxError> {
        let started = Instant::now();
        loop {
            let mut input = &self.input[self.unread.clone()];
            let step = self.reader.read(&mut input)?;
            self.unread.start = self.unread.end - input.len();
            match step {
                FrameStep::Frame(frame) => return Ok(Some(frame)),
                // A server that never stops sending must not keep the call from timing out.
                _ if started.elapsed() > wait.saturating_add(Duration::from_secs(1)) => {
                    return Ok(None);
                }
                FrameStep::Inflating => continue,
                FrameStep::NeedsInput => {}
            }
            match self.read(wait.saturating_sub(started.elapsed())) {
                Ok(count @ 1..) => self.unread = 0..count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error.into()),
                _ => return Err("it closed the connection".into()),
            }
        }
    }

    fn read(&mut self, wait: Duration) -> io::Result<usize> {
        if !wait.is_zero() {
            self.socket.set_read_timeout(Some(wait))?;
            return self.stream.read(&mut self.input);
        }
        self.socket.set_nonblocking(true)?;
        let read = self.stream.read(&mut self.input);
        self.socket.set_nonblocking(false).and(read)
    }
}

/// Rereads the TLS files, and makes a session with the host of `address`.
fn tls_session(tls: &TlsOptions, address: &str) -> Result<ClientConnection, BoxError> {
    let roots = match &tls.ca_file {
        Some(path) => pem::authorities(path)?.roots,
        None => system_authorities()?,
    };
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let config = match &tls.identity {
        None => builder.with_no_client_auth(),
        Some(identity) => builder.with_client_auth_cert(
            pem::certificates(&identity.cert_file)?,
            pem::private_key(&identity.key_file)?,
        )?,
    };
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    Ok(ClientConnection::new(config.into(), ServerName::try_from(host.to_owned())?)?)
}

fn system_authorities() -> Result<RootCertStore, String> {
    let found = rustls_native_certs::load_native_certs();
    if found.certs.is_empty() {
        let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        return Err(format!("this system has no list of authorities{cause}; set `ca_file`"));
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.certs);
    Ok(roots)
}
