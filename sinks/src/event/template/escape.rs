//! Escapes and shortens an event's values, so that each stays inside one visible name of a path.

use std::fmt::Write;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

pub(crate) const MISSING: &str = "__HIVE_DEFAULT_PARTITION__";

/// Whether readers would take this value, in a folder's name, for null.
pub(super) fn reads_as_missing(value: &[u8]) -> bool {
    value.is_empty() || value == MISSING.as_bytes()
}

/// Appends a value to a name, escaped so that Hive and Spark read the same value back.
pub(super) fn write_value(value: &str, name: &mut String) {
    for character in if value.is_empty() { MISSING } else { value }.chars() {
        // A leading dot or underscore would hide the folder from readers, or make it `..`.
        let would_hide = matches!(character, '.' | '_') && name.bytes().all(|byte| byte == b'.');
        if would_hide || character.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(character) {
            let _ = write!(name, "%{:02X}", u32::from(character));
        } else {
            name.push(character);
        }
    }
}

/// The name that Hive gives the partition with this value.
pub(crate) fn partition_name(key: &str, value: &str) -> String {
    let mut name = format!("{key}=");
    write_value(value, &mut name);
    name
}

/// Makes a name visible if an empty first value has left it empty, or starting with `.` or `_`.
pub(super) fn keep_visible(name: &mut String) {
    if name.is_empty() || name.starts_with(['.', '_']) {
        let rest = name.split_off(name.len().min(1));
        write_value(&std::mem::take(name), name);
        name.push_str(&rest);
    }
}

/// The running hash of a very long name, and how many bytes of the kept start it covers.
#[derive(Default)]
pub(super) struct Overflow(Option<(Box<Xxh3>, usize)>);

impl Overflow {
    /// The bytes of a name that are kept while it is hashed. No finished name is this long.
    const KEPT_BYTES: usize = 512;

    /// Hashes what `name` has gained, and cuts it back to its start.
    pub(super) fn take_from(&mut self, name: &mut String) {
        let (hash, hashed_len) = self.0.get_or_insert_default();
        hash.update(&name.as_bytes()[*hashed_len..]);
        name.truncate(name.floor_char_boundary(Self::KEPT_BYTES));
        *hashed_len = name.len();
    }

    /// Replaces the end of a name that is too long by a hash of the whole, and says whether it did.
    pub(super) fn shorten(self, name: &mut String, bytes_max: usize) -> bool {
        if name.len() <= bytes_max {
            return false;
        }
        let hash = match self.0 {
            Some((mut hash, hashed_len)) => {
                hash.update(&name.as_bytes()[hashed_len..]);
                hash.digest()
            }
            None => xxh3_64(name.as_bytes()),
        };
        name.truncate(name.floor_char_boundary(bytes_max - 17));
        // Half an escape would make readers fail.
        name.truncate(name.rfind('%').filter(|at| at + 3 > name.len()).unwrap_or(name.len()));
        let _ = write!(name, "~{hash:016x}");
        true
    }
}
