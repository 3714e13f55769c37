//! The keys that choose a file format, from a configuration or from the flags of `load`.

use std::collections::BTreeMap;
use std::sync::Arc;

use logweir_orc::Compression;

use super::{Avro, AvroCodec, Codec, Format, Lines, Orc, SequenceFile, ValueClass};
use crate::settings::Section;
use crate::settings::values::{self, choice};
use crate::{Error, Result};

const FORMATS: [(&str, Build); 5] = [
    ("orc", orc),
    ("parquet", parquet),
    ("text", text),
    ("avro", avro),
    ("sequencefile", sequence_file),
];

/// Each key, and the formats that have it unless all do.
const KEYS: [(&str, &[&str]); 8] = [
    ("format", &[]),
    ("compression", &[]),
    ("stripe_size", &["orc", "parquet"]),
    (BLOOM_FILTER_COLUMNS, &["orc", "parquet"]),
    ("timestamps", &["parquet"]),
    ("prepend_headers", &["text"]),
    ("append_newline", &["text"]),
    ("value_class", &["sequencefile"]),
];
/// The only key that takes a list.
const BLOOM_FILTER_COLUMNS: &str = "bloom_filter_columns";

type Build = fn(&FormatKeys) -> Built;
type Built = Result<Arc<dyn Format>>;

/// A format's keys, with their values as a user typed them.
#[derive(Debug, Clone, Default)]
pub struct FormatKeys(BTreeMap<String, Vec<String>>);

impl FormatKeys {
    pub(crate) fn read(table: &mut Section<'_>) -> Result<Self> {
        let mut keys = Self::default();
        for (key, _) in KEYS {
            let texts = match key {
                BLOOM_FILTER_COLUMNS => table.list(key)?,
                _ => Vec::from_iter(table.value(key, values::text)?),
            };
            keys.0.insert(key.into(), texts);
        }
        Ok(keys)
    }

    /// Gives `key` a value, or its list another item.
    pub fn add(&mut self, key: &str, text: &str) -> &mut Self {
        self.0.entry(key.into()).or_default().push(text.into());
        self
    }

    /// Unless a codec is given, chooses one that Hive 3 reads. It has no zstd.
    pub fn prefer_codec_for_hive(&mut self) {
        let codec = match self.choice("format", &[("orc", "zlib"), ("parquet", "snappy")]) {
            Ok(codec) if self.texts("compression").is_empty() => codec.unwrap_or("zlib"),
            _ => return,
        };
        self.add("compression", codec);
    }

    /// The format that the keys describe, which is ORC by default. A key that it lacks is refused.
    pub fn build(&self) -> Built {
        let formats = FORMATS.map(|format| (format.0, format));
        let (name, build) = self.choice("format", &formats)?.unwrap_or(FORMATS[0]);
        for (key, owners) in KEYS {
            if !(self.texts(key).is_empty() || owners.is_empty() || owners.contains(&name)) {
                let problem = format!("it needs the format {}; leave it out", owners.join(" or "));
                return Err(Error::setting(key, problem));
            }
        }
        build(self)
    }

    /// Chooses the format, unless the keys have.
    #[doc(hidden)]
    pub fn or_format(mut self, name: &str) -> Self {
        if self.texts("format").is_empty() {
            self.add("format", name);
        }
        self
    }

    fn texts(&self, key: &str) -> &[String] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    fn parse<T>(&self, key: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Vec<T>> {
        let parse = |text: &String| parse(text).map_err(|problem| Error::setting(key, problem));
        self.texts(key).iter().map(parse).collect()
    }

    fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        Ok(self.parse(key, |text| choice(text, choices))?.pop())
    }

    fn hadoop_codec(&self) -> Result<Codec> {
        let codecs = Codec::ALL.map(|codec| (codec.name(), codec));
        Ok(self.choice("compression", &codecs)?.unwrap_or_default())
    }

    fn stripe_bytes(&self) -> Result<Option<usize>> {
        Ok(self.parse("stripe_size", |text| values::size_from(text, 1 << 10))?.pop())
    }

    /// Trimmed, since a stray space would silently match no column.
    fn bloom_filter_names(&self) -> Result<Vec<String>> {
        self.parse(BLOOM_FILTER_COLUMNS, |name| values::text(name.trim()))
    }
}

fn orc(keys: &FormatKeys) -> Built {
    use Compression::{Lz4, None, Snappy, Zlib, Zstd};
    let codecs = [("zstd", Zstd), ("zlib", Zlib), ("snappy", Snappy), ("lz4", Lz4), ("none", None)];
    let mut orc = Orc::default();
    orc.0.compression = keys.choice("compression", &codecs)?.unwrap_or(orc.0.compression);
    orc.0.stripe_bytes = keys.stripe_bytes()?.unwrap_or(orc.0.stripe_bytes);
    orc.0.bloom_filter_columns = keys.bloom_filter_names()?;
    Ok(Arc::new(orc))
}

#[cfg(feature = "parquet")]
fn parquet(keys: &FormatKeys) -> Built {
    use super::ParquetCodec::{Gzip, Lz4, None, Snappy, Zstd};
    use super::{Parquet, TimeUnit};
    let codecs = [("zstd", Zstd), ("gzip", Gzip), ("snappy", Snappy), ("lz4", Lz4), ("none", None)];
    let units = [("int64", TimeUnit::Micros), ("int96", TimeUnit::Nanos)];
    let default = Parquet::default();
    Ok(Arc::new(Parquet {
        timestamps: keys.choice("timestamps", &units)?.unwrap_or(default.timestamps),
        codec: keys.choice("compression", &codecs)?.unwrap_or(default.codec),
        row_group_bytes: keys.stripe_bytes()?.unwrap_or(default.row_group_bytes),
        bloom_filter_columns: keys.bloom_filter_names()?,
    }))
}

#[cfg(not(feature = "parquet"))]
fn parquet(_: &FormatKeys) -> Built {
    Err(Error::setting("format", "this build lacks Parquet; build with the feature `parquet`"))
}

fn text(keys: &FormatKeys) -> Built {
    let flag = |key| keys.choice(key, &[("true", true), ("false", false)]);
    let default = Lines::default();
    Ok(Arc::new(Lines {
        codec: keys.hadoop_codec()?,
        prepend_headers: flag("prepend_headers")?.unwrap_or(default.prepend_headers),
        append_newline: flag("append_newline")?.unwrap_or(default.append_newline),
    }))
}

fn avro(keys: &FormatKeys) -> Built {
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
    Ok(Arc::new(Avro(keys.choice("compression", &codecs)?.unwrap_or_default())))
}

fn sequence_file(keys: &FormatKeys) -> Built {
    let classes = [("writable", ValueClass::Writable), ("text", ValueClass::Text)];
    let value_class = keys.choice("value_class", &classes)?.unwrap_or_default();
    let format = SequenceFile { codec: keys.hadoop_codec()?, value_class };
    format.encoder(&[]).map_err(|error| Error::setting("compression", error))?;
    Ok(Arc::new(format))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The extension, or the refusal.
    fn outcome(line: &str) -> String {
        let mut keys = FormatKeys::default();
        for (key, text) in line.split(' ').filter_map(|pair| pair.split_once('=')) {
            keys.add(key, text);
        }
        keys.build().map_or_else(|error| error.to_string(), |it| it.extension().into())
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
