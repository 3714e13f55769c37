//! Path templates: which folder and file-name prefix an event belongs under.

mod calendar;
mod escape;
mod host;
mod parse;
#[cfg(any(feature = "elasticsearch", feature = "kafka"))]
mod text;

use std::path::Path;
use std::time::Duration;

use jiff::tz::TimeZone;
use logweir_wal::Event;

use self::calendar::Calendar;
pub use self::host::Host;
#[cfg(any(feature = "elasticsearch", feature = "kafka"))]
pub(crate) use self::text::{Rendering, TextTemplate};
use crate::json::{Kind, Value};
use crate::store::split_url;
use crate::{Error, Result};

const FOLDER_NAME_BYTES_MAX: usize = 255;
/// Leaves room in a file's name for the rest of it.
const PREFIX_BYTES_MAX: usize = 160;

/// Names a value of an event: `name`, `field:name` or `header:name`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reference {
    pub name: String,
    pub in_fields: bool,
    in_headers: bool,
}

impl Reference {
    pub(crate) fn new(text: &str) -> Self {
        match text.split_once(':') {
            Some(("field", name)) => Self { name: name.into(), in_fields: true, in_headers: false },
            Some(("header", name)) => {
                Self { name: name.into(), in_fields: false, in_headers: true }
            }
            _ => Self { name: text.into(), in_fields: true, in_headers: true },
        }
    }

    #[inline]
    pub(crate) fn look_up<'a>(
        &self,
        event: &Event<'a>,
        fields: Option<Value<'a>>,
    ) -> Option<&'a [u8]> {
        let fields = fields.filter(|_| self.in_fields);
        let text = |field: Value<'a>| (field.kind() != Kind::Null).then(|| field.text());
        let header = || event.header(&self.name).filter(|_| self.in_headers).map(str::as_bytes);
        match fields.and_then(|fields| fields.find(&self.name)) {
            Some(field) => text(field).or_else(header),
            None => header().or_else(|| {
                text(
                    fields?
                        .children()
                        .find(|field| field.key().eq_ignore_ascii_case(self.name.as_bytes()))?,
                )
            }),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
enum Part {
    Literal(String),
    Time(char),
    Value(Reference),
    Host(Host),
}

/// One name between slashes.
#[derive(Debug, Clone, Default)]
struct Segment(Vec<Part>);

impl Segment {
    fn literal(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Part::Literal(text)] => Some(text),
            _ => None,
        }
    }

    fn partition_key(&self) -> Option<&str> {
        let Some(Part::Literal(text)) = self.0.first() else { return None };
        text.split_once('=').map(|(key, _)| key)
    }

    /// The member of the record that is behind `key=%{key}`.
    fn partition_field(&self, record: Option<&str>) -> Option<&str> {
        let [Part::Literal(text), Part::Value(reference)] = &self.0[..] else { return None };
        let name = record.map_or(Some(&*reference.name), |record| {
            reference.name.strip_prefix(record)?.strip_prefix('.')
        })?;
        (text.strip_suffix('=')?.eq_ignore_ascii_case(name) && reference.in_fields).then_some(name)
    }

    fn has_time(&self) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Time(_)))
    }

    fn ends_table(&self) -> bool {
        self.partition_key().is_some() || self.has_time()
    }
}

/// Where some events go.
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) struct Place {
    /// The absolute folder and the start of the files' names.
    pub stem: String,
    /// The absolute folder of the table.
    pub table: String,
    /// Whether a value was too long or reads back as null, so that the folder does not hold it.
    pub lossy: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period: Option<Period>,
}

/// The innermost folder that has a time in its name, and when that time ends.
#[derive(
    Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(crate) struct Period {
    pub folder: String,
    pub end_unix_nanos: i64,
}

#[derive(Debug)]
pub(crate) struct Template {
    /// The absolute folder that a relative path starts at, or a URL's scheme and host. Empty for
    /// an absolute path.
    base: String,
    /// The folders, then the file-name prefix.
    segments: Vec<Segment>,
    references: Vec<Reference>,
    calendar: Option<Calendar>,
    /// The segment that ends a period's folder, if periods are tracked.
    period_index: Option<usize>,
    /// What stands for a missing value, unless that is Hive's word.
    pub missing_value: Option<String>,
}

impl Template {
    pub(crate) fn new(
        path: &str,
        prefix: &str,
        base: &Path,
        zone: TimeZone,
        round: Option<Duration>,
    ) -> Result<Self> {
        let (base, path) = split_base(path, base)?;
        let mut segments =
            parse::segments(path).map_err(|problem| Error::setting("path", problem))?;
        let mut in_prefix =
            parse::segments(prefix).map_err(|problem| Error::setting("file_prefix", problem))?;
        in_prefix.extend(prefix.is_empty().then(Segment::default));
        let is_visible = |last: &Segment| !matches!(last.0.first(), Some(Part::Literal(text)) if text.starts_with(['.', '_']));
        if !in_prefix.last().is_some_and(is_visible) {
            return Err(Error::setting(
                "file_prefix",
                "readers skip a file whose name starts with `.` or `_`; start it with a letter",
            ));
        }
        segments.extend(in_prefix);
        let is_local = split_url(&base).is_none();
        if segments
            .iter()
            .skip_while(|segment| is_local && segment.literal().is_some())
            .any(|segment| segment.literal() == Some(".."))
        {
            return Err(Error::setting(
                "path",
                "`..` cannot follow an escape or stand in a URL; remove it",
            ));
        }

        let (mut references, mut escapes) = (Vec::new(), Vec::new());
        for part in segments.iter().flat_map(|segment| &segment.0) {
            match part {
                Part::Value(reference) => references.push(reference.clone()),
                Part::Time(escape) => escapes.push(*escape),
                Part::Literal(_) | Part::Host(_) => {}
            }
        }
        Ok(Self {
            base,
            segments,
            references,
            calendar: Calendar::new(&escapes, zone, round)?,
            period_index: None,
            missing_value: None,
        })
    }

    fn folders(&self) -> &[Segment] {
        &self.segments[..self.segments.len() - 1]
    }

    /// The folder under which every file lies.
    pub(crate) fn root(&self) -> String {
        let names = self.folders().iter().map_while(Segment::literal);
        let root = names.fold(self.base.clone(), |path, name| path + "/" + name);
        if root.is_empty() { "/".into() } else { root }
    }

    /// The folders below the root, as they were written.
    pub(crate) fn pattern(&self) -> String {
        let below = self.folders().iter().skip_while(|segment| segment.literal().is_some());
        let spell = |part: &Part| match part {
            Part::Literal(text) => text.replace('%', "%%"),
            Part::Time(escape) => format!("%{escape}"),
            Part::Value(reference) => format!("%{{{}}}", reference.name),
            Part::Host(host) => format!("%[{}]", host.word()),
        };
        below
            .map(|segment| segment.0.iter().map(spell).collect::<String>())
            .collect::<Vec<_>>()
            .join("/")
    }

    pub(crate) fn has_colon(&self) -> bool {
        self.segments.iter().flat_map(|segment| &segment.0).any(|part| match part {
            Part::Literal(text) => text.contains(':'),
            other => *other == Part::Time('c'),
        })
    }

    pub(crate) fn uses_time(&self) -> bool {
        self.calendar.is_some()
    }

    pub(crate) fn uses_fields(&self) -> bool {
        self.references.iter().any(|reference| reference.in_fields)
    }

    /// The names that readers turn into columns of their own.
    pub(crate) fn partition_keys(&self) -> Vec<String> {
        self.folders().iter().filter_map(Segment::partition_key).map(Into::into).collect()
    }

    /// The fields whose values the folders hold under the same name.
    pub(crate) fn partition_fields(&self, record: Option<&str>) -> Vec<String> {
        self.folders()
            .iter()
            .filter_map(|segment| segment.partition_field(record))
            .map(Into::into)
            .collect()
    }

    /// The folders that name a table, and those below it.
    fn split_at_table(&self) -> (&[Segment], &[Segment]) {
        self.folders()
            .split_at(self.folders().iter().take_while(|segment| !segment.ends_table()).count())
    }

    /// Where a table's path starts, and each name after that. `None` stands for one that varies.
    pub(crate) fn table_names(&self) -> (&str, Vec<Option<&str>>) {
        (&self.base, self.split_at_table().0.iter().map(Segment::literal).collect())
    }

    /// Whether the folder this many levels below a table is there, and not `key=value`.
    pub(crate) fn has_plain_folder_at(&self, depth: usize) -> bool {
        self.split_at_table().1.get(depth).is_some_and(|segment| segment.partition_key().is_none())
    }

    pub(crate) fn has_plain_folders(&self) -> bool {
        (0..self.segments.len()).any(|depth| self.has_plain_folder_at(depth))
    }

    /// Makes every place say which time partition it lies in.
    pub(crate) fn track_periods(&mut self) -> Result<()> {
        let problem = || {
            Error::setting(
                "success_marker",
                "it marks time partitions, and the path has none; add one such as `dt=%Y-%m-%d`",
            )
        };
        self.period_index =
            Some(self.folders().iter().rposition(Segment::has_time).ok_or_else(problem)?);
        Ok(())
    }

    fn period(&self, folder: &str, unix_nanos: i64) -> Option<Period> {
        let parts = self.folders().iter().flat_map(|segment| &segment.0);
        let escapes: Vec<_> = parts
            .filter_map(|part| if let Part::Time(escape) = part { Some(*escape) } else { None })
            .collect();
        Some(Period {
            folder: folder.into(),
            end_unix_nanos: self.calendar.as_ref()?.next_change(&escapes, unix_nanos),
        })
    }

    /// Writes bytes that are equal only for events with the same place. Much cheaper than
    /// [`place`](Self::place), so callers cache by it.
    #[inline]
    pub(crate) fn write_key(
        &self,
        event: &Event<'_>,
        fields: Option<Value<'_>>,
        unix_nanos: i64,
        key: &mut Vec<u8>,
    ) {
        if let Some(calendar) = &self.calendar {
            calendar.write_key(unix_nanos, key);
        }
        for reference in &self.references {
            // No UTF-8 text holds these two bytes.
            key.extend_from_slice(reference.look_up(event, fields).unwrap_or(&[0xfe]));
            key.push(0xff);
        }
    }

    pub(crate) fn place(
        &self,
        event: &Event<'_>,
        fields: Option<Value<'_>>,
        unix_nanos: i64,
    ) -> Place {
        let (mut stem, mut table, mut lossy, mut period) = (self.base.clone(), None, false, None);
        for (index, segment) in self.segments.iter().enumerate() {
            let is_prefix = index == self.folders().len();
            if is_prefix || segment.ends_table() {
                table.get_or_insert_with(|| stem.clone());
            }
            let mut name = String::new();
            for part in &segment.0 {
                match (part, &self.calendar) {
                    (Part::Literal(text), _) => name.push_str(text),
                    (Part::Time(escape), Some(calendar)) => {
                        calendar.write(*escape, unix_nanos, &mut name)
                    }
                    (Part::Time(_), None) => {}
                    (Part::Host(host), _) => escape::write_value(&host.look_up(), &mut name),
                    (Part::Value(reference), _) => {
                        let value = reference.look_up(event, fields).unwrap_or_default();
                        match self.missing_value.as_deref().filter(|_| value.is_empty()) {
                            Some("") => {}
                            Some(text) => escape::write_value(text, &mut name),
                            None => escape::write_value(&String::from_utf8_lossy(value), &mut name),
                        }
                        lossy |=
                            reference.look_up(event, fields).is_some_and(escape::reads_as_missing);
                    }
                }
            }
            if self.missing_value.is_some() && matches!(segment.0.first(), Some(Part::Value(_))) {
                match name.is_empty() && !is_prefix {
                    true => continue,
                    false => escape::keep_visible(&mut name),
                }
            }
            lossy |= escape::shorten(
                &mut name,
                if is_prefix { PREFIX_BYTES_MAX } else { FOLDER_NAME_BYTES_MAX },
            );
            stem = stem + "/" + &name;
            if Some(index) == self.period_index {
                period = self.period(&stem, unix_nanos);
            }
        }
        Place { stem, table: table.unwrap_or_default(), lossy, period }
    }
}

/// Where a path starts, and the rest of it.
fn split_base<'a>(path: &'a str, base_dir: &Path) -> Result<(String, &'a str)> {
    let refuse = |problem| Err(Error::setting("path", problem));
    let Some((address, rest)) = split_url(path) else {
        return match path {
            "" => refuse("it is empty; give a folder such as `out/dt=%Y-%m-%d`"),
            _ if path.starts_with('/') => Ok((String::new(), path)),
            _ => Ok((absolute_text(base_dir)?.trim_end_matches('/').into(), path)),
        };
    };
    let (scheme, host) = address.split_once("://").unwrap_or_default();
    match (scheme.to_ascii_lowercase().as_str(), host) {
        ("file", "") => Ok((String::new(), rest)),
        _ if host.contains('@') => {
            refuse("it would put a secret into logs; use the store's settings")
        }
        _ if host.contains('%') => {
            refuse("a host or a bucket cannot have escapes; put them further on")
        }
        ("s3" | "s3a", "") => refuse("it has no bucket; write `s3://bucket/folder`"),
        (scheme, host) => Ok((format!("{scheme}://{host}"), rest)),
    }
}

/// Stores name files with text, since not all of them are file systems.
pub(crate) fn absolute_text(path: &Path) -> Result<String> {
    let absolute = std::path::absolute(Path::new(".").join(path))
        .map_err(|error| Error::setting("path", error))?;
    let not_text =
        |path| Error::setting("path", format!("the folder {path:?} is not UTF-8; rename it"));
    absolute.into_os_string().into_string().map_err(not_text)
}

/// Makes any name safe as a folder's.
pub(crate) fn folder_name(name: &str) -> String {
    let mut escaped = String::new();
    escape::write_value(name, &mut escaped);
    escape::shorten(&mut escaped, FOLDER_NAME_BYTES_MAX);
    escaped
}

#[cfg(test)]
mod tests;
