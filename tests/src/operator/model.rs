//! The operator's model of a configuration with one channel.

use std::collections::BTreeSet;

use logweir::sinks::{Filter, Route, Routes, Rule};

/// A source that gets no events, so that a filter by source has something to refuse.
pub(crate) const IDLE_SOURCE: &str = "idle";

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct ConfigModel {
    /// The name of the source that gets all events.
    pub source: String,
    pub sinks: Vec<SinkModel>,
    /// Ids of sinks whose waiting events were given up.
    pub retired: Vec<String>,
    /// Sinks that were removed without being retired, each by its id and its last name.
    pub removed: Vec<(String, String)>,
    /// How many of `removed` also count as retired, since a restored log may still hold events for
    /// them.
    pub removed_before_restore: usize,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct SinkModel {
    /// The sink's first name, which also names its destination. No other sink ever has it.
    pub id: String,
    pub name: String,
    pub renamed_from: Option<String>,
    pub filter: Option<FilterModel>,
    pub group: Option<&'static str>,
    pub priority: i64,
    /// Whether it keeps each event under an id, as Elasticsearch does. Otherwise it writes files.
    pub is_index: bool,
    /// Whether its path is one at which no file can be made.
    pub is_down: bool,
}

/// A sink's filter.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct FilterModel {
    pub source: FromSource,
    pub services: Vec<&'static str>,
    /// Whether it passes the events that have none of the services.
    pub excludes: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum FromSource {
    Any,
    Busy,
    Idle,
}

impl FilterModel {
    /// `service` is `None` for an event that is no JSON.
    pub(super) fn passes(&self, service: Option<&str>) -> bool {
        let is_listed = service.is_some_and(|service| self.services.contains(&service));
        self.source != FromSource::Idle && is_listed != self.excludes
    }

    fn source<'a>(&self, layout: &'a ConfigModel) -> Option<&'a str> {
        match self.source {
            FromSource::Any => None,
            FromSource::Busy => Some(&layout.source),
            FromSource::Idle => Some(IDLE_SOURCE),
        }
    }
}

impl ConfigModel {
    pub(crate) fn sink(&self, id: &str) -> Option<&SinkModel> {
        self.sinks.iter().find(|sink| sink.id == id)
    }

    /// Sets the filter of a sink, and of the rest of its group.
    pub(super) fn set_filter(&mut self, index: usize, filter: Option<FilterModel>) {
        let group = self.sinks[index].group;
        for (other, sink) in self.sinks.iter_mut().enumerate() {
            if other == index || (group.is_some() && sink.group == group) {
                sink.filter.clone_from(&filter);
            }
        }
    }

    /// Makes the configuration fit any drained backup of the log, which knows each sink by its
    /// first name.
    pub(crate) fn prepare_for_restore(&mut self) {
        for sink in self.sinks.iter_mut().filter(|sink| sink.name != sink.id) {
            sink.renamed_from = Some(sink.id.clone());
        }
        self.removed_before_restore = self.removed.len();
    }

    fn retired_sinks(&self) -> impl Iterator<Item = &String> {
        let forgotten = &self.removed[..self.removed_before_restore];
        self.retired.iter().chain(forgotten.iter().map(|(id, _)| id))
    }

    /// The ids of all sinks that there have been.
    pub(crate) fn ids(&self) -> BTreeSet<&String> {
        let gone = self.retired.iter().chain(self.removed.iter().map(|(id, _)| id));
        self.sinks.iter().map(|sink| &sink.id).chain(gone).collect()
    }

    /// The configuration as routes for the library.
    pub(crate) fn routes(&self) -> Routes {
        let mut routes = Routes::default();
        for sink in &self.sinks {
            let mut route = Route::default();
            route.filter = sink.filter.as_ref().map(|selection| {
                let rule = Rule::default()
                    .from_sources(Vec::from_iter(selection.source(self).map(Into::into)));
                let add = if selection.excludes { Rule::differs } else { Rule::equals };
                let services = selection.services.iter().map(|service| service.to_string());
                Filter::any_of([add(rule, "service", services.collect())])
            });
            route.group = sink.group.map(Into::into);
            route.priority = sink.priority;
            route.renamed_from.clone_from(&sink.renamed_from);
            routes.sinks.insert(sink.name.clone(), route);
            routes.destinations.insert(sink.name.clone(), sink.id.clone());
        }
        routes.retired_sinks.extend(self.retired_sinks().cloned());
        routes
    }

    /// The configuration as TOML. `keys_of` gives the lines for a sink's type and destination.
    pub(crate) fn toml(&self, keys_of: impl Fn(&SinkModel) -> String) -> String {
        let mut lines = vec![format!("retired_sinks = {:?}", Vec::from_iter(self.retired_sinks()))];
        for sink in &self.sinks {
            lines.extend([format!("\n[sinks.{}]", sink.name), keys_of(sink)]);
            lines.extend(sink.renamed_from.iter().map(|name| format!("renamed_from = {name:?}")));
            lines.extend(
                sink.group.map(|group| format!("group = {group:?}\npriority = {}", sink.priority)),
            );
            if let Some(selection) = &sink.filter {
                let test = if selection.excludes { "differs" } else { "equals" };
                lines.push(format!("filter.{test}.service = {:?}", selection.services));
                lines
                    .extend(selection.source(self).map(|name| format!("filter.source = {name:?}")));
            }
        }
        lines.join("\n") + "\n"
    }
}
