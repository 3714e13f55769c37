//! How a request reaches a REST catalog. A simulation puts its model of a catalog here.

use std::fmt::Debug;
use std::io;

#[doc(hidden)]
pub trait RestTransport: Debug + Send + Sync {
    /// Returns the reply's status and body. After an error the request may still take effect.
    fn send(&self, method: &str, url: &str, body: Option<&[u8]>) -> io::Result<(u16, Vec<u8>)>;
}
