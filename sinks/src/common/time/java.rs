//! Converts Java's date patterns (Joda and `SimpleDateFormat`) to patterns with `%`.

/// Converts a Java pattern to a `strptime` pattern, for reading times.
pub fn strptime(java: &str) -> Result<String, String> {
    let pattern = rewrite(java, |letter, count| match (letter, count) {
        ('S', _) => Some("%f"),
        ('Z', 1) | ('X', ..3) => Some("%z"),
        ('Z', 2) | ('X', 3) => Some("%:z"),
        ('z', ..4) => Some("%Z"),
        _ => field(letter, count),
    })?;
    let has_month = ["%m", "%b", "%B"].iter().any(|month| pattern.contains(month));
    let has_date = pattern.contains("%j") || (has_month && pattern.contains("%d"));
    has_date.then_some(pattern).ok_or("a time needs its month and its day; add them".into())
}

/// Converts a Java pattern to the time escapes of a template, for writing times.
pub fn escapes(java: &str) -> Result<String, String> {
    rewrite(java, |letter, count| match (letter, count) {
        ('M', 1) => Some("%n"),
        ('d', 1) => Some("%e"),
        ('H', 1) => Some("%k"),
        ('h', 1) => Some("%l"),
        ('Z', 1) => Some("%z"),
        ('m' | 's', 1) | ('D', ..3) => None,
        _ => field(letter, count),
    })
}

fn field(letter: char, count: usize) -> Option<&'static str> {
    Some(match (letter, count) {
        ('y' | 'Y', 2) => "%y",
        ('y' | 'Y', _) => "%Y",
        ('M', ..3) => "%m",
        ('M', 3) => "%b",
        ('M', _) => "%B",
        ('d', _) => "%d",
        ('D', _) => "%j",
        ('E', ..4) => "%a",
        ('E', _) => "%A",
        ('H', _) => "%H",
        ('h', _) => "%I",
        ('a', _) => "%p",
        ('m', _) => "%M",
        ('s', _) => "%S",
        _ => return None,
    })
}

fn rewrite(java: &str, field: fn(char, usize) -> Option<&'static str>) -> Result<String, String> {
    let mut characters = java.chars().peekable();
    let (mut ours, mut is_quoted) = (String::new(), false);
    while let Some(character) = characters.next() {
        match character {
            '\'' if characters.next_if_eq(&'\'').is_some() => ours.push('\''),
            '\'' => is_quoted = !is_quoted,
            '%' => ours.push_str("%%"),
            letter if letter.is_ascii_alphabetic() && !is_quoted => {
                let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&letter)).count();
                ours += field(letter, count).ok_or_else(|| {
                    format!("the date pattern's `{letter}` is not supported; use yyyy, MM, dd, HH, mm, ss and the like")
                })?;
            }
            other => ours.push(other),
        }
    }
    Ok(ours)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::common::time::TimeReader;

    #[test]
    fn a_pattern_reads_what_it_reads_in_java() {
        for (java, text, millis) in [
            ("dd/MMM/yyyy:HH:mm:ss Z", "05/Mar/2024:09:08:09 +0200", 1_709_622_489_000),
            ("yyyy.MM.dd'T'HH:mm:ss,SSSZZ", "2024.03.05T08:08:09,250+01:00", 1_709_622_489_250),
            ("EEE, d MMMM yy h:mm a", "Tue, 5 March 24 7:08 AM", 1_709_622_480_000),
            ("EEE MMM dd HH:mm:ss zzz yyyy", "Tue Mar 05 08:08:09 CET 2024", 1_709_622_489_000),
            ("yyyyMMddHH 'o''clock'", "2024030507 o'clock", 1_709_622_000_000),
        ] {
            let reader = TimeReader::new("UTC", Some(strptime(java).unwrap())).unwrap();
            assert_eq!(reader.unix_nanos(text), Some(millis * 1_000_000), "{java}");
        }
        assert!(strptime("yyyy HH:mm").unwrap_err().contains("day"));
        assert!(strptime("yyyy-MM-dd zzzz").unwrap_err().contains("`z`"));
    }
}
