//! The keys of a source of type `syslog`.

use std::sync::Arc;

use logweir_sinks::settings::{Section, values};

use super::{SyslogField, SyslogFormat, SyslogOptions, SyslogParser, SyslogProtocol, SyslogSource};
use crate::source::shared::lines::keys::sender_headers;
use crate::source::{SourceSettings, opener};
use crate::{Result, listener};

const PROTOCOLS: &[(&str, SyslogProtocol)] =
    &[("both", SyslogProtocol::Both), ("tcp", SyslogProtocol::Tcp), ("udp", SyslogProtocol::Udp)];
const PARSERS: &[(&str, SyslogParser)] =
    &[("standard", SyslogParser::Standard), ("multiport", SyslogParser::Multiport)];
const FIELDS: &[(&str, SyslogField)] = &[
    ("all", SyslogField::All),
    ("priority", SyslogField::Priority),
    ("version", SyslogField::Version),
    ("timestamp", SyslogField::Timestamp),
    ("hostname", SyslogField::Hostname),
];

pub(crate) fn read(table: &mut Section<'_>) -> Result<Arc<dyn SourceSettings>> {
    let mut options =
        SyslogOptions { sender_headers: sender_headers(table)?, ..Default::default() };
    table.set("protocol", &mut options.protocol, |text| values::choice(text, PROTOCOLS))?;
    table.set("max_message_size", &mut options.message_bytes_max, |text| {
        values::size_from::<usize>(text, 1)
    })?;
    for field in table.list("keep_fields")? {
        let field = values::choice(&field, FIELDS);
        options.keep_fields.push(field.map_err(|problem| table.error("keep_fields", problem))?);
    }
    table.set("parser", &mut options.parser, |text| values::choice(text, PARSERS))?;
    table.set("time_zone", &mut options.time_zone, values::text)?;
    table.set("encoding", &mut options.encoding, values::text)?;
    if let Some(ports) = table.table("port_encodings")? {
        for (port, label) in ports.entries()? {
            let port = port.parse().map_err(|_| ports.error(&port, "the key must be a port"))?;
            options.port_encodings.insert(port, label);
        }
    }
    table.set("pattern", &mut options.pattern, values::text)?;
    table.set("time_format", &mut options.time_format, values::text)?;
    listener::keys::read(table, &mut options.listener)?;
    let addresses = listener::keys::finish_with_addresses(table)?;
    SyslogFormat::new(&options)?;
    let protocol = match options.chosen_protocol() {
        SyslogProtocol::Tcp => "TCP",
        SyslogProtocol::Both => "TCP and UDP",
        SyslogProtocol::Udp => "UDP",
    };
    let origin = format!("syslog on {protocol} {}", addresses.join(", "));
    Ok(opener(origin, move || SyslogSource::bind(&addresses, options.clone())))
}
