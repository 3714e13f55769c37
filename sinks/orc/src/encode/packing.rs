//! The bit-level parts of integer encoding: varints, widths and big-endian packing.

/// The widths that a run header can name, in the order of their five-bit codes.
const WIDTHS: [u32; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28,
    30, 32, 40, 48, 56, 64,
];

/// The number of significant bits.
#[inline]
pub(super) fn bits(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// The code of the narrowest width that holds `bits` bits.
pub(super) fn width_code(bits: u32) -> u8 {
    WIDTHS.partition_point(|&width| width < bits) as u8
}

/// The narrowest width that holds `bits` bits.
pub(super) fn tight_width(bits: u32) -> u32 {
    WIDTHS[usize::from(width_code(bits))]
}

/// The narrowest width that holds `bits` bits and puts values at the same place in every byte.
pub(super) fn aligned_width(bits: u32) -> u32 {
    if bits <= 8 { bits.next_power_of_two() } else { bits.next_multiple_of(8) }
}

#[inline]
pub(super) fn zigzag(value: i64) -> u64 {
    (value << 1 ^ value >> 63) as u64
}

#[inline]
pub(super) fn write_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// The values that [`write_varint`] put in `bytes`.
pub(super) fn read_varints(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let mut bytes = bytes.iter();
    std::iter::from_fn(move || {
        let (mut value, mut shift) = (0, 0);
        loop {
            let byte = *bytes.next()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
            shift += 7;
        }
    })
}

/// Packs values that each fit in `width` bits, and pads the last byte with zeros.
pub(super) fn pack(out: &mut Vec<u8>, width: u32, values: impl Iterator<Item = u64>) {
    if width == 8 {
        return out.extend(values.map(|value| value as u8));
    }
    if width > 32 {
        let unused = 8 - width as usize / 8;
        for value in values {
            out.extend_from_slice(&value.to_be_bytes()[unused..]);
        }
        return;
    }
    let (mut held, mut held_bits) = (0u64, 0);
    for value in values {
        held = held << width | value;
        held_bits += width;
        if held_bits >= 32 {
            held_bits -= 32;
            out.extend_from_slice(&((held >> held_bits) as u32).to_be_bytes());
        }
    }
    let last = ((held << (32 - held_bits)) as u32).to_be_bytes();
    out.extend_from_slice(&last[..held_bits.div_ceil(8) as usize]);
}
