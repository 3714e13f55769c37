//! The flags that say how input files are decoded and written, for `load` and `schema`.

use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use logweir::Error;
use logweir::cli::quote_arguments;
use logweir::load::Destination;
use logweir::sinks::internal::{FormatKeys, delimiter_named};
use logweir::sinks::settings::values::choice;
use logweir::sinks::store::{StoreOptions, store_options};
use logweir::sinks::{Decode, FileSinkOptions, MetastoreOptions, OnMismatch};
use serde::Serialize;

/// The help for each of [`Decode::NAMED`].
const DECODE_HELP: [&str; 4] = [
    "One JSON object, whose fields become columns",
    "One line, in the columns time, body and headers",
    "One line, split by --pattern",
    "One line of CSV or the like",
];
/// The help for each of [`OnMismatch::NAMED`].
const MISMATCH_HELP: [&str; 3] =
    ["Keep it as JSON in the column _rescued", "Make its event a dead letter", "Drop it"];

#[derive(Args, Default)]
pub(crate) struct StoreFlags {
    /// For a URL: a setting as in a configuration, such as user=etl; may be repeated
    #[arg(long = "store", value_name = "KEY=VALUE")]
    settings: Vec<String>,
}

impl StoreFlags {
    pub(crate) fn options_for(&self, path: &str) -> Result<StoreOptions, Error> {
        store_options(path, &self.settings).map_err(|error| name_flag(error.into()))
    }

    /// These flags and `--catalog`, quoted for a shell.
    pub(crate) fn spelled_with(&self, catalog: &str) -> String {
        let settings = self.settings.iter().flat_map(|setting| ["--store", setting]);
        quote_arguments(&Vec::from_iter(["--catalog", catalog].into_iter().chain(settings)))
    }

    /// The options for a table in a catalog, after `edit`. `partition` is for a new table.
    #[cfg(feature = "iceberg")]
    pub(crate) fn table_options(
        &self,
        (catalog, table): (&str, &str),
        partition: Option<Vec<String>>,
        edit: impl FnOnce(&mut FileSinkOptions) -> Result<(), Error>,
    ) -> Result<FileSinkOptions, Error> {
        let mut options = logweir::sinks::iceberg::table_options(catalog, table, &self.settings)?;
        options.partition = partition;
        edit(&mut options.files)?;
        Ok(options.try_into()?)
    }

    #[cfg(not(feature = "iceberg"))]
    pub(crate) fn table_options(
        &self,
        _: (&str, &str),
        _: Option<Vec<String>>,
        _: impl FnOnce(&mut FileSinkOptions) -> Result<(), Error>,
    ) -> Result<FileSinkOptions, Error> {
        Err(Error::setting("catalog", "this build lacks it; build with the feature `iceberg`"))
    }
}

#[derive(Args)]
pub(crate) struct SinkFlags {
    /// For an Iceberg table: a folder, local or on HDFS, or the URL of a REST catalog
    #[arg(long, value_name = "CATALOG")]
    pub catalog: Option<String>,
    /// For a new Iceberg table: such as 'day(ts),bucket(16,id),service', or none [default: the day of --time-field]
    #[arg(long, value_name = "TERMS", requires = "catalog")]
    partition: Vec<String>,
    /// For a Hive Metastore: a setting as in a configuration, such as uris=thrift://hms:9083 and table=logs.web; may be repeated
    #[arg(long, value_name = "KEY=VALUE", conflicts_with = "catalog")]
    metastore: Vec<String>,
    /// An ORC type such as 'struct<id:bigint,ts:timestamp>' [default: inferred]
    #[arg(long, value_name = "TYPE")]
    schema: Option<String>,
    /// The type of one field, such as order.price=double, while the others are inferred; may be repeated
    #[arg(long = "type", value_name = "NAME=TYPE", value_parser = name_and_type)]
    types: Vec<(String, String)>,
    /// The most columns that inference gives a table, nested ones included [default: 1000]
    #[arg(long, value_name = "COUNT")]
    max_columns: Option<usize>,
    /// The field that holds each event's time [default: the time of loading]
    #[arg(long, value_name = "NAME")]
    time_field: Option<String>,
    /// A strptime pattern, for times that are neither ISO 8601 nor epoch numbers
    #[arg(long, value_name = "PATTERN")]
    time_format: Option<String>,
    /// The zone of the path's time escapes, and of times that state none
    #[arg(long, value_name = "ZONE", default_value = "UTC")]
    time_zone: String,
    /// The encoding of files without a byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,
    /// How each event is read
    #[arg(long, ignore_case = true, default_value = "json", value_parser = one_of(Decode::NAMED, DECODE_HELP))]
    decode: Decode,
    /// For json: the field that holds the columns, such as data [default: the whole event]
    #[arg(long, value_name = "NAME")]
    record: Option<String>,
    /// For regex: a regular expression whose named groups are the fields
    #[arg(long, value_name = "REGEX")]
    pattern: Option<String>,
    /// For delimited: the names of a line's values, separated by commas [default: the first line]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    fields: Vec<String>,
    /// For delimited: one character, or tab
    #[arg(long, value_name = "CHARACTER", default_value = ",", value_parser = delimiter_named)]
    delimiter: u8,
    /// For regex and delimited: a value that means null; may be repeated [default: nothing, and -]
    #[arg(long = "null-value", value_name = "TEXT", allow_hyphen_values = true)]
    null_values: Vec<String>,
    /// What happens to a field that has no column or does not fit it
    #[arg(long, ignore_case = true, default_value = "rescue", value_name = "POLICY", value_parser = one_of(OnMismatch::NAMED, MISMATCH_HELP))]
    on_mismatch: OnMismatch,
    #[command(flatten)]
    format: FormatFlags,
    #[command(flatten)]
    pub store: StoreFlags,
}

// Each field has the name of a key of the file sink, and goes to that key's reader as text.
#[derive(Args, Serialize)]
struct FormatFlags {
    /// orc, parquet, text, avro or sequencefile [default: orc, or parquet with --catalog]
    #[arg(long)]
    format: Option<String>,
    /// Such as none, gzip, snappy, lz4 or zstd [default: zstd for ORC and Parquet, or else none]
    #[arg(long, value_name = "CODEC")]
    compression: Option<String>,
    /// The size of ORC's stripes and Parquet's row groups [default: 64MiB]
    #[arg(long, value_name = "SIZE")]
    stripe_size: Option<String>,
    /// For ORC and Parquet: the columns that get bloom filters, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    bloom_filter_columns: Vec<String>,
    /// For a new Parquet table: int64, or int96 for Hive 3 and older [default: int64]
    #[arg(long, value_name = "TYPE")]
    timestamps: Option<String>,
    /// For text: whether each body follows its headers, as {name=value} [default: false]
    #[arg(long, value_name = "BOOL")]
    prepend_headers: Option<String>,
    /// For text: whether a line feed follows each body [default: true]
    #[arg(long, value_name = "BOOL")]
    append_newline: Option<String>,
    /// For SequenceFile: writable or text [default: writable]
    #[arg(long, value_name = "CLASS")]
    value_class: Option<String>,
}

impl FormatFlags {
    fn keys(&self) -> FormatKeys {
        let (flags, mut keys) = (serde_json::json!(self), FormatKeys::default());
        for (key, value) in flags.as_object().into_iter().flatten() {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            for text in values.iter().filter_map(|value| value.as_str()) {
                keys.add(key, text);
            }
        }
        keys
    }
}

/// Parses the same names as a configuration does, and lists them with their `help`.
fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    named: [(&'static str, T); N],
    help: [&'static str; N],
) -> impl TypedValueParser<Value = T> {
    let values = named.iter().zip(help).map(|(it, help)| PossibleValue::new(it.0).help(help));
    PossibleValuesParser::new(values).try_map(move |name| choice(&name, &named))
}

fn name_and_type(text: &str) -> Result<(String, String), &'static str> {
    let (name, ty) = text.rsplit_once('=').ok_or("give a field and a type, as in price=double")?;
    Ok((name.trim().into(), ty.trim().into()))
}

/// The terms of all `--partition` flags, if any is given.
fn partition_terms(flags: &[String]) -> Option<Vec<String>> {
    let mut terms = Vec::new();
    for flag in flags.iter().filter(|flag| !flag.trim().eq_ignore_ascii_case("none")) {
        // A comma between brackets, as in `bucket(16,id)`, is part of its term.
        let mut is_inside = false;
        let ends_term = |symbol| {
            is_inside = symbol == '(' || (is_inside && symbol != ')');
            symbol == ',' && !is_inside
        };
        terms.extend(flag.split(ends_term).map(|term| term.trim().to_owned()));
    }
    (!flags.is_empty()).then_some(terms)
}

impl SinkFlags {
    /// An index if `to` is like `http://host:9200/INDEX`, and otherwise files or a catalog's table.
    pub(crate) fn into_destination(self, to: String) -> Result<Destination, Error> {
        #[cfg(feature = "elasticsearch")]
        if self.catalog.is_none()
            && ["http://", "https://"].iter().any(|scheme| to.to_lowercase().starts_with(scheme))
        {
            return self.into_index(&to);
        }
        Ok(self.into_options(to)?.into())
    }

    #[cfg(feature = "elasticsearch")]
    fn into_index(self, url: &str) -> Result<Destination, Error> {
        let for_files = [
            ("decode", matches!(self.decode, Decode::Regex | Decode::Delimited)),
            ("schema", self.schema.is_some()),
            ("types", !self.types.is_empty()),
            ("max_columns", self.max_columns.is_some()),
            ("metastore", !self.metastore.is_empty()),
            ("record", self.record.is_some()),
            ("format", self.format.format.as_ref().is_some_and(|format| format != "orc")),
            ("compression", self.format.compression.is_some()),
        ];
        if let Some((key, _)) = for_files.into_iter().find(|(_, is_given)| *is_given) {
            let problem = "that is for files; an index takes JSON or text as it is";
            return Err(Error::setting(key, problem));
        }
        let mut index = logweir::sinks::elasticsearch::index_options(url, &self.store.settings)?;
        // Refuses the flags of other formats.
        self.format.keys().build()?;
        index.time.field = self.time_field.or(index.time.field);
        index.time.format = self.time_format.or(index.time.format);
        if self.time_zone != "UTC" {
            index.time.zone = self.time_zone;
        }
        Ok(Destination::Index { options: index.into(), is_text: self.decode == Decode::Text })
    }

    /// `to` is a path, or with `--catalog` a table's name.
    pub(crate) fn into_options(mut self, to: String) -> Result<FileSinkOptions, Error> {
        let store = std::mem::take(&mut self.store);
        if let Some(catalog) = self.catalog.take() {
            self.format.format.get_or_insert("parquet".into());
            let partition = partition_terms(&self.partition);
            return store.table_options((&catalog, &to), partition, |sink| self.apply(sink));
        }
        let mut sink = FileSinkOptions::new(to);
        sink.store_options = store.options_for(&sink.path)?;
        self.apply(&mut sink).map(|()| sink)
    }

    fn apply(self, sink: &mut FileSinkOptions) -> Result<(), Error> {
        let mut format = self.format.keys();
        sink.metastore = MetastoreOptions::from_pairs(&self.metastore)?;
        if sink.metastore.is_some() {
            format.prefer_codec_for_hive();
        }
        sink.format = format.build()?;
        sink.time.field = self.time_field;
        sink.time.format = self.time_format;
        sink.time.zone = self.time_zone;
        sink.tables.schema = self.schema;
        sink.tables.types = self.types.into_iter().collect();
        sink.tables.columns_max = self.max_columns.unwrap_or(sink.tables.columns_max);
        sink.tables.on_mismatch = self.on_mismatch;
        sink.decoding.decode = self.decode;
        sink.decoding.record = self.record;
        sink.decoding.pattern = self.pattern;
        sink.decoding.delimiter = self.delimiter;
        sink.decoding.fields = self.fields.iter().map(|name| name.trim().into()).collect();
        if !self.null_values.is_empty() {
            sink.decoding.null_values = self.null_values;
            sink.decoding.keeps_null_like_text = false;
        }
        Ok(())
    }
}

/// Rewrites an error of the library, which names keys and options, to name the command's flags.
pub(crate) fn name_flag(error: Error) -> Error {
    let (key, problem) = match error {
        Error::Setting { key, problem } => (key, problem),
        Error::Invalid(problem) => return Error::Invalid(with_flags(problem)),
        Error::Input { place, problem } => {
            return Error::Input { place, problem: with_flags(problem) };
        }
        other => return other,
    };
    let key = match key.as_str() {
        flag if flag.starts_with("--") => key,
        "path" | "table" | "index" | "endpoints" => "--to".into(),
        _ if key.starts_with("metastore.") => format!("--{}", key.replace('.', " ")),
        "types" => "--type".into(),
        "id" | "routing" | "pipeline" | "version" | "action" => format!("--store {key}"),
        "location" | "prefix" | "token" | "oauth2" | "aws" | "headers" => format!("--store {key}"),
        _ => format!("--{}", key.replace('_', "-")),
    };
    Error::Setting { key, problem }
}

fn with_flags(mut message: String) -> String {
    for option in ["again", "data_dir", "delimiter", "fields"] {
        let flag = format!("--{}", option.replace('_', "-"));
        message = message.replace(&format!("the option `{option}`"), &flag);
    }
    message
}
