//! Changes a log's files, and repairs their checksums. See `docs/internals/on-disk-formats.md`.

use std::path::Path;

use logweir_fuzz::{Files, IDENTITY};

const SEGMENT_HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 40;
const CHECKPOINT_MAGIC_BYTES: usize = 8;
const SNAPSHOT_HEADER_BYTES: usize = 28;
const RECORD_HEADER_BYTES: usize = 16;

/// The kind of change, the file, an offset in it, and a value.
pub type Edit = [u8; 5];

pub fn apply(files: &mut Files, [kind, file, low, high, value]: Edit) {
    let Some(path) = files.keys().cycle().nth(file.into()).cloned() else { return };
    let mut bytes = files.remove(&path).unwrap();
    let wide = u16::from_le_bytes([low, high]);
    let at = usize::from(wide) % bytes.len().max(1);
    let span = at..bytes.len().min(at + usize::from(value));
    let far = u64::from(wide) << (value % 64);
    let mut new_path = path.clone();
    match (kind % 16, segment_name(&path)) {
        (0, _) => return,
        (1, _) => bytes.truncate(at),
        (2, _) => bytes[span].fill(0),
        (3, _) => bytes[span].fill(0xff),
        (4, _) => bytes.copy_within(span, at.saturating_sub(8 * usize::from(kind / 16))),
        (5, _) => {
            files.insert(path.with_file_name(file_name(low.into(), high.into())), bytes.clone());
        }
        (6, Some((_, position))) => new_path.set_file_name(file_name(far, position)),
        (7, Some((number, _))) => new_path.set_file_name(file_name(number, far)),
        _ => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte = value),
    }
    files.insert(new_path, bytes);
}

pub fn repair_checksums(files: &mut Files) {
    for (path, bytes) in files {
        match segment_name(path) {
            Some((number, _)) => repair_segment(bytes, number),
            None => repair_checkpoint(bytes),
        };
    }
}

fn repair_checkpoint(bytes: &mut [u8]) -> Option<()> {
    let (mut checksum_at, mut checksum) = (CHECKPOINT_MAGIC_BYTES, 0);
    let mut start = SNAPSHOT_HEADER_BYTES;
    loop {
        let end = start + get_u32(bytes, start - 4)?;
        let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
        hasher.update(bytes.get(checksum_at + 4..end)?);
        checksum = hasher.finalize();
        put_u32(bytes, checksum_at, checksum)?;
        (checksum_at, start) = (end, end + RECORD_HEADER_BYTES);
    }
}

fn repair_segment(bytes: &mut [u8], number: u64) -> Option<()> {
    let checksum = crc32fast::hash(bytes.get(..28)?);
    put_u32(bytes, 28, checksum)?;
    let mut offset = SEGMENT_HEADER_BYTES;
    loop {
        let start = offset + FRAME_HEADER_BYTES;
        let end = start + get_u32(bytes, offset + 8).filter(|len| *len > 0)?;
        let checksum = crc32fast::hash(bytes.get(start..end)?);
        put_u32(bytes, offset + 4, checksum)?;
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&IDENTITY.to_le_bytes());
        hasher.update(&number.to_le_bytes());
        hasher.update(&(offset as u32).to_le_bytes());
        hasher.update(&bytes[offset + 4..start]);
        put_u32(bytes, offset, hasher.finalize())?;
        offset = end.next_multiple_of(8);
    }
}

fn segment_name(path: &Path) -> Option<(u64, u64)> {
    let (number, first_position) = path.file_stem()?.to_str()?.split_once('-')?;
    Some((number.parse().ok()?, first_position.parse().ok()?))
}

fn file_name(number: u64, first_position: u64) -> String {
    format!("{number:012}-{first_position:016}.log")
}

fn get_u32(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn put_u32(bytes: &mut [u8], at: usize, value: u32) -> Option<()> {
    *bytes.get_mut(at..)?.first_chunk_mut()? = value.to_le_bytes();
    Some(())
}
