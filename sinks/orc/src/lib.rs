//! Writes ORC files (format 0.12) from column buffers, and reads them back as JSON lines.
//!
//! ```
//! use logweir_orc::{Column, Options, Rows, Type, Values, Writer, bytes_to_json_lines};
//!
//! let Type::Struct(fields) = "struct<id:bigint,path:string>".parse()? else {
//!     unreachable!()
//! };
//! let columns = [
//!     Column { present: vec![true, true], values: Values::Integer(vec![7, 8]) },
//!     // A column may stop early. Its missing rows are null.
//!     Column { present: vec![true], values: Values::Bytes { ends: vec![2], data: b"/a".to_vec() } },
//! ];
//!
//! let mut file = Vec::new();
//! let mut writer = Writer::new(&fields, &Options::default())?;
//! writer.append(&[Rows { columns: &columns, selected: &[0, 1] }])?;
//! if writer.is_stripe_full() {
//!     writer.flush_stripe(&mut file)?;
//! }
//! writer.finish(&mut file)?;
//!
//! let mut lines = Vec::new();
//! bytes_to_json_lines(file, &mut lines)?;
//! assert_eq!(lines, b"{\"id\":7,\"path\":\"/a\"}\n{\"id\":8}\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod check;
mod column;
mod compression;
mod encode;
mod error;
mod footer;
mod parse;
mod read;
mod schema;
#[doc(hidden)]
pub mod short;
mod statistics;
mod timestamp;
mod writer;

pub use column::{Column, Rows, Values};
pub use compression::Compression;
pub use error::Error;
pub use footer::{Annotations, Attributes};
pub use parse::ParseTypeError;
#[doc(hidden)]
pub use read::batches;
pub use read::batches::is_panic_contained;
pub use read::{
    Summary, bytes_to_json_lines, inspect, read_fields, read_file_fields, write_json_lines,
};
pub use schema::{DEPTH_MAX, Field, Type};
pub use timestamp::Timestamp;
pub use writer::{Options, Writer};
