//! The settings that choose a file format, shared by the configuration and `load`'s flags.

use std::sync::Arc;

use logweir_orc::Compression;

use super::{Avro, AvroCodec, Codec, Format, Lines, Orc, SequenceFile, ValueClass};
use crate::settings::Section;
use crate::settings::values::{self, choice};
use crate::{Error, Result};

/// A format's settings as a user typed them. Each field has the name of its key.
#[derive(Debug, Clone, Default)]
pub struct FormatSettings {
    /// `orc` (the default), `parquet`, `text`, `avro` or `sequencefile`.
    pub format: Option<String>,
    /// The codec. The default is zstd for ORC and Parquet, and none for the others.
    pub compression: Option<String>,
    /// The size of ORC's stripes and Parquet's row groups. The default is 64 MiB.
    pub stripe_size: Option<String>,
    /// The columns that get bloom filters, in ORC and Parquet.
    pub bloom_filter_columns: Vec<String>,
    /// How a new Parquet table holds times: `int64` (the default) or `int96`.
    pub timestamps: Option<String>,
    /// Whether text has `{name=value, ...}` and a space before each body. The default is `false`.
    pub prepend_headers: Option<String>,
    /// Whether text has a line feed after each body. The default is `true`.
    pub append_newline: Option<String>,
    /// The class of a SequenceFile's values: `writable` (the default) or `text`.
    pub value_class: Option<String>,
}

impl FormatSettings {
    pub(crate) fn read(table: &mut Section<'_>) -> Result<Self> {
        Ok(Self {
            format: table.value("format", values::text)?,
            compression: table.value("compression", values::text)?,
            stripe_size: table.value("stripe_size", values::text)?,
            bloom_filter_columns: table.list("bloom_filter_columns")?,
            timestamps: table.value("timestamps", values::text)?,
            prepend_headers: table.value("prepend_headers", values::text)?,
            append_newline: table.value("append_newline", values::text)?,
            value_class: table.value("value_class", values::text)?,
        })
    }

    fn codec<T: Copy>(&self, codecs: &[(&str, T)]) -> Result<Option<T>> {
        read("compression", &self.compression, |text| choice(text, codecs))
    }

    fn hadoop_codec(&self) -> Result<Codec> {
        Ok(self.codec(&Codec::ALL.map(|codec| (codec.name(), codec)))?.unwrap_or_default())
    }

    fn stripe_bytes(&self) -> Result<Option<usize>> {
        read("stripe_size", &self.stripe_size, |text| values::size_from(text, 1 << 10))
    }

    /// A stray space would silently match no column.
    fn bloom_filter_names(&self) -> Result<Vec<String>> {
        let names = self.bloom_filter_columns.iter().map(|name| values::text(name.trim()));
        names
            .collect::<Result<_, _>>()
            .map_err(|problem| Error::setting("bloom_filter_columns", problem))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Orc,
    Parquet,
    Text,
    Avro,
    SequenceFile,
}

const KINDS: [(&str, Kind); 5] = [
    ("orc", Kind::Orc),
    ("parquet", Kind::Parquet),
    ("text", Kind::Text),
    ("avro", Kind::Avro),
    ("sequencefile", Kind::SequenceFile),
];

type Built = Result<Arc<dyn Format>>;

/// The format that the settings describe. A setting that the format lacks is refused.
pub fn format_named(settings: &FormatSettings) -> Result<Arc<dyn Format>> {
    let kind = read("format", &settings.format, |text| choice(text, &KINDS))?.unwrap_or(Kind::Orc);
    let columnar = &[Kind::Orc, Kind::Parquet][..];
    let owners = [
        ("stripe_size", settings.stripe_size.is_some(), columnar),
        ("bloom_filter_columns", !settings.bloom_filter_columns.is_empty(), columnar),
        ("timestamps", settings.timestamps.is_some(), &[Kind::Parquet]),
        ("prepend_headers", settings.prepend_headers.is_some(), &[Kind::Text]),
        ("append_newline", settings.append_newline.is_some(), &[Kind::Text]),
        ("value_class", settings.value_class.is_some(), &[Kind::SequenceFile]),
    ];
    let misplaced = owners.iter().find(|(_, is_given, kinds)| *is_given && !kinds.contains(&kind));
    if let Some((key, _, kinds)) = misplaced {
        let names = KINDS.iter().filter(|(_, kind)| kinds.contains(kind)).map(|(name, _)| *name);
        let names = names.collect::<Vec<_>>().join(" or ");
        return Err(Error::setting(key, format!("it needs the format {names}; leave it out")));
    }
    match kind {
        Kind::Orc => orc(settings),
        Kind::Parquet => parquet(settings),
        Kind::Text => text(settings),
        Kind::Avro => avro(settings),
        Kind::SequenceFile => sequence_file(settings),
    }
}

fn orc(settings: &FormatSettings) -> Built {
    use Compression::{Lz4, None, Snappy, Zlib, Zstd};
    let codecs = [("zstd", Zstd), ("zlib", Zlib), ("snappy", Snappy), ("lz4", Lz4), ("none", None)];
    let mut orc = Orc::default();
    orc.0.compression = settings.codec(&codecs)?.unwrap_or(orc.0.compression);
    orc.0.stripe_bytes = settings.stripe_bytes()?.unwrap_or(orc.0.stripe_bytes);
    orc.0.bloom_filter_columns = settings.bloom_filter_names()?;
    Ok(Arc::new(orc))
}

#[cfg(feature = "parquet")]
fn parquet(settings: &FormatSettings) -> Built {
    use super::ParquetCodec::{Gzip, Lz4, None, Snappy, Zstd};
    use super::{Parquet, TimeUnit};
    let codecs = [("zstd", Zstd), ("gzip", Gzip), ("snappy", Snappy), ("lz4", Lz4), ("none", None)];
    let units = [("int64", TimeUnit::Micros), ("int96", TimeUnit::Nanos)];
    let timestamps = read("timestamps", &settings.timestamps, |text| choice(text, &units))?;
    let default = Parquet::default();
    Ok(Arc::new(Parquet {
        codec: settings.codec(&codecs)?.unwrap_or(default.codec),
        row_group_bytes: settings.stripe_bytes()?.unwrap_or(default.row_group_bytes),
        bloom_filter_columns: settings.bloom_filter_names()?,
        timestamps: timestamps.unwrap_or(default.timestamps),
    }))
}

#[cfg(not(feature = "parquet"))]
fn parquet(_: &FormatSettings) -> Built {
    Err(Error::setting("format", "this build lacks Parquet; build with the feature `parquet`"))
}

fn text(settings: &FormatSettings) -> Built {
    let flag =
        |key, text| read(key, text, |text| choice(text, &[("true", true), ("false", false)]));
    let default = Lines::default();
    Ok(Arc::new(Lines {
        codec: settings.hadoop_codec()?,
        prepend_headers: flag("prepend_headers", &settings.prepend_headers)?
            .unwrap_or(default.prepend_headers),
        append_newline: flag("append_newline", &settings.append_newline)?
            .unwrap_or(default.append_newline),
    }))
}

fn avro(settings: &FormatSettings) -> Built {
    use AvroCodec::{Bzip2, Deflate, Null, Snappy, Zstandard};
    let codecs = [
        ("none", Null),
        ("deflate", Deflate),
        ("snappy", Snappy),
        ("bzip2", Bzip2),
        ("zstd", Zstandard),
        // Avro's own names for those that we spell as in the other formats.
        ("null", Null),
        ("zstandard", Zstandard),
    ];
    Ok(Arc::new(Avro(settings.codec(&codecs)?.unwrap_or_default())))
}

fn sequence_file(settings: &FormatSettings) -> Built {
    let classes = [("writable", ValueClass::Writable), ("text", ValueClass::Text)];
    let value_class = read("value_class", &settings.value_class, |text| choice(text, &classes))?;
    let format = SequenceFile {
        codec: settings.hadoop_codec()?,
        value_class: value_class.unwrap_or_default(),
    };
    format.encoder(&[]).map_err(|error| Error::setting("compression", error))?;
    Ok(Arc::new(format))
}

fn read<T>(
    key: &str,
    text: &Option<String>,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    text.as_deref().map(parse).transpose().map_err(|problem| Error::setting(key, problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The extension, or the refusal.
    fn outcome(line: &str) -> String {
        let value = |key: &str| {
            let mut pairs = line.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| *name == key).map(|(_, value)| value.to_owned())
        };
        let settings = FormatSettings {
            format: value("format"),
            compression: value("compression"),
            stripe_size: value("stripe_size"),
            bloom_filter_columns: value("bloom_filter_columns").into_iter().collect(),
            timestamps: value("timestamps"),
            prepend_headers: value("prepend_headers"),
            append_newline: value("append_newline"),
            value_class: value("value_class"),
        };
        format_named(&settings).map_or_else(|error| error.to_string(), |it| it.extension().into())
    }

    #[test]
    fn settings_choose_a_format_or_are_refused_by_name() {
        for (line, expected) in [
            ("", &[".orc"][..]),
            ("format=Text compression=LZOP append_newline=False", &[".txt.lzo"]),
            ("format=avro compression=zstandard", &[".avro"]),
            ("format=SequenceFile value_class=Text", &[".seq"]),
            ("format=sequence_file", &["format", "did you mean `sequencefile`?"]),
            ("format=text compression=bzip", &["compression", "did you mean `bzip2`?"]),
            ("format=avro compression=lz4", &["compression", "use one of: none, deflate"]),
            ("format=sequencefile compression=lzop", &["compression", "use lzo"]),
            ("format=text stripe_size=1MiB", &["stripe_size", "the format orc or parquet"]),
            ("format=avro bloom_filter_columns=id", &["bloom_filter_columns", "leave it out"]),
            ("bloom_filter_columns=", &["bloom_filter_columns", "empty"]),
            ("timestamps=int96", &["timestamps", "the format parquet"]),
            ("append_newline=true", &["append_newline", "the format text"]),
            ("format=text value_class=text", &["value_class", "the format sequencefile"]),
            ("format=text prepend_headers=1", &["prepend_headers", "true, false"]),
        ] {
            let outcome = outcome(line);
            assert!(expected.iter().all(|part| outcome.contains(part)), "{line}: {outcome}");
        }
    }
}
