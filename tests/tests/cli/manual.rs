//! The manual agrees with the program, and its links lead somewhere.
//!
//! Every value that a table of keys shows must be accepted. A value is any code span in a key's row
//! that is a TOML value, such as `"gzip"`, `true` or `256`.

use std::fs;
use std::path::{Path, PathBuf};

use logweir::Config;
use walkdir::WalkDir;

const FILES: &str = "[sinks.a]\ntype = 'files'\npath = 'out/%Y'\n";
const HTTP_SINK: &str = "[sinks.a]\ntype = 'http'\nurl = 'http://host'\n";
const HTTP: &str = "[sources.a]\ntype = 'http'\n";
const TCP: &str = "[sources.a]\ntype = 'tcp'\nlisten = 514\n";
const TAIL: &str = "[sources.a]\ntype = 'tail'\npaths = 'in/*'\n";

/// For each page and heading, the start of a configuration under which its keys stand. An empty
/// heading means the whole page.
const TABLES: &[(&str, &str, &str)] = &[
    ("guide/operating", "The admin server", "[admin]\n"),
    ("reference/configuration", "Top level", ""),
    ("reference/configuration", "Channels", "[channels.main]\n"),
    ("reference/file-formats", "", FILES),
    ("reference/hdfs", "", "[sinks.a]\ntype = 'files'\npath = 'hdfs://host/out'\n[sinks.a.hdfs]\n"),
    (
        "reference/iceberg-rest",
        "",
        "[sinks.a]\ntype = 'iceberg'\ncatalog = 'http://host'\ntable = 'a.b'\n",
    ),
    (
        "reference/metastore",
        "",
        "[sinks.a]\ntype = 'files'\npath = 'out'\n[sinks.a.metastore]\nuris = 'thrift://host'\ntable = 'a.b'\n",
    ),
    ("reference/s3", "", "[sinks.a]\ntype = 'files'\npath = 's3://bucket/out'\n[sinks.a.s3]\n"),
    ("reference/templates", "", FILES),
    ("sinks/README", "", HTTP_SINK),
    ("sinks/avro", "", "[sinks.a]\ntype = 'avro'\naddress = 'host:1'\n"),
    (
        "sinks/elasticsearch",
        "",
        "[sinks.a]\ntype = 'elasticsearch'\nendpoints = 'http://host'\nindex = 'i'\n",
    ),
    ("sinks/files", "", FILES),
    ("sinks/http", "", HTTP_SINK),
    ("sinks/iceberg", "", "[sinks.a]\ntype = 'iceberg'\ncatalog = 'lake'\ntable = 'a.b'\n"),
    ("sinks/kafka", "", "[sinks.a]\ntype = 'kafka'\nbrokers = 'host:1'\ntopic = 't'\n"),
    ("sinks/logger", "", "[sinks.a]\ntype = 'logger'\n"),
    ("sinks/null", "", "[sinks.a]\ntype = 'null'\n"),
    ("sources/README", "Keys of every source", HTTP),
    ("sources/README", "Listeners", HTTP),
    ("sources/README", "Lines", TCP),
    ("sources/README", "Headers about the sender", TCP),
    ("sources/README", "Reading files", TAIL),
    ("sources/avro", "", "[sources.a]\ntype = 'avro'\nlisten = 4141\n"),
    ("sources/exec", "", "[sources.a]\ntype = 'exec'\ncommand = 'true'\n"),
    ("sources/http", "", HTTP),
    ("sources/kafka", "", "[sources.a]\ntype = 'kafka'\nbrokers = 'host:1'\ntopics = 't'\n"),
    ("sources/sequence", "", "[sources.a]\ntype = 'sequence'\n"),
    ("sources/spooldir", "", "[sources.a]\ntype = 'spooldir'\ndir = 'in'\n"),
    ("sources/syslog", "", "[sources.a]\ntype = 'syslog'\nlisten = 514\n"),
    ("sources/tail", "", TAIL),
    ("sources/tcp", "", TCP),
    ("sources/udp", "", "[sources.a]\ntype = 'udp'\nlisten = 514\n"),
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
    ("batch_size = 10000", "format = 'lines'"),
    ("oauth2.scope", "oauth2.client_id = 'a'\noauth2.client_secret = 'b'"),
    ("priority", "group = 'g'"),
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

/// The name of every page, such as `sinks/files`.
fn pages() -> Vec<String> {
    let mut pages = Vec::new();
    for entry in WalkDir::new(docs()) {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(docs()).unwrap().to_str().unwrap();
        if let Some(page) = name.strip_suffix(".md") {
            pages.push(page.to_owned());
        }
    }
    pages
}

fn page_file(page: &str) -> PathBuf {
    docs().join(format!("{page}.md"))
}

/// The lines of a Markdown file, without its blocks of code.
fn prose(file: &Path) -> Vec<String> {
    let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
    let mut lines = Vec::new();
    let mut is_code = false;
    for line in text.lines() {
        if line.trim_start().starts_with("```") {
            is_code = !is_code;
        } else if !is_code {
            lines.push(line.to_owned());
        }
    }
    lines
}

fn rows(page: &str) -> Vec<Row> {
    let (mut rows, mut heading, mut columns) = (Vec::new(), "", Vec::new());
    let text = fs::read_to_string(page_file(page)).unwrap();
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
    for page in pages() {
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
    let rows = rows("reference/file-formats");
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
    let rows = rows("reference/interceptors");
    for Row { cells, .. } in rows.iter().filter(|row| row.columns[0] == "`type`") {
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

/// The names that the error for a configuration offers in place of an unknown one.
fn offered_names(text: &str) -> Vec<String> {
    let problem = Config::parse(text, Path::new("agent.toml")).unwrap_err().to_string();
    let (_, names) = problem.split_once("use one of: ").unwrap_or_else(|| panic!("{problem}"));
    names.split(", ").map(String::from).collect()
}

/// The code spans under a page's heading "Keys".
fn spans_under_keys(page: &str) -> Vec<String> {
    let lines = prose(&page_file(page));
    let section = lines.iter().skip_while(|line| *line != "## Keys").skip(1);
    let section = section.take_while(|line| !line.starts_with("## "));
    section.flat_map(|line| spans(line)).map(String::from).collect()
}

#[test]
fn every_type_has_a_page_that_names_all_of_its_keys() {
    let mut missing = Vec::new();
    for folder in ["sources", "sinks"] {
        let index = prose(&page_file(&format!("{folder}/README"))).concat();
        for kind in offered_names(&format!("[{folder}.a]\ntype = 'zzzzzz'\n")) {
            if !index.contains(&format!("]({kind}.md)")) {
                missing.push(format!("{folder}/README.md has no link to {kind}.md"));
            }
            let named = spans_under_keys(&format!("{folder}/{kind}"));
            for key in offered_names(&format!("[{folder}.a]\ntype = '{kind}'\nzzzzzz = 1\n")) {
                // A table such as `roll` is named by its keys, such as `roll.size`.
                let is_named = named.iter().any(|span| span.split('.').next() == Some(&*key));
                if !is_named && key != "type" {
                    missing.push(format!("{folder}/{kind}.md lacks `{key}` under \"Keys\""));
                }
            }
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
}

/// The anchor that GitHub gives a heading.
fn anchor_of(heading: &str) -> String {
    let text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    text.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
}

/// The targets of a file's links, except those to other sites.
fn relative_links(file: &Path) -> Vec<String> {
    let mut links = Vec::new();
    for line in prose(file) {
        let outside_spans: String = line.split('`').step_by(2).collect();
        for rest in outside_spans.split("](").skip(1) {
            links.push(rest.split(')').next().unwrap().to_owned());
        }
    }
    links.retain(|link| !link.contains("://"));
    links
}

fn resolves(from: &Path, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { from.to_owned() } else { from.parent().unwrap().join(path) };
    if anchor.is_empty() {
        return target.exists();
    }
    let is_its_heading = |line: &String| line.starts_with('#') && anchor_of(line) == anchor;
    target.is_file() && prose(&target).iter().any(is_its_heading)
}

#[test]
fn every_relative_link_resolves() {
    let mut files = vec![docs().join("../README.md"), docs().join("../CHANGELOG.md")];
    files.extend(pages().iter().map(|page| page_file(page)));
    let mut broken = Vec::new();
    let mut tried = 0;
    for file in &files {
        for link in relative_links(file) {
            if !resolves(file, &link) {
                broken.push(format!("{}: {link}", file.display()));
            }
            tried += 1;
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
    assert!(tried > 200, "only {tried} links were found");
}
