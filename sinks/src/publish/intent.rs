//! The intents that the publisher stores in the log, one for each file.

use std::sync::Arc;

use logweir_wal::{Consumer, Intent};
use serde::{Deserialize, Serialize};

use super::decode;
use super::home::FileHome;
use crate::event::template::FilePlacement;
use crate::{Error, Result};
use serde_json::value::RawValue;

/// The note of an intent, stored as JSON. The intent's name is the file's final path.
#[derive(Serialize, Deserialize)]
pub(crate) struct IntentNote {
    pub(super) temporary: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) receipt: String,
    /// Whether another writer may have picked the same final name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) contested: bool,
    pub bytes: u64,
    #[serde(rename = "detail")]
    pub content: FileContent,
}

/// What a file holds.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FileContent {
    Events {
        place: FilePlacement,
        layout: String,
    },
    /// A data file of a table in a catalog. Its events are delivered only once the table lists it.
    DataFile {
        table: String,
        layout: String,
        entry: Box<RawValue>,
    },
    DeadLetters {
        first_reason: String,
    },
}

/// A file that has an intent.
pub(crate) struct IntendedFile {
    pub intent: Arc<Intent>,
    /// The final path. It differs from the intent's name if the file was moved with the log.
    pub path: String,
    pub note: IntentNote,
    /// Why the intent is withdrawn, if it is. The sink must then deliver the events again.
    pub loss: Option<Error>,
}

impl IntendedFile {
    /// `None` for an intent that a sink has recorded for its own purposes.
    pub(super) fn of(intent: Arc<Intent>, log: &Consumer) -> Result<Option<Self>> {
        let Ok(mut note) = decode::<IntentNote>(&intent.note, log) else { return Ok(None) };
        let home = match note.content {
            FileContent::Events { .. } | FileContent::DataFile { .. } => FileHome::Destination,
            FileContent::DeadLetters { .. } => FileHome::Log,
        };
        note.temporary = home.locate(&note.temporary, log)?;
        Ok(Some(Self { path: home.locate(&intent.name, log)?, intent, note, loss: None }))
    }
}

/// For a sink that records no intents of its own: fails if an earlier sink of another type has left
/// any. Nothing would resolve them, so they would hold the log for ever.
pub(crate) fn refuse_foreign_intents(log: &Consumer) -> Result<()> {
    for intent in log.intents() {
        decode::<IntentNote>(&intent.note, log)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_are_stored_as_released() {
        for stored in [
            r#"{"temporary":"/l/.d.tmp","bytes":7,"detail":{"dead_letters":{"first_reason":"bad"}}}"#,
            r#"{"temporary":"/o/.p.tmp","receipt":"r","contested":true,"bytes":7,"detail":{"events":{"place":{"stem":"/o/p","table":"/o","lossy":false},"layout":".orc Json "}}}"#,
        ] {
            let note: IntentNote = serde_json::from_str(stored).unwrap();
            assert_eq!(serde_json::to_string(&note).unwrap(), stored);
        }
    }
}
