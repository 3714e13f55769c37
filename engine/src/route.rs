//! Which of a channel's events each of its sinks gets.

use std::collections::{BTreeMap, BTreeSet};

use logweir_sinks::Filter;

/// Narrows what a sink gets. The default is every event of its channel.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Route {
    /// Events that do not pass are acknowledged unseen.
    pub filter: Option<Filter>,
    /// Sinks of one group share the events, each of which goes to just one of them. They must
    /// have the same channel and the same filter.
    pub group: Option<String>,
    /// In a group, the working sinks of the highest priority take turns, and the rest stand by.
    pub priority: i64,
    /// The sink's first name, by which the log goes on knowing it.
    pub renamed_from: Option<String>,
}

impl Route {
    /// The name of the consumer of the sink `name`.
    pub(crate) fn consumer<'a>(&'a self, name: &'a str) -> &'a str {
        self.renamed_from.as_deref().unwrap_or(name)
    }
}

/// Takes each sink's name, channel and route. The error names a sink, and says what is wrong.
pub(crate) fn check<'a>(
    sinks: impl IntoIterator<Item = (&'a str, &'a str, &'a Route)>,
) -> Result<(), (&'a str, String)> {
    let (mut first_by_group, mut consumers) = (BTreeMap::new(), BTreeSet::new());
    for (name, channel, route) in sinks {
        let consumer = route.consumer(name);
        if consumer.starts_with('.') {
            return Err((name, "its name starts with a dot; rename it".into()));
        }
        if !consumers.insert((channel, consumer)) {
            return Err((name, format!("the log knows another sink as `{consumer}`; rename one")));
        }
        let Some(group) = &route.group else { continue };
        let (first, shared) =
            *first_by_group.entry(group).or_insert((name, (channel, &route.filter)));
        if shared != (channel, &route.filter) {
            let problem = format!(
                "it shares events with `{first}`, so give both the same channel and filter"
            );
            return Err((name, problem));
        }
    }
    Ok(())
}
