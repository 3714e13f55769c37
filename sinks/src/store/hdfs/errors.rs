//! Turns the errors of hdfs-native into those that [`Store`](crate::Store) promises.

use std::io::{self, ErrorKind as Kind};

use hdfs_native::HdfsError;

use crate::store::KerberosLogin;

/// Keeps the first line of the server's message, and adds the remedy where there is one.
pub(super) fn explain(error: HdfsError, login: Option<&KerberosLogin>) -> io::Error {
    let (kind, said, remedy) = match error {
        HdfsError::FileNotFound(said) => (Kind::NotFound, format!("not found: {said}"), ""),
        HdfsError::AlreadyExists(said) => (Kind::AlreadyExists, said, ""),
        HdfsError::PermissionDenied(said) => {
            (Kind::PermissionDenied, said, "grant that access, or set `user`")
        }
        HdfsError::RPCError(class, said) | HdfsError::FatalRPCError(class, said) => {
            let (kind, remedy) = match class.rsplit('.').next().unwrap_or_default() {
                "SafeModeException" => (Kind::ReadOnlyFilesystem, ""),
                "DSQuotaExceededException" | "NSQuotaExceededException" => {
                    (Kind::QuotaExceeded, "raise the quota, or free some of it")
                }
                "ParentNotDirectoryException" => (Kind::NotADirectory, ""),
                "InvalidPathException" => (Kind::InvalidFilename, ""),
                "AccessControlException" => (Kind::Other, "check the Kerberos settings"),
                _ => (Kind::Other, ""),
            };
            (kind, said, remedy)
        }
        HdfsError::GSSAPIError(.., said) | HdfsError::SASLError(said) => {
            (Kind::Other, format!("{}: {said}", KerberosLogin::failure(login)), "")
        }
        // This is all that hdfs-native tells of a keytab that the KDC did not accept.
        HdfsError::NoSASLMechanism => (
            Kind::Other,
            KerberosLogin::failure(login),
            "check that the KDC is up and that `kinit` accepts the same credentials",
        ),
        HdfsError::OperationFailed(said) if said.contains("erasure-coded") => (
            Kind::Unsupported,
            "the folder is erasure-coded, and such files cannot be synced".into(),
            "run `hdfs ec -setPolicy -replicate -path FOLDER`, or choose another folder",
        ),
        // The kind of a socket's error says nothing about the file.
        HdfsError::IOError(cause) => (Kind::BrokenPipe, cause.to_string(), "check that HDFS is up"),
        HdfsError::DataTransferError(said) => {
            // What may follow is a dump of each node's state.
            let said = said.split(": [").next().unwrap_or_default().into();
            (Kind::BrokenPipe, said, "check that the DataNodes are up")
        }
        other => (Kind::Other, other.to_string(), ""),
    };
    let said = said.lines().next().unwrap_or_default().trim_end_matches('.');
    io::Error::new(kind, if remedy.is_empty() { said.into() } else { [said, remedy].join("; ") })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_node_can_say_that_a_file_is_missing_or_was_not_made() {
        let rpc = |class: &str| HdfsError::RPCError(format!("org.apache.{class}"), "no".into());
        for (error, kind) in [
            (HdfsError::FileNotFound("/a".into()), Kind::NotFound),
            (HdfsError::IOError(Kind::NotFound.into()), Kind::BrokenPipe),
            (HdfsError::IOError(Kind::PermissionDenied.into()), Kind::BrokenPipe),
            (rpc("SafeModeException"), Kind::ReadOnlyFilesystem),
            (rpc("ParentNotDirectoryException"), Kind::NotADirectory),
            (rpc("AccessControlException"), Kind::Other),
            (rpc("StandbyException"), Kind::Other),
        ] {
            let explained = explain(error, None);
            assert_eq!(explained.kind(), kind, "{explained}");
        }
    }

    #[test]
    fn a_message_has_its_remedy_and_no_stack_trace() {
        let error = HdfsError::RPCError("NSQuotaExceededException".into(), "Full.\n\tat a".into());
        assert_eq!(explain(error, None).to_string(), "Full; raise the quota, or free some of it");
    }
}
