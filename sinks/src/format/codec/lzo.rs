//! A greedy LZO1X compressor, like the `LZO1X_1` that Hadoop uses.
//!
//! `lzokay` has one too, but it searches for the best match, and LZO is chosen for its speed.

const MATCH_BYTES_MIN: usize = 4;
const DISTANCE_MAX: usize = 0xbfff;
const TABLE_BITS: u32 = 14;
const END: [u8; 3] = [0x11, 0, 0];

pub(super) fn compress(plain: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(plain.len() / 2);
    let mut last_seen = vec![0u32; 1 << TABLE_BITS];
    let (mut unwritten, mut at) = (0, 0);
    while let Some(word) = plain.get(at..).and_then(<[u8]>::first_chunk::<MATCH_BYTES_MIN>) {
        let hash = u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS);
        let earlier = std::mem::replace(&mut last_seen[hash as usize], at as u32) as usize;
        if !(1..=DISTANCE_MAX).contains(&(at - earlier)) || !plain[earlier..].starts_with(word) {
            // Longer steps pass quickly over data that does not compress.
            at += 1 + (at - unwritten) / 64;
            continue;
        }
        let length = plain[at..].iter().zip(&plain[earlier..]).take_while(|(a, b)| a == b).count();
        put_literals(&plain[unwritten..at], &mut out);
        put_match(at - earlier, length, &mut out);
        at += length;
        unwritten = at;
    }
    put_literals(&plain[unwritten..], &mut out);
    out.extend(END);
    out
}

fn put_literals(literals: &[u8], out: &mut Vec<u8>) {
    match (literals.len(), &mut out[..]) {
        (0, _) => {}
        (count @ ..=238, []) => out.push(17 + count as u8),
        // Each match leaves two bits free for a short run.
        (count @ ..=3, [.., spare, _]) => *spare |= count as u8,
        (count, _) => put_length(0, count - 3, 15, out),
    }
    out.extend_from_slice(literals);
}

fn put_match(distance: usize, length: usize, out: &mut Vec<u8>) {
    if distance <= 0x800 && length <= 8 {
        let stored = distance - 1;
        out.extend([((length - 1) << 5 | (stored & 7) << 2) as u8, (stored >> 3) as u8]);
    } else if distance <= 0x4000 {
        put_length(0x20, length - 2, 31, out);
        out.extend((((distance - 1) << 2) as u16).to_le_bytes());
    } else {
        let stored = distance - 0x4000;
        put_length(0x10 | (stored >> 11 & 8) as u8, length - 2, 7, out);
        out.extend(((stored << 2) as u16).to_le_bytes());
    }
}

/// A length too large for the instruction's own bits follows it, with a zero byte for each 255.
fn put_length(instruction: u8, length: usize, inline_max: usize, out: &mut Vec<u8>) {
    if length <= inline_max {
        return out.push(instruction | length as u8);
    }
    let rest = length - inline_max - 1;
    out.push(instruction);
    out.resize(out.len() + rest / 255, 0);
    out.push((rest % 255 + 1) as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_at_the_edge_of_each_instruction_come_back() {
        let edges = [300, 0x800, 0x801, 0x4000, 0x4001, 0x7fff, 0x8000, 0xbfff, 0xc000];
        for (distance, length) in
            edges.into_iter().flat_map(|edge| (4..300).map(move |n| (edge, n)))
        {
            // Zeros compress, so the search is taking single steps when it meets the repeat.
            let mut plain: Vec<u8> = (0..length).map(|n| (n % 251 + 1 + n / 251) as u8).collect();
            plain.resize(distance, 0);
            plain.extend_from_within(..length);
            plain.extend(&[255, 254, 253, 252][..length % 5]);
            let mut back = vec![0; plain.len()];
            let decompressed = lzokay::decompress::decompress(&compress(&plain), &mut back);
            assert_eq!(decompressed, Ok(back.len()));
            assert!(back == plain, "{length} bytes from {distance} back");
        }
    }
}
