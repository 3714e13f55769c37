//! One key as it is stored: 32 bytes, whatever the length of the key.
//!
//! | Bytes | Field, little-endian |
//! |---|---|
//! | 16 | The XXH3-128 of the key |
//! | 8 | The digest of the request |
//! | 4 | The index's uptime when the key was added, in seconds |
//! | 4 | The CRC-32 of the bytes before it |

use super::Digest;

pub(super) const RECORD_BYTES: usize = 32;
const CHECKED_BYTES: usize = RECORD_BYTES - 4;

/// A hash of a key, long enough that no two keys collide by chance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint(u128);

impl Fingerprint {
    pub(super) fn of(key: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_128(key))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct KeyRecord {
    pub fingerprint: Fingerprint,
    pub digest: Digest,
    pub added_seconds: u32,
}

impl KeyRecord {
    pub(super) fn encode(&self) -> [u8; RECORD_BYTES] {
        let mut bytes = [0; RECORD_BYTES];
        bytes[..16].copy_from_slice(&self.fingerprint.0.to_le_bytes());
        bytes[16..24].copy_from_slice(&self.digest.0.to_le_bytes());
        bytes[24..CHECKED_BYTES].copy_from_slice(&self.added_seconds.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..CHECKED_BYTES]);
        bytes[CHECKED_BYTES..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// Returns `None` if the bytes are damaged.
    pub(super) fn decode(bytes: &[u8; RECORD_BYTES]) -> Option<Self> {
        let (checked, checksum) = bytes.split_at(CHECKED_BYTES);
        if crc32fast::hash(checked).to_le_bytes() != checksum {
            return None;
        }
        let (fingerprint, rest) = checked.split_first_chunk()?;
        let (digest, rest) = rest.split_first_chunk()?;
        Some(Self {
            fingerprint: Fingerprint(u128::from_le_bytes(*fingerprint)),
            digest: Digest(u64::from_le_bytes(*digest)),
            added_seconds: u32::from_le_bytes(*rest.first_chunk()?),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_reads_back_unless_any_bit_has_changed() {
        let record =
            KeyRecord { fingerprint: Fingerprint::of(b"k"), digest: Digest(7), added_seconds: 9 };
        assert_eq!(KeyRecord::decode(&record.encode()), Some(record));
        for bit in 0..RECORD_BYTES * 8 {
            let mut bytes = record.encode();
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(KeyRecord::decode(&bytes), None);
        }
        assert_eq!(KeyRecord::decode(&[0; RECORD_BYTES]), None);
    }
}
