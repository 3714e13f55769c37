use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// Feeds the input `step` bytes at a time.
fn split(syntax: Syntax, input: &str, step: usize) -> Vec<String> {
    let (mut splitter, mut events, mut start) = (EventSplitter::new(syntax), Vec::new(), 0);
    for end in (0..input.len()).step_by(step).chain([input.len()]) {
        let mut rest = &input.as_bytes()[start..end];
        while let Some(event) = splitter.next(&mut rest, end == input.len()) {
            events.push(String::from_utf8(event.into()).unwrap());
        }
        start = end - rest.len();
    }
    events
}

#[test]
fn every_layout_of_the_same_objects_gives_the_same_events() {
    let layouts = [
        "{\"a\":\"],\\\"\"}\n{\"b\":[1,2]}",
        "\r\n{\"a\":\"],\\\"\"}\r\n \r\n{\"b\":[1,2]}\r\n",
        "{\"a\":\"],\\\"\"}\r{\"b\":[1,2]}\r",
        "{\n  \"a\":\"],\\\"\"\n}\n{\n  \"b\":[\n    1,\n    2\n  ]\n}\n",
        "{\"a\":\"],\\\"\"}{\"b\":[1,2]}",
        " {\"a\":\"],\\\"\"} \t{\n  \"b\":[1,2]\n} \r\n",
        "[{\"a\":\"],\\\"\"},{\"b\":[1,2]}]",
        " [\r\n  {\r\n    \"a\":\"],\\\"\"\r\n  },\r\n  {\"b\":[1,2]},\r\n]\r\n",
        "[{\"a\":\"],\\\"\"}]\n[]\n[{\"b\":[1,2]}]",
    ];
    for layout in layouts {
        assert_eq!(
            split(Syntax::Json, layout, 1),
            [r#"{"a":"],\""}"#, r#"{"b":[1,2]}"#],
            "{layout}"
        );
    }
}

#[test]
fn a_broken_event_costs_only_itself() {
    for broken in ["{\"a\":", "{\"a\": [", "{\"a\": \"x", "{", "[{\"a\"", "oops"] {
        let events =
            split(Syntax::Json, &format!("{{\"n\":1}}\n{broken}\n{{\"n\":2}}\n{{\"n\":3}}\n"), 1);
        assert_eq!(events, ["{\"n\":1}", broken, "{\"n\":2}", "{\"n\":3}"]);
    }
    assert_eq!(split(Syntax::Json, "[{\"a\":oops},{}]", 1), ["{\"a\":oops}", "{}"]);
}

#[test]
fn only_whole_objects_are_cut_from_a_line() {
    for line in [r#"{"a":"}{"}"#, r#"{"a":[{},{}]}"#, "{}{name} said", "{a}{b}", "x {}{}"] {
        assert_eq!(split(Syntax::Mixed, line, 1), [line]);
    }
    let events = split(Syntax::Mixed, "{}\n{}{\"a\":1}{\"b\":\n{}{}", 1);
    assert_eq!(events, ["{}", "{}", "{\"a\":1}", "{\"b\":", "{}", "{}"]);
}

#[test]
fn adjacent_objects_do_not_wait_for_the_end_of_their_line() {
    let mut rest = &br#"{"a":1}{"a":2}{"a"#[..];
    let mut splitter = EventSplitter::new(Syntax::Json);
    let events = Vec::from_iter(std::iter::from_fn(|| splitter.next(&mut rest, false)));
    assert_eq!(events, [&br#"{"a":1}"#[..], br#"{"a":2}"#]);
}

#[test]
fn a_quoted_value_spans_lines_and_a_stray_quote_does_not() {
    let lines = ["1,\"a\n\"\",b\"", "2,5\" disk", "3,\"open", "4,\"x\""];
    assert_eq!(split(Syntax::Delimited(b','), &(lines.join("\r\n") + "\r\n,\r\n"), 1), lines);
}

#[test]
fn text_keeps_its_bytes() {
    assert_eq!(split(Syntax::Text, "[{x}] a\rb \r\n\n{\n}", 1), ["[{x}] a\rb ", "{", "}"]);
    assert_eq!(split(Syntax::Text, "a\rb\r", 1), ["a", "b"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn where_reads_end_makes_no_difference(input in r#"([\[\]{},:\n\r \\"1]|"a"|true|-1\.5e3|\{"a":|\{\}){0,30}"#, step in 1..5_usize) {
        for syntax in [Syntax::Text, Syntax::Delimited(b','), Syntax::Mixed, Syntax::Json] {
            prop_assert_eq!(split(syntax, &input, step), split(syntax, &input, usize::MAX));
        }
    }
}
