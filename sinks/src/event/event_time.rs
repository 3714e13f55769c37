//! Finds an event's time, which never depends on when the event is delivered.

use logweir_wal::Event;

use crate::common::error::excerpt;
use crate::common::time::{TimeReader, parse_epoch, to_unix_nanos};
use crate::event::json::Value;
use crate::event::template::Reference;
use crate::settings::{Section, values};
use crate::{Error, Result};

/// How a sink finds the time of an event, for time escapes such as `%Y` in its templates.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimeOptions {
    /// The field or header that holds an event's time. Default: the `timestamp` header, or else
    /// the time received.
    pub field: Option<String>,
    /// A `strptime` pattern for times that are neither ISO 8601 nor epoch numbers. Default: none.
    pub format: Option<String>,
    /// The zone of time escapes and of times that state none: an IANA name, an offset, or `local`
    /// for this machine's zone. Default: `UTC`.
    pub zone: String,
    /// Whether to ignore the `timestamp` header, and use the time received. Default: false.
    pub use_received_time: bool,
}

impl Default for TimeOptions {
    fn default() -> Self {
        Self { field: None, format: None, zone: "UTC".into(), use_received_time: false }
    }
}

impl TimeOptions {
    /// Reads the time keys of a sink's table.
    pub(crate) fn read(table: &mut Section<'_>) -> Result<Self> {
        let mut options = Self::default();
        table.set("time_field", &mut options.field, values::text)?;
        table.set("use_received_time", &mut options.use_received_time, values::boolean)?;
        table.set("time_format", &mut options.format, values::text)?;
        table.set("time_zone", &mut options.zone, values::text)?;
        Ok(options)
    }

    /// Refuses `field` together with `use_received_time`. Without this check, `field` wins.
    pub(crate) fn check_one_origin(&self) -> Result<()> {
        if self.use_received_time && self.field.is_some() {
            let problem = "`time_field` also says which time to use; remove one of them";
            return Err(Error::setting("use_received_time", problem));
        }
        Ok(())
    }
}

/// Checked [`TimeOptions`].
#[derive(Debug)]
pub(crate) struct EventTime {
    pub reader: TimeReader,
    pub field: Option<Reference>,
    /// Whether the `timestamp` header is preferred to the time received.
    pub reads_header: bool,
}

impl EventTime {
    pub(crate) fn new(options: &TimeOptions) -> Result<Self> {
        Ok(Self {
            reader: TimeReader::new(&options.zone, options.format.clone())?,
            field: options.field.as_deref().map(Reference::new),
            reads_header: !options.use_received_time,
        })
    }

    pub(crate) fn uses_fields(&self) -> bool {
        self.field.as_ref().is_some_and(|field| field.in_fields)
    }

    /// Nanoseconds since 1970, or why the event is a dead letter.
    #[inline]
    pub(crate) fn of(&self, event: &Event<'_>, fields: Option<Value<'_>>) -> Result<i64, String> {
        let received = event.received_unix_nanos();
        let read = |text| self.reader.read(text, received).and_then(to_unix_nanos);
        let unreadable = |name: &str, text| {
            let cause = self.reader.explain(text, received);
            format!("`{name}` holds {}, which {cause}", excerpt(text))
        };
        if let Some(field) = &self.field {
            let missing =
                || format!("the time field `{}` is missing; check its spelling", field.name);
            let text = field.look_up(event, fields).ok_or_else(missing)?;
            return read(text).ok_or_else(|| unreadable(&field.name, text));
        }
        let Some(text) = event.header("timestamp").filter(|_| self.reads_header) else {
            return Ok(received);
        };
        // This is Flume's header, in which even a small number means milliseconds.
        let as_millis = || {
            let is_no_epoch = parse_epoch(text.as_bytes()).is_none();
            text.parse::<i64>().ok().filter(|_| is_no_epoch)?.checked_mul(1_000_000)
        };
        read(text.as_bytes())
            .or_else(as_millis)
            .ok_or_else(|| unreadable("timestamp", text.as_bytes()))
    }
}
