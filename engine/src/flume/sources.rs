//! The table of Flume's sources, and the translation of all but the file and Kafka sources.

use super::properties::Properties;
use super::property::{Property, is_comma_or_space};
use super::substitute::literal;
use super::table::{Item, Table};
use super::types::{Translate, Types};
use super::{file_sources, interceptors, java_time, kafka, tls};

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
        ("syslogtcp", "source.SyslogTcpSource", |props| syslog(props, "tcp")),
        ("syslogudp", "source.SyslogUDPSource", |props| syslog(props, "udp")),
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

pub(super) fn translate(props: &Properties<'_>) -> Table {
    let mut table = TYPES.of(props).map_or(props.table(""), |translate| translate(props));
    interceptors::add(props, &mut table);
    table
}

pub(super) fn address(host: &str, port: &str) -> String {
    let is_ipv6 = host.parse::<std::net::Ipv6Addr>().is_ok();
    if is_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Without a host, Flume listens on every interface.
fn host(props: &Properties<'_>, key: &str) -> String {
    props.get(key).map_or("0.0.0.0".into(), |host| host.text)
}

fn listener(props: &Properties<'_>, kind: &str, host: &str) -> Table {
    let mut table = props.table(kind);
    let port = props.require("port", "44444").filter(|port| port.number().is_some());
    table.set_some("listen", port.map(|port| port.item(address(host, &port.text))));
    table
}

/// For the sources whose `bind` has no default in Flume.
fn required_host(props: &Properties<'_>) -> String {
    props.require("bind", "0.0.0.0").map(|host| host.text).unwrap_or_default()
}

fn netcat(props: &Properties<'_>) -> Table {
    let mut table = listener(props, "tcp", &required_host(props));
    table.set("acknowledge", props.flag("ack-every-event").unwrap_or(true));
    table.set_some("encoding", props.charset("encoding"));
    // Flume counts characters, which take up to three bytes, and refuses longer lines.
    let bytes = |limit: Property<'_>| Some(limit.integer()?.saturating_mul(3));
    match props.get("max-line-length").and_then(bytes) {
        Some(bytes) if bytes > LINE_BYTES_DEFAULT => table.set("max_line_size", bytes),
        _ => props.unneeded(&["max-line-length"]),
    }
    table.set("line_end", "lf");
    table.set("keep_blank_lines", true);
    table
}

fn netcat_udp(props: &Properties<'_>) -> Table {
    let mut table = listener(props, "udp", &host(props, "bind"));
    table.set_some("sender_address_header", props.text("remoteAddress"));
    table.set("first_line_only", true);
    table.set("line_end", "lf");
    table.set("keep_blank_lines", true);
    table
}

fn exec(props: &Properties<'_>) -> Table {
    let mut table = props.table("exec");
    let command = props.verbatim("command").or_else(|| props.missing("command", "journalctl -f"));
    match props.get("shell") {
        Some(shell) => {
            if shell.split(char::is_whitespace).len() == 1 {
                shell.warn("without `-c`, a shell takes the command for the name of a script");
            }
            table.set_some("command", command);
            table.set("shell", shell.list(char::is_whitespace));
        }
        None => table.set_some("command", command.map(|it| it.list(char::is_whitespace))),
    }
    table.set("directory", literal(&props.agent.launch.working_dir.to_string_lossy()));
    table.set_some("restart", props.flag("restart"));
    let delay = |it: Property<'_>| if it.is_off() { Some(it.item("1ms")) } else { it.time("ms") };
    table.set_some("restart_delay", props.get("restartThrottle").and_then(delay));
    table.set_some("log_stderr", props.flag("logStdErr"));
    table.set_some("encoding", props.charset("charset"));
    table.set("line_end", "any");
    table.set("keep_blank_lines", true);
    props.unneeded(&["batchSize", "batchTimeout"]);
    table
}

fn sequence(props: &Properties<'_>) -> Table {
    let mut table = props.table("sequence");
    table.set_some("count", props.number("totalEvents"));
    table.set_some("batch_size", props.number("batchSize"));
    table
}

fn http(props: &Properties<'_>) -> Table {
    let mut table = listener(props, "http", &host(props, "bind"));
    let handler = HANDLERS.at(props, "handler");
    table.set("handler", handler);
    if handler == "blob" {
        table.set_or("max_request_size", props.number("handler.maxBlobLength"), "100MB");
        let required = props.get("handler.mandatoryParameters");
        table.set_some("required_parameters", required.map(|it| it.list(is_comma_or_space)));
    }
    tls::add_server(props, &mut table);
    props.unneeded(&["QueuedThreadPool.", "HttpConfiguration.", "ServerConnector."]);
    table
}

fn avro(props: &Properties<'_>) -> Table {
    let mut table = listener(props, "avro", &required_host(props));
    table.set_some("compression", avro_compression(props));
    if props.flag("ipFilter") == Some(true) {
        let rules = props.require("ipFilterRules", "allow:ip:127.*,deny:ip:*");
        table.set_some("address_rules", rules.map(|rules| rules.list(|c| c == ',')));
    }
    tls::add_server(props, &mut table);
    props.unneeded(&["threads"]);
    table
}

pub(super) fn avro_compression(props: &Properties<'_>) -> Option<&'static str> {
    props.choice("compression-type", &[("none", "none"), ("deflate", "deflate")])
}

fn syslog(props: &Properties<'_>, protocol: &str) -> Table {
    let mut table = listener(props, "syslog", &host(props, "host"));
    add_syslog_keys(props, protocol, &mut table);
    table.set("time_zone", java_time::zone(props.agent, None));
    table.set_some("pattern", props.name_pattern("format.pattern"));
    table.set_some("time_format", props.time_format("format.dateFormat"));
    for edit in ["format.search", "format.replace"].iter().filter_map(|key| props.verbatim(key)) {
        edit.error("a time cannot be edited before it is read; describe it in `format.dateFormat`");
    }
    table
}

fn multiport_syslog(props: &Properties<'_>) -> Table {
    let (mut table, host) = (props.table("syslog"), host(props, "host"));
    let addresses = |ports: Property<'_>| {
        let each = ports.split(char::is_whitespace).into_iter();
        ports.item(Vec::from_iter(each.map(|port| address(&host, &port))))
    };
    table.set_some("listen", props.require("ports", "5140 5141").map(addresses));
    add_syslog_keys(props, "tcp", &mut table);
    table.set("parser", "multiport");
    table.set_some("port_header", props.text("portHeader"));
    table.set_some("encoding", props.charset("charset.default"));
    for port in props.names_after("charset.port.") {
        table.set_in("port_encodings", port, props.text(&format!("charset.port.{port}")));
    }
    props.unneeded(&["batchSize", "readBufferBytes", "readBufferSize", "numProcessors"]);
    table
}

fn add_syslog_keys(props: &Properties<'_>, protocol: &str, table: &mut Table) {
    table.set("protocol", protocol);
    let kept = |fields: Property<'_>| -> Option<Item> {
        let words = fields.resolved()?.to_lowercase();
        match words.as_str() {
            "none" | "false" => None,
            "all" | "true" => Some("all".into()),
            _ => Some(fields.with_text(literal(&words)).list(char::is_whitespace)),
        }
    };
    table.set_some("keep_fields", props.get("keepFields").and_then(kept));
    table.set_some("sender_ip_header", props.text("clientIPHeader"));
    table.set_some("sender_name_header", props.text("clientHostnameHeader"));
    if protocol == "tcp" {
        table.set_some("max_message_size", props.number("eventSize"));
        tls::add_server(props, table);
    }
}
