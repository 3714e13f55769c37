//! A small HTTP/1.1 client for tests and benchmarks, which share the agent's cores.
//!
//! It never reconnects or retries, since the checker must know of every attempt, and another
//! program may have taken a dead agent's port.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};

use super::PATIENCE;

/// One keep-alive HTTP connection.
#[derive(Debug)]
pub struct Client(BufReader<TcpStream>);

/// The response to an HTTP request.
#[derive(Debug, Clone)]
pub struct Reply {
    /// The status code.
    pub status: u16,
    /// The body, with any invalid UTF-8 replaced.
    pub body: String,
    head: String,
}

impl Reply {
    /// The value of a header, whose name may be in any letter case.
    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.head, name)
    }
}

impl Client {
    /// Connects to `address`. Reads and writes time out after [`PATIENCE`].
    pub fn connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(Self(BufReader::new(stream)))
    }

    /// The bytes of a whole POST request to `target`, for [`send`](Self::send).
    pub fn encode_post(target: &str, headers: &[(&str, &str)], body: &[u8]) -> Vec<u8> {
        let length = body.len();
        let mut head =
            format!("POST {target} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {length}\r\n");
        head.extend(headers.iter().flat_map(|&(name, value)| [name, ": ", value, "\r\n"]));
        [head.as_bytes(), b"\r\n", body].concat()
    }

    /// Posts a body to `/`. After an error, the request may or may not have been stored.
    pub fn post(&mut self, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> io::Result<Reply> {
        self.request(Self::encode_post("/", headers, body.as_ref()))
    }

    /// Sends the bytes of a whole request, and waits for the reply.
    pub fn request(&mut self, request: impl AsRef<[u8]>) -> io::Result<Reply> {
        self.send(request)?;
        self.receive()
    }

    /// Sends a request or a part of one, without waiting for the reply.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    /// Waits for the next reply, which must have a `Content-Length`.
    pub fn receive(&mut self) -> io::Result<Reply> {
        let lacks = |what| io::Error::new(ErrorKind::InvalidData, format!("a reply lacks {what}"));
        let head = read_head(&mut self.0)?;
        let status = head.split(' ').nth(1).and_then(|code| code.parse().ok());
        let status = status.ok_or_else(|| lacks("its status"))?;
        let mut body = vec![0; content_length(&head).ok_or_else(|| lacks("its length"))?];
        self.0.read_exact(&mut body)?;
        Ok(Reply { status, body: String::from_utf8_lossy(&body).into(), head })
    }
}

impl AsFd for Client {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_ref().as_fd()
    }
}

/// Reads the first line and the headers of a request or a reply.
pub(super) fn read_head(stream: &mut impl BufRead) -> io::Result<String> {
    let mut head = String::with_capacity(256);
    while !head.ends_with("\r\n\r\n") {
        if stream.read_line(&mut head)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(head)
}

pub(super) fn content_length(head: &str) -> Option<usize> {
    header(head, "content-length")?.parse().ok()
}

fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    let mut headers = head.lines().skip(1).filter_map(|line| line.split_once(':'));
    headers.find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
}
