//! Fits the workload to a configuration, by adding the fields that its sinks look for.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::workload;

/// The fields by which an event is recognised. They must reach a file as they were sent.
const IDENTIFYING: [&str; 2] = [workload::ID_FIELD, "token"];
/// Names that cannot be added: the workload has them, or they mark a row as text or a dead letter.
const TAKEN: [&str; 5] = ["ts", "service", "size", "body", "reason"];
const VALUES_PER_FIELD: u64 = 2;

/// The fields to add to every event.
#[derive(Debug, Clone, Default)]
pub(super) struct Fields {
    times: BTreeSet<String>,
    partitions: BTreeSet<String>,
}

impl Fields {
    /// Adds a sink's `time_field`.
    pub(super) fn add_time(&mut self, reference: &str) -> Result<()> {
        let Some(name) = field_name(reference) else {
            bail!("its time_field is a header, which the harness cannot set; name a field");
        };
        if name != "ts" {
            ensure!(
                !IDENTIFYING.contains(&name) && !TAKEN.contains(&name),
                "the harness cannot put a time into `{name}`; give time_field another name"
            );
            self.times.insert(name.into());
        }
        Ok(())
    }

    /// Adds the fields that a path or a file prefix names.
    pub(super) fn add_template(&mut self, template: &str) -> Result<()> {
        let references = template.split("%{").skip(1).filter_map(|rest| rest.split_once('}'));
        for name in references.filter_map(|(reference, _)| field_name(reference.trim())) {
            ensure!(
                !IDENTIFYING.iter().any(|field| field.eq_ignore_ascii_case(name)),
                "the harness identifies events by `{name}`, so each would get a file of its own; \
                 name another field in the template"
            );
            if !TAKEN.contains(&name) {
                self.partitions.insert(name.into());
            }
        }
        Ok(())
    }

    /// The events with these ids, each on its line.
    pub(super) fn lines(&self, ids: Range<u64>) -> String {
        ids.map(|id| workload::event_with(id, &self.members(id)) + "\n").collect()
    }

    fn members(&self, id: u64) -> String {
        let times = self.times.iter().map(|name| (name, workload::time(id).to_string()));
        let partitions = self.partitions.difference(&self.times);
        times
            .chain(partitions.map(|name| (name, format!("v{}", id % VALUES_PER_FIELD))))
            .map(|(name, value)| format!(r#"{}:"{value}","#, Value::from(name.as_str())))
            .collect()
    }
}

/// `None` for a header.
fn field_name(reference: &str) -> Option<&str> {
    let name = reference.strip_prefix("field:").unwrap_or(reference);
    (!reference.starts_with("header:")).then_some(name)
}
