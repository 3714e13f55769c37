//! Which of a channel's events each of its sinks gets.

use std::collections::BTreeMap;

use logweir_sinks::{Delivery, Filter, Group};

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
}

/// Takes each sink's name, channel and route. The error names a sink, and says what is wrong.
pub(crate) fn check<'a>(
    sinks: impl IntoIterator<Item = (&'a str, &'a str, &'a Route)>,
) -> Result<(), (&'a str, String)> {
    let mut first_by_group = BTreeMap::new();
    for (name, channel, route) in sinks {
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

/// Applies the routes of all the sinks of one channel.
pub(crate) fn apply(sinks: Vec<(Delivery, Route)>) -> Vec<Delivery> {
    let filters: Option<Vec<_>> = sinks.iter().map(|(_, route)| route.filter.clone()).collect();
    // Each event is seen by one member of the first sink's group, so those do the counting.
    let counting_group = sinks.first().and_then(|(_, route)| route.group.clone());
    let mut groups = BTreeMap::<String, Group>::new();
    let route = |(index, (mut delivery, route)): (usize, (Delivery, Route))| {
        let counts = index == 0 || (route.group.is_some() && route.group == counting_group);
        if let Some(filters) = filters.clone().filter(|_| counts) {
            delivery = delivery.counting_unwanted(filters);
        }
        if let Some(filter) = route.filter {
            delivery = delivery.with_filter(filter);
        }
        match route.group {
            Some(name) => delivery.in_group(groups.entry(name).or_default(), route.priority),
            None => delivery,
        }
    };
    sinks.into_iter().enumerate().map(route).collect()
}
