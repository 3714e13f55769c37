//! A small HTTP server, which stands in for Elasticsearch in tests and benchmarks.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::thread;

use anyhow::Result;

use super::client::{content_length, read_head};

/// Serves HTTP on a free loopback port until the process ends, and returns the address.
///
/// `answer` turns the body of each request into that of a reply with status 200. If it fails, the
/// connection is closed.
pub fn serve_http(
    answer: impl Fn(&[u8]) -> Result<String> + Clone + Send + 'static,
) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let answer = answer.clone();
            thread::spawn(move || serve_connection(stream, answer));
        }
    });
    Ok(address)
}

fn serve_connection(stream: TcpStream, answer: impl Fn(&[u8]) -> Result<String>) -> Result<()> {
    stream.set_nodelay(true)?;
    let (mut stream, mut body) = (BufReader::new(stream), Vec::new());
    loop {
        body.resize(content_length(&read_head(&mut stream)?).unwrap_or(0), 0);
        stream.read_exact(&mut body)?;
        let text = answer(&body)?;
        let reply = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{text}", text.len());
        stream.get_mut().write_all(reply.as_bytes())?;
    }
}
