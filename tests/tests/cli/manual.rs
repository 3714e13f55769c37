//! Every value that the manual's tables of keys show is accepted.
//!
//! A value is any code span in a key's row that is a TOML value, such as `"gzip"`, `true` or `256`.

use std::fs;
use std::path::Path;

use logweir::Config;

const FILES: &str = "[sinks.a]\ntype = 'files'\npath = 'out/%Y'\n";
const HTTP: &str = "[sources.a]\ntype = 'http'\n";
const TCP: &str = "[sources.a]\ntype = 'tcp'\nlisten = 514\n";
const TAIL: &str = "[sources.a]\ntype = 'tail'\npaths = 'in/*'\n";
const KAFKA: &str = "[sinks.a]\ntype = 'kafka'\nbrokers = 'host:1'\ntopic = 't'\n";

/// For each page and heading, the start of a configuration under which its keys stand.
const TABLES: &[(&str, &str, &str)] = &[
    ("avro", "Source", "[sources.a]\ntype = 'avro'\nlisten = 4141\n"),
    ("avro", "Sink", "[sinks.a]\ntype = 'avro'\naddress = 'host:1'\n"),
    ("configuration", "Top level", ""),
    ("configuration", "Channels", "[channels.main]\n"),
    ("configuration", "Sinks", FILES),
    (
        "elasticsearch",
        "",
        "[sinks.a]\ntype = 'elasticsearch'\nendpoints = 'http://host'\nindex = 'i'\n",
    ),
    ("file-formats", "", FILES),
    ("hdfs", "", "[sinks.a]\ntype = 'files'\npath = 'hdfs://host/out'\n[sinks.a.hdfs]\n"),
    ("http", "", HTTP),
    ("kafka", "Connecting", KAFKA),
    ("kafka", "Source", "[sources.a]\ntype = 'kafka'\nbrokers = 'host:1'\ntopics = 't'\n"),
    ("kafka", "Sink", KAFKA),
    ("operating", "The admin server", "[admin]\n"),
    ("s3", "", "[sinks.a]\ntype = 'files'\npath = 's3://bucket/out'\n[sinks.a.s3]\n"),
    ("sinks", "`http`", "[sinks.a]\ntype = 'http'\nurl = 'http://host'\n"),
    ("sinks", "`logger`", "[sinks.a]\ntype = 'logger'\n"),
    ("sinks", "`null`", "[sinks.a]\ntype = 'null'\n"),
    ("sources", "Listeners", HTTP),
    ("sources", "Lines", TCP),
    ("sources", "`tcp`", TCP),
    ("sources", "`udp`", "[sources.a]\ntype = 'udp'\nlisten = 514\n"),
    ("sources", "`syslog`", "[sources.a]\ntype = 'syslog'\nlisten = 514\n"),
    ("sources", "`exec`", "[sources.a]\ntype = 'exec'\ncommand = 'true'\n"),
    ("sources", "`sequence`", "[sources.a]\ntype = 'sequence'\n"),
    ("tail", "Keys of both", TAIL),
    ("tail", "Keys of `tail`", TAIL),
    ("tail", "Keys of `spooldir`", "[sources.a]\ntype = 'spooldir'\ndir = 'in'\n"),
];

/// A setting that starts like this is only valid beside another. The first match counts.
const COMPANIONS: &[(&str, &str)] = &[
    ("decode = \"regex\"", "pattern = '(?<a>.)'"),
    ("decode = \"delimited\"", "fields = ['a']"),
    ("delimiter", "decode = 'delimited'\nfields = ['a']"),
    ("timestamps", "format = 'parquet'"),
    ("prepend_headers", "format = 'text'"),
    ("append_newline", "format = 'text'"),
    ("value_class", "format = 'sequencefile'"),
    ("action =", "id = '%{id}'"),
    ("actions =", "id = '%{id}'"),
    ("compression_level", "compression = 'deflate'"),
    ("sasl = \"gssapi\"", ""),
    ("sasl", "user = 'u'\npassword = 'p'"),
    ("required_parameters", "handler = 'blob'"),
    ("multiline.timeout", "multiline.start = '^a'"),
];

/// Code spans that are no value of their row's key.
const OTHER_SPANS: &[(&str, &str)] = &[("on_status.CODE", "404")];

/// What stands for the parts of keys that users choose.
const PLACEHOLDERS: &[(&str, &str)] =
    &[("CODE", "404"), ("PORT", "514"), ("TYPE", "some_exception")];

struct Row {
    heading: String,
    columns: Vec<String>,
    cells: Vec<String>,
}

fn docs() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs"))
}

fn rows(page: &str) -> Vec<Row> {
    let (mut rows, mut heading, mut columns) = (Vec::new(), "", Vec::new());
    let text = fs::read_to_string(docs().join(page).with_extension("md")).unwrap();
    for line in text.lines().filter(|line| !line.starts_with("|-")) {
        let cells = line.trim_matches('|').split(" | ").map(|cell| cell.trim().to_owned());
        if !line.starts_with('|') {
            heading = line.strip_prefix("## ").unwrap_or(heading);
            columns.clear();
        } else if columns.is_empty() {
            columns = cells.collect();
        } else {
            let (heading, columns) = (heading.into(), columns.clone());
            rows.push(Row { heading, columns, cells: cells.collect() });
        }
    }
    rows
}

fn spans(cell: &str) -> impl Iterator<Item = &str> {
    cell.split('`').skip(1).step_by(2)
}

fn is_value(span: &str) -> bool {
    !span.contains("${") && format!("key = {span}").parse::<toml::Table>().is_ok()
}

fn refusal(start: &str, setting: &str) -> Option<String> {
    let companion = COMPANIONS.iter().find(|(needy, _)| setting.starts_with(needy));
    let companion = companion.map_or("", |(_, companion)| companion);
    let text = format!("{start}{setting}\n{companion}\n[sinks.other]\ntype = 'null'\n");
    let problem = Config::parse(&text, Path::new("agent.toml")).err()?.to_string();
    Some(format!("{setting}: {problem}")).filter(|_| !problem.contains("--features"))
}

#[test]
fn every_value_in_a_table_of_keys_is_accepted() {
    let (mut refusals, mut tried) = (Vec::new(), 0);
    let pages = fs::read_dir(docs()).unwrap().map(|entry| entry.unwrap().file_name());
    for page in pages.filter_map(|name| Some(name.to_str()?.strip_suffix(".md")?.to_owned())) {
        let has_keys =
            |row: &Row| row.columns[0] == "Key" && row.columns.contains(&"Default".into());
        for Row { heading, cells, .. } in rows(&page).into_iter().filter(has_keys) {
            let table = TABLES.iter().find(|it| it.0 == page && ["", &heading].contains(&it.1));
            let (.., start) = table.unwrap_or_else(|| panic!("add {page}, {heading} to TABLES"));
            let keys: Vec<_> = spans(&cells[0]).collect();
            let values = cells[1..].iter().flat_map(|cell| spans(cell)).filter(|it| is_value(it));
            for value in values.filter(|value| !OTHER_SPANS.contains(&(keys[0], value))) {
                // In a row of several keys, a value is for one of them.
                let refused = keys.iter().map(|key| {
                    let fill = |key: String, (name, text): &(&str, &str)| key.replace(name, text);
                    let key = PLACEHOLDERS.iter().fold(key.to_string(), fill);
                    refusal(start, &format!("{key} = {value}"))
                });
                refusals.extend(refused.collect::<Option<Vec<_>>>().unwrap_or_default());
                tried += 1;
            }
        }
    }
    assert!(refusals.is_empty(), "{refusals:#?}");
    assert!(tried > 200, "only {tried} values were found");
}

#[test]
fn every_codec_of_every_format_is_accepted() {
    let rows = rows("file-formats");
    let under = |column: &'static str| rows.iter().filter(move |row| row.columns[0] == column);
    let hadoop: Vec<_> = under("`compression`").flat_map(|row| spans(&row.cells[0])).collect();
    assert!(hadoop.contains(&"lzop") && under("`format`").count() == 5);
    for Row { cells, .. } in under("`format`") {
        let format = spans(&cells[0]).next().unwrap();
        let (listed, excepted) = cells[3].split_once(" but ").unwrap_or((&cells[3], ""));
        let more = hadoop
            .iter()
            .filter(|it| listed.contains("Hadoop") && !excepted.contains(&format!("`{it}`")));
        for codec in spans(listed).chain(more.copied()) {
            let setting = format!("format = '{format}'\ncompression = '{codec}'");
            assert_eq!(refusal(FILES, &setting), None);
        }
    }
}

#[test]
fn every_value_of_every_interceptor_is_accepted() {
    let mut tried = 0;
    for Row { cells, .. } in rows("routing").iter().filter(|row| row.heading == "Interceptors") {
        let kind = spans(&cells[0]).next().unwrap();
        let required = match kind {
            "static" => ", header = 'h', value = 'v'",
            "regex_filter" | "regex_extractor" | "search_replace" => ", pattern = '(?<a>.)'",
            _ => "",
        };
        let mut key = "";
        for span in spans(&cells[1]) {
            if !is_value(span) {
                key = span;
                continue;
            }
            let setting =
                format!("interceptors = [{{ type = '{kind}', {key} = {span}{required} }}]");
            assert_eq!(refusal(HTTP, &setting), None);
            tried += 1;
        }
    }
    assert!(tried > 10, "only {tried} values were found");
}
