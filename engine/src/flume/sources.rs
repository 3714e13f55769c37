//! Flume's sources, but for those that read files or Kafka.

use super::properties::Keys;
use super::property::{Setting, is_comma_or_space};
use super::substitute::literal;
use super::table::{Item, Table};
use super::types::{Translate, Types};
use super::{file_sources, interceptors, java_regex, java_time, kafka, tls};

const LINE_BYTES_DEFAULT: i64 = 1 << 20;

const TYPES: Types<Translate> = Types {
    noun: "source",
    built_in: &[
        ("netcat", "source.NetcatSource", netcat),
        ("netcatudp", "source.NetcatUdpSource", netcat_udp),
        ("exec", "source.ExecSource", exec),
        ("seq", "source.SequenceGeneratorSource", sequence),
        ("http", "source.http.HTTPSource", http),
        ("avro", "source.AvroSource", avro),
        ("syslogtcp", "source.SyslogTcpSource", |keys| syslog(keys, "tcp")),
        ("syslogudp", "source.SyslogUDPSource", |keys| syslog(keys, "udp")),
        ("multiport_syslogtcp", "source.MultiportSyslogTCPSource", multiport_syslog),
        ("taildir", "source.taildir.TaildirSource", file_sources::taildir),
        ("spooldir", "source.SpoolDirectorySource", file_sources::spooldir),
        ("kafka", "source.kafka.KafkaSource", kafka::source),
    ],
    nearest: &[
        ("thrift", "`avro`"),
        ("scribe", "`avro`"),
        ("stress", "`seq`"),
        ("syslog", "`syslogtcp`"),
        ("udp", "`netcatudp`"),
        ("tcp", "`netcat`"),
        ("tail", "`taildir`"),
        ("spool", "`spooldir`"),
        ("", "`exec`, with a program that prints each event as a line"),
    ],
};

const HANDLERS: Types<&str> = Types {
    noun: "handler",
    built_in: &[
        ("json", "source.http.JSONHandler", "flume"),
        ("blob", "source.http.BLOBHandler", "blob"),
        ("blob", "sink.solr.morphline.BlobHandler", "blob"),
        ("lines", "", "lines"),
    ],
    nearest: &[("", "`blob` for one event in a request, or `lines` for one in each line")],
};

pub(super) fn translate(keys: &Keys<'_>) -> Table {
    let mut table = TYPES.of(keys).map_or(keys.table(""), |translate| translate(keys));
    interceptors::add(keys, &mut table);
    table
}

pub(super) fn address(host: &str, port: &str) -> String {
    let is_ipv6 = host.parse::<std::net::Ipv6Addr>().is_ok();
    if is_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Without a host, Flume listens on every interface.
fn host(keys: &Keys<'_>, key: &str) -> String {
    keys.get(key).map_or("0.0.0.0".into(), |host| host.text)
}

fn listener(keys: &Keys<'_>, kind: &str, host: &str) -> Table {
    let mut table = keys.table(kind);
    let port = keys.require("port", "44444").filter(|port| port.number().is_some());
    table.set_some("listen", port.map(|port| port.gives(address(host, &port.text))));
    table
}

/// Flume refuses to guess the interface for some sources.
fn required_host(keys: &Keys<'_>) -> String {
    keys.require("bind", "0.0.0.0").map(|host| host.text).unwrap_or_default()
}

fn netcat(keys: &Keys<'_>) -> Table {
    let mut table = listener(keys, "tcp", &required_host(keys));
    table.set("acknowledge", keys.flag("ack-every-event").unwrap_or(true));
    table.set_some("encoding", keys.charset("encoding"));
    // Flume counts characters, which take up to three bytes, and refuses longer lines.
    let bytes = |limit: Setting<'_>| Some(limit.integer()?.saturating_mul(3));
    match keys.get("max-line-length").and_then(bytes) {
        Some(bytes) if bytes > LINE_BYTES_DEFAULT => table.set("max_line_size", bytes),
        _ => keys.unneeded(&["max-line-length"]),
    }
    table.set("line_end", "lf");
    table.set("keep_blank_lines", true);
    table
}

fn netcat_udp(keys: &Keys<'_>) -> Table {
    let mut table = listener(keys, "udp", &host(keys, "bind"));
    table.set_some("sender_address_header", keys.text("remoteAddress"));
    table.set("first_line_only", true);
    table.set("line_end", "lf");
    table.set("keep_blank_lines", true);
    table
}

fn exec(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("exec");
    let command = keys.verbatim("command").or_else(|| keys.missing("command", "journalctl -f"));
    match keys.get("shell") {
        Some(shell) => {
            if shell.split(char::is_whitespace).len() == 1 {
                shell.warn("without `-c`, a shell takes the command for the name of a script");
            }
            table.set_some("command", command);
            table.set("shell", shell.list(char::is_whitespace));
        }
        None => table.set_some("command", command.map(|it| it.list(char::is_whitespace))),
    }
    table.set("directory", literal(&keys.agent.launch.working_dir.to_string_lossy()));
    table.set_some("restart", keys.flag("restart"));
    let delay = |it: Setting<'_>| if it.is_off() { Some(it.gives("1ms")) } else { it.time("ms") };
    table.set_some("restart_delay", keys.get("restartThrottle").and_then(delay));
    table.set_some("log_stderr", keys.flag("logStdErr"));
    table.set_some("encoding", keys.charset("charset"));
    table.set("line_end", "any");
    table.set("keep_blank_lines", true);
    keys.unneeded(&["batchSize", "batchTimeout"]);
    table
}

fn sequence(keys: &Keys<'_>) -> Table {
    let mut table = keys.table("sequence");
    table.set_some("count", keys.number("totalEvents"));
    table.set_some("batch_size", keys.number("batchSize"));
    table
}

fn http(keys: &Keys<'_>) -> Table {
    let mut table = listener(keys, "http", &host(keys, "bind"));
    let handler = HANDLERS.at(keys, "handler");
    table.set("handler", handler);
    if handler == "blob" {
        table.set_or("max_request_size", keys.number("handler.maxBlobLength"), "100MB");
        let required = keys.get("handler.mandatoryParameters");
        table.set_some("required_parameters", required.map(|it| it.list(is_comma_or_space)));
    }
    tls::add_server(keys, &mut table);
    keys.unneeded(&["QueuedThreadPool.", "HttpConfiguration.", "ServerConnector."]);
    table
}

fn avro(keys: &Keys<'_>) -> Table {
    let mut table = listener(keys, "avro", &required_host(keys));
    table.set_some("compression", avro_compression(keys));
    if keys.flag("ipFilter") == Some(true) {
        let rules = keys.require("ipFilterRules", "allow:ip:127.*,deny:ip:*");
        table.set_some("address_rules", rules.map(|rules| rules.list(|c| c == ',')));
    }
    tls::add_server(keys, &mut table);
    keys.unneeded(&["threads"]);
    table
}

pub(super) fn avro_compression(keys: &Keys<'_>) -> Option<&'static str> {
    keys.choice("compression-type", &[("none", "none"), ("deflate", "deflate")])
}

fn syslog(keys: &Keys<'_>, protocol: &str) -> Table {
    let mut table = listener(keys, "syslog", &host(keys, "host"));
    add_syslog_keys(keys, protocol, &mut table);
    table.set("time_zone", java_time::zone(keys.agent, None));
    let pattern = keys.verbatim("format.pattern");
    table.set_some("pattern", pattern.and_then(|it| it.rewritten(java_regex::for_names)));
    let format = keys.get("format.dateFormat");
    table.set_some("time_format", format.and_then(|it| it.rewritten(java_time::strptime)));
    for edit in ["format.search", "format.replace"].iter().filter_map(|key| keys.verbatim(key)) {
        edit.error("a time cannot be edited before it is read; describe it in `format.dateFormat`");
    }
    table
}

fn multiport_syslog(keys: &Keys<'_>) -> Table {
    let (mut table, host) = (keys.table("syslog"), host(keys, "host"));
    let addresses = |ports: Setting<'_>| {
        let each = ports.split(char::is_whitespace).into_iter();
        ports.gives(Vec::from_iter(each.map(|port| address(&host, &port))))
    };
    table.set_some("listen", keys.require("ports", "5140 5141").map(addresses));
    add_syslog_keys(keys, "tcp", &mut table);
    table.set("parser", "multiport");
    table.set_some("port_header", keys.text("portHeader"));
    table.set_some("encoding", keys.charset("charset.default"));
    for port in keys.names_after("charset.port.") {
        table.set_in("port_encodings", port, keys.text(&format!("charset.port.{port}")));
    }
    keys.unneeded(&["batchSize", "readBufferBytes", "readBufferSize", "numProcessors"]);
    table
}

fn add_syslog_keys(keys: &Keys<'_>, protocol: &str, table: &mut Table) {
    table.set("protocol", protocol);
    let kept = |fields: Setting<'_>| -> Option<Item> {
        let words = fields.resolved()?.to_lowercase();
        match words.as_str() {
            "none" | "false" => None,
            "all" | "true" => Some("all".into()),
            _ => Some(fields.with_text(literal(&words)).list(char::is_whitespace)),
        }
    };
    table.set_some("keep_fields", keys.get("keepFields").and_then(kept));
    table.set_some("sender_ip_header", keys.text("clientIPHeader"));
    table.set_some("sender_name_header", keys.text("clientHostnameHeader"));
    if protocol == "tcp" {
        table.set_some("max_message_size", keys.number("eventSize"));
        tls::add_server(keys, table);
    }
}
