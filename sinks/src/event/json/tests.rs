use super::*;

fn with_value<T>(json: &str, check: impl FnOnce(Value<'_>) -> T) -> T {
    let (mut parser, body) = (Parser::default(), format!(r#"{{"v": {json}}}"#));
    check(parser.parse(body.as_bytes()).unwrap().find("v").unwrap())
}

#[test]
fn a_literal_dotted_key_wins_over_descending() {
    let found =
        |json, path| with_value(json, |value| value.find(path).map(|found| found.text().to_vec()));
    assert_eq!(found(r#"{"a": {"b": 1}, "a.b": 2}"#, "a.b").unwrap(), b"2");
    assert_eq!(found(r#"{"a": {"b.c": "x\ty"}}"#, "a.b.c").unwrap(), b"x\ty");
    assert_eq!(found(r#"{"a": [1]}"#, "a."), None);
}

#[test]
fn fields_are_found_in_a_body_with_a_stray_byte() {
    let mut parser = Parser::default();
    let mut find = |body| Some(parser.fields_of(body)?.find("b")?.text().to_vec());
    assert_eq!(find(b"{\"a\":\"\xe9\",\"b\":\"x\\ty\"}").unwrap(), b"x\ty");
    assert_eq!(find(br#"{"b":"\udc00"}"#).unwrap(), "\u{fffd}".as_bytes());
    assert_eq!(find(br#"{"b":1}"#).unwrap(), b"1");
    assert_eq!(find(b"{\"b\":\xe9}"), None);
}

#[test]
fn folding_changes_neither_what_is_valid_nor_what_is_found() {
    let deep = |levels| format!(r#"{{"a":[0,0,{}{}]}}"#, "[".repeat(levels), "]".repeat(levels));
    let (deepest, too_deep) = (deep(DEPTH_MAX - 2), deep(DEPTH_MAX - 1));
    let bodies: [&[u8]; 11] = [
        br#" {"x":[1,[2,3],{}],"\u0061":{"y":0,"b":"t\tab","c":{"d":NaN}},"a":2,"a.e":null} "#,
        br#"{"a":{"x":1,"y":2,"b":[true, "]"],"c":[{"d":1}]}}"#,
        b"{}",
        b"[1,2,3]",
        br#"{"a":[1,2,3,]}"#,
        br#"{"a":[1,2,3]}}"#,
        br#"{"a":[1,2,"\ud800"]}"#,
        br#"{"a":[1,2,01]}"#,
        b"{\"a\":[1,2,\"\xff\"]}",
        deepest.as_bytes(),
        too_deep.as_bytes(),
    ];
    let read = |body, folding| {
        let mut parser = Parser::default();
        parser.fill(body, usize::MAX, folding).ok()?;
        let root = Value::root(&parser, body);
        let found = |path| root.find(path).map(|value| (value.text().to_vec(), value.is_object()));
        Some(["a", "a.b", "a.b", "a.c.d", "a.e", "a.z", "x.y"].map(found))
    };
    for body in bodies {
        for folding in [Folding::Above(1), Folding::Above(3), Folding::Everything] {
            let unfolded = read(body, Folding::Nothing);
            assert_eq!(read(body, folding), unfolded, "{}", body.escape_ascii());
        }
    }
}

#[test]
fn a_body_of_any_size_takes_little_memory_and_keeps_its_fields() {
    let many = r#""k":0,"#.repeat(500_000);
    let escapes = format!(r#""k":"{}","#, "\\n".repeat(4 << 20));
    let long_key = format!(r#""{}":0,"#, "k".repeat(8 << 20));
    for filler in [many, escapes, long_key] {
        let (mut parser, body) = (Parser::default(), format!(r#"{{{filler}"level":"w\u0061rn"}}"#));
        let root = parser.parse(body.as_bytes()).unwrap();
        assert_eq!(root.find("level").unwrap().text(), b"warn");
        assert_eq!(root.text(), body.as_bytes());
        assert!(parser.held_bytes() <= BYTES_MAX, "{}", parser.held_bytes());
    }
}

#[test]
fn short_numbers_read_as_the_standard_library_reads_them() {
    let mut state = 1_u64;
    for _ in 0..20_000 {
        state = xxhash_rust::xxh3::xxh3_64(&state.to_le_bytes());
        let digits = (state >> (state % 64)).to_string();
        let (whole, fraction) = digits.split_at(1 + (state >> 8) as usize % digits.len());
        let (sign, point) = (["", "-"][(state >> 7 & 1) as usize], &"."[..fraction.len().min(1)]);
        let text = format!("{sign}{whole}{point}{fraction}");
        with_value(&text, |value| {
            assert_eq!(value.as_integer(), text.parse().ok(), "{text}");
            if text.len() <= 15 {
                let bits = |double: Option<f64>| double.map(f64::to_bits);
                assert_eq!(bits(value.as_double()), bits(text.parse().ok()), "{text}");
            }
        });
    }
}

#[test]
fn a_double_refuses_numbers_that_it_would_round() {
    let exact = "0 -0.0 0.1 9007199254740992 0.0008699893951416016 5e-324 1e308 \
        0.10000000000000000555 0.30000000000000007 1709622489.1234567 -99999999999999.98 \
        1.7096224891234567E9";
    for exact in exact.split(' ') {
        assert_eq!(with_value(exact, |value| value.as_double()), exact.parse().ok(), "{exact}");
    }
    let rounded = "9007199254740993 18446744073709551615 1e999 1e-999 99999999999999.99 \
        -999999999999999.9900 12345678.123456788 0.12345678901234567890123";
    for rounded in rounded.split(' ') {
        assert_eq!(with_value(rounded, |value| value.as_double()), None, "{rounded}");
    }
}

#[test]
fn bodies_that_are_no_object_are_refused_with_the_cause() {
    let reason = |body: &[u8]| Parser::default().parse(body).err().unwrap();
    assert!(reason(b"[1]").contains("not an object"));
    assert!(reason(b"{\"a\": 1,}").contains("at byte 9"));
    assert!(reason(b"{\"a\": \"\xff\"}").contains("not valid JSON"));
    assert!(reason(&b"[".repeat(100_000)).contains("nested more than 128"));
}
