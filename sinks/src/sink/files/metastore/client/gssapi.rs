//! The initiator's side of Kerberos, through MIT's GSSAPI library (RFC 2744).
//!
//! The library is loaded at its first use, as it is for HDFS, so no build needs its headers.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use libloading::Library;

use crate::store::KerberosLogin;

const LIBRARY_FILE: &str = "libgssapi_krb5.so.2";
/// The object ids 1.2.840.113554.1.2.2 and 1.2.840.113554.1.2.2.1.
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
/// Mutual authentication, detection of replays and of gaps, confidentiality and integrity.
const FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const CONTINUE_NEEDED: u32 = 1;
const INITIATE: c_int = 1;

type Handle = *mut c_void;

#[repr(C)]
struct Buffer(usize, *const u8);

#[repr(C)]
struct ObjectId(u32, *const u8);

/// A count of pairs of a key and a value.
#[repr(C)]
struct CredentialStore(u32, *const [*const c_char; 2]);

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _library: Library,
        }

        fn load() -> Result<Functions, libloading::Error> {
            // SAFETY: Loading the library only initializes it. The signatures are those of its
            // headers, and it stays loaded beside its functions.
            unsafe {
                let library = Library::new(LIBRARY_FILE)?;
                Ok(Functions { $($name: *library.get(stringify!($name))?,)* _library: library })
            }
        }
    };
}

functions! {
    gss_import_name(&mut u32, &Buffer, &ObjectId, &mut Handle) -> u32;
    gss_acquire_cred_from(
        &mut u32, Handle, u32, Handle, c_int, &CredentialStore, &mut Handle, Handle, Handle
    ) -> u32;
    gss_init_sec_context(
        &mut u32, Handle, &mut Handle, Handle, &ObjectId, u32, u32, Handle, &Buffer, Handle,
        &mut Buffer, Handle, Handle
    ) -> u32;
    gss_wrap(&mut u32, Handle, c_int, u32, &Buffer, &mut c_int, &mut Buffer) -> u32;
    gss_unwrap(&mut u32, Handle, &Buffer, &mut Buffer, &mut c_int, Handle) -> u32;
    gss_display_status(&mut u32, u32, c_int, Handle, &mut u32, &mut Buffer) -> u32;
    gss_release_buffer(&mut u32, &mut Buffer) -> u32;
    gss_release_name(&mut u32, &mut Handle) -> u32;
    gss_release_cred(&mut u32, &mut Handle) -> u32;
    gss_delete_sec_context(&mut u32, &mut Handle, Handle) -> u32;
    krb5_init_context(&mut Handle) -> i32;
    krb5_cc_resolve(Handle, *const c_char, &mut Handle) -> i32;
    krb5_cc_destroy(Handle, Handle) -> i32;
    krb5_free_context(Handle);
}

static FUNCTIONS: LazyLock<Result<Functions, libloading::Error>> = LazyLock::new(load);

impl Buffer {
    fn of(bytes: &[u8]) -> Self {
        Self(bytes.len(), bytes.as_ptr())
    }
}

impl ObjectId {
    fn of(bytes: &'static [u8]) -> Self {
        Self(bytes.len() as u32, bytes.as_ptr())
    }
}

impl Functions {
    /// Gives `call` a minor status and a buffer to fill. Returns its major status, the minor one and
    /// the buffer's bytes.
    fn output(&self, call: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> (u32, u32, Vec<u8>) {
        let (mut minor, mut out, mut bytes) = (0, Buffer(0, null()), Vec::new());
        let major = call(&mut minor, &mut out);
        if !out.1.is_null() {
            // SAFETY: The library has allocated that many bytes, which are copied and freed once.
            unsafe {
                bytes.extend(std::slice::from_raw_parts(out.1, out.0));
                (self.gss_release_buffer)(&mut 0, &mut out);
            }
        }
        (major, minor, bytes)
    }

    /// Like [`output`](Self::output), for a call that must be complete.
    fn call(&self, call: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> io::Result<Vec<u8>> {
        match self.output(call) {
            (0, _, bytes) => Ok(bytes),
            (major, minor, _) => Err(self.error(major, minor)),
        }
    }

    fn error(&self, major: u32, minor: u32) -> io::Error {
        // The minor status is Kerberos's own, and says more.
        let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        // SAFETY: Null means the default mechanism, and the other pointers are references.
        let (.., text) = self.output(|minor, out| unsafe {
            (self.gss_display_status)(minor, status, kind, null_mut(), &mut 0, out)
        });
        io::Error::other(String::from_utf8_lossy(&text).into_owned())
    }

    fn import(&self, principal: &str, name: &mut Handle) -> io::Result<()> {
        let (text, kind) = (Buffer::of(principal.as_bytes()), ObjectId::of(PRINCIPAL_NAME));
        // SAFETY: The library copies the text and its kind.
        self.call(|minor, _| unsafe { (self.gss_import_name)(minor, &text, &kind, name) }).map(drop)
    }
}

/// A security context with one server. Each handle is null, or else live and ours.
pub(super) struct SecurityContext {
    gss: &'static Functions,
    client: Handle,
    server: Handle,
    credential: Handle,
    context: Handle,
    /// The name of the tickets' cache in memory, after a login from a keytab.
    cache: Option<CString>,
}

impl SecurityContext {
    /// Without a `login`, it uses the ticket cache. With one it logs in anew, so that no ticket is
    /// stale and a replaced keytab is taken up.
    pub(super) fn new(server: &str, login: Option<&KerberosLogin>) -> io::Result<Self> {
        static LOGINS: AtomicU64 = AtomicU64::new(0);
        let gss = FUNCTIONS.as_ref().map_err(|error| {
            let remedy = "install MIT Kerberos's libraries, as `libgssapi-krb5-2` or `krb5-libs`";
            io::Error::other(format!("{LIBRARY_FILE} cannot be loaded ({error}); {remedy}"))
        })?;
        let [client, name, credential, context] = [null_mut(); 4];
        let mut this = Self { gss, client, server: name, credential, context, cache: None };
        gss.import(server, &mut this.server)?;
        let Some(login) = login else { return Ok(this) };

        // The library would only say that it has no credentials.
        std::fs::File::open(&login.keytab)?;
        gss.import(&login.full_principal(), &mut this.client)?;
        let keytab = CString::new([b"FILE:", login.keytab.as_os_str().as_bytes()].concat())?;
        let cache = format!("MEMORY:logweir-{}", LOGINS.fetch_add(1, Ordering::Relaxed));
        let cache = this.cache.insert(CString::new(cache)?);
        let pairs =
            [[c"client_keytab".as_ptr(), keytab.as_ptr()], [c"ccache".as_ptr(), cache.as_ptr()]];
        let (store, none) = (CredentialStore(2, pairs.as_ptr()), null_mut());
        let (client, credential) = (this.client, &mut this.credential);
        // SAFETY: The store's strings outlive the call, and the arguments that are null are optional.
        gss.call(|minor, _| unsafe {
            let acquire = gss.gss_acquire_cred_from;
            acquire(minor, client, u32::MAX, none, INITIATE, &store, credential, none, none)
        })?;
        Ok(this)
    }

    /// Takes the server's token, which is empty at first. Returns ours, and whether it is the last.
    pub(super) fn step(&mut self, token: &[u8]) -> io::Result<(Vec<u8>, bool)> {
        let (mechanism, token, none) = (ObjectId::of(KERBEROS), Buffer::of(token), null_mut());
        let Self { gss, server, credential, context, .. } = self;
        // SAFETY: The handles are live or mean the default, and the other nulls are optional.
        let stepped = gss.output(|minor, out| unsafe {
            (gss.gss_init_sec_context)(
                minor,
                *credential,
                context,
                *server,
                &mechanism,
                FLAGS,
                0,
                none,
                &token,
                none,
                out,
                none,
                none,
            )
        });
        match stepped {
            (major @ (0 | CONTINUE_NEEDED), _, token) => Ok((token, major == 0)),
            (major, minor, _) => Err(gss.error(major, minor)),
        }
    }

    /// Signs a message, and also encrypts it if it `is_secret`.
    pub(super) fn wrap(&mut self, message: &[u8], is_secret: bool) -> io::Result<Vec<u8>> {
        let (Self { gss, context, .. }, message, mut encrypted) = (self, Buffer::of(message), 0);
        // SAFETY: The context is live, or null, which the library refuses.
        let wrapped = gss.call(|minor, out| unsafe {
            (gss.gss_wrap)(minor, *context, is_secret.into(), 0, &message, &mut encrypted, out)
        })?;
        check_secrecy(is_secret, encrypted).map(|()| wrapped)
    }

    /// The reverse of [`wrap`](Self::wrap). It fails for a message that is out of sequence.
    pub(super) fn unwrap(&mut self, wrapped: &[u8], is_secret: bool) -> io::Result<Vec<u8>> {
        let (Self { gss, context, .. }, wrapped, mut encrypted) = (self, Buffer::of(wrapped), 0);
        // SAFETY: As in `wrap`. The last argument is optional.
        let message = gss.call(|minor, out| unsafe {
            (gss.gss_unwrap)(minor, *context, &wrapped, out, &mut encrypted, null_mut())
        })?;
        check_secrecy(is_secret, encrypted).map(|()| message)
    }
}

fn check_secrecy(is_secret: bool, encrypted: c_int) -> io::Result<()> {
    if is_secret && encrypted == 0 {
        return Err(io::Error::other("a message is not encrypted, although that was agreed"));
    }
    Ok(())
}

impl Drop for SecurityContext {
    fn drop(&mut self) {
        let (gss, mut kerberos, mut cache) = (self.gss, null_mut(), null_mut());
        // SAFETY: Each handle is released once, and the library ignores or refuses a null one.
        unsafe {
            (gss.gss_delete_sec_context)(&mut 0, &mut self.context, null_mut());
            (gss.gss_release_cred)(&mut 0, &mut self.credential);
            (gss.gss_release_name)(&mut 0, &mut self.client);
            (gss.gss_release_name)(&mut 0, &mut self.server);
            // A cache in memory would otherwise last as long as the process.
            if let Some(name) = &self.cache
                && (gss.krb5_init_context)(&mut kerberos) == 0
            {
                if (gss.krb5_cc_resolve)(kerberos, name.as_ptr(), &mut cache) == 0 {
                    (gss.krb5_cc_destroy)(kerberos, cache);
                }
                (gss.krb5_free_context)(kerberos);
            }
        }
    }
}
