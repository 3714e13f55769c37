//! Headers that can be edited without an allocation for each event.

use std::ops::Range;

/// An event's headers, in order.
#[derive(Debug, Default)]
pub struct HeaderList {
    text: String,
    spans: Vec<[Range<usize>; 2]>,
}

impl HeaderList {
    /// Each header's name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.spans.iter().map(|[name, value]| (&self.text[name.clone()], &self.text[value.clone()]))
    }

    /// The value of the first header of this name.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    /// Adds a header, in place of any of that name.
    pub fn set(&mut self, name: &str, value: &str) {
        self.retain(|other| other != name);
        self.push(name, value);
    }

    /// Removes the headers whose names `keeps` refuses.
    pub fn retain(&mut self, keeps: impl Fn(&str) -> bool) {
        self.spans.retain(|[name, _]| keeps(&self.text[name.clone()]));
    }

    pub(crate) fn push(&mut self, name: &str, value: &str) {
        self.spans.push([name, value].map(|text| {
            self.text.push_str(text);
            self.text.len() - text.len()..self.text.len()
        }));
    }

    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
    }
}
