//! Compares short strings, such as keys and dictionary entries.

/// `a == b`, without the call to `memcmp` that would cost more than the comparison does.
#[inline(always)]
pub fn are_equal(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn by_both_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            2..4 => by_both_ends::<2>(a, b),
            4..8 => by_both_ends::<4>(a, b),
            8..=16 => by_both_ends::<8>(a, b),
            _ => a == b,
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_that_differ_in_any_one_byte_are_told_apart() {
        for len in 0..20 {
            let text = vec![b'a'; len];
            assert!(are_equal(&text, &text.clone()) && !are_equal(&text, &vec![b'a'; len + 1]));
            for place in 0..len {
                let mut other = text.clone();
                other[place] = b'b';
                assert!(!are_equal(&text, &other), "{len} {place}");
            }
        }
    }
}
