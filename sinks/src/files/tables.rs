//! Keeps the sink's schemas in step with its tables.

use super::existing;
use super::intake::Intake;
use super::options::Settings;
use crate::Result;

impl Intake {
    /// Starts a table that is new to us from its existing files, and says whether it was new.
    pub(super) fn adopt(&mut self, table: &str, settings: &Settings) -> Result<bool> {
        let is_new = self.catalog.is_new(table) && self.catalog.refusal(table).is_none();
        if is_new {
            self.catalog.adopt(table, existing::fields(&*self.store, settings, table)?);
        }
        Ok(is_new)
    }
}
