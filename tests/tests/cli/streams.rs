//! Sources that cannot answer their senders, at a stop, a reload, a full log and a passing error.
