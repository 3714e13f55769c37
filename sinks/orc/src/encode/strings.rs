//! Encodes string and binary columns, with a dictionary for as long as values repeat enough.

use std::mem::take;

use orc_rust::proto::stream::Kind;

use super::dictionary::Dictionary;
use super::index::{RowGroup, StreamPositions};
use super::integers::IntegerEncoder;
use super::stream::Stream;
use super::{EncodedColumn, Size};
use crate::Compression;
use crate::column::span;
use crate::statistics::{TextBounds, TypeStatistics};

pub(super) struct StringEncoder {
    is_text: bool,
    /// While this is in use, `data`, `lengths` and `bounds` are empty, and closed row groups lack
    /// their positions and bounds.
    dictionary: Option<Dictionary>,
    data: Stream,
    lengths: IntegerEncoder,
    bounds: TextBounds,
    total_bytes: u64,
}

impl StringEncoder {
    /// ORC allows a dictionary only for text.
    pub fn new(compression: Compression, is_text: bool) -> StringEncoder {
        StringEncoder {
            is_text,
            dictionary: is_text.then(Dictionary::default),
            data: Stream::new(compression),
            lengths: IntegerEncoder::unsigned(compression),
            bounds: TextBounds::default(),
            total_bytes: 0,
        }
    }

    pub fn append(&mut self, ends: &[u32], data: &[u8], mut rows: &[u32], groups: &mut [RowGroup]) {
        if let Some(dictionary) = &mut self.dictionary {
            while let [row, rest @ ..] = rows {
                let value = &data[span(ends, *row)];
                if !dictionary.push(value) {
                    self.abandon_dictionary(groups);
                    break;
                }
                self.total_bytes += value.len() as u64;
                rows = rest;
            }
        }
        for &row in rows {
            let value = &data[span(ends, row)];
            self.write(value);
            self.total_bytes += value.len() as u64;
        }
    }

    #[inline]
    fn write(&mut self, value: &[u8]) {
        self.data.write(value);
        self.lengths.push(value.len() as i64);
        if self.is_text {
            self.bounds.add(value);
        }
    }

    fn abandon_dictionary(&mut self, groups: &mut [RowGroup]) {
        let Some(dictionary) = self.dictionary.take() else { return };
        let strings = dictionary.strings();
        let mut ids = dictionary.ids();
        for group in groups {
            for id in ids.by_ref().take(group.statistics.values as usize) {
                self.write(strings[id]);
            }
            group.data_end = self.mark();
            group.statistics.set_text_bounds(take(&mut self.bounds));
        }
        for id in ids {
            self.write(strings[id]);
        }
    }

    pub fn mark(&mut self) -> StreamPositions {
        match self.dictionary {
            Some(_) => StreamPositions::new(),
            None => vec![self.data.mark(), self.lengths.mark()],
        }
    }

    pub fn take_statistics(&mut self) -> TypeStatistics {
        let total_bytes = take(&mut self.total_bytes);
        if self.is_text {
            TypeStatistics::Text { bounds: take(&mut self.bounds), total_bytes }
        } else {
            TypeStatistics::Binary { total_bytes }
        }
    }

    pub fn size(&self) -> Size {
        let dictionary = self.dictionary.as_ref().map(Dictionary::size).unwrap_or_default();
        let bounds = Size { memory: self.bounds.memory_bytes(), encoded: 0 };
        self.data.size() + self.lengths.size() + dictionary + bounds
    }

    pub fn finish(&mut self, column: &mut EncodedColumn, groups: &mut [RowGroup]) {
        if let Some(dictionary) = self.dictionary.take_if(|dictionary| dictionary.is_worthwhile()) {
            self.finish_dictionary(&dictionary, column, groups);
        } else {
            self.abandon_dictionary(groups);
            column.streams.push((Kind::Data, self.data.finish()));
        }
        column.streams.push((Kind::Length, self.lengths.finish()));
        *self = StringEncoder::new(self.data.compression(), self.is_text);
    }

    fn finish_dictionary(
        &mut self,
        dictionary: &Dictionary,
        column: &mut EncodedColumn,
        groups: &mut [RowGroup],
    ) {
        let mut sorted: Vec<(&[u8], usize)> = dictionary.strings().into_iter().zip(0..).collect();
        sorted.sort_unstable();
        let mut ranks = vec![0u32; sorted.len()];
        for (rank, &(string, id)) in (0..).zip(&sorted) {
            ranks[id] = rank;
            self.data.write(string);
            self.lengths.push(string.len() as i64);
        }
        let mut references = IntegerEncoder::unsigned(self.data.compression());
        let mut ids = dictionary.ids();
        for group in groups {
            // Ranks order as their strings do, so bounds cost no comparison of text.
            let (mut min, mut max) = (u32::MAX, 0);
            for id in ids.by_ref().take(group.statistics.values as usize) {
                let rank = ranks[id];
                min = min.min(rank);
                max = max.max(rank);
                references.push(rank.into());
            }
            group.data_end = vec![references.mark()];
            if min <= max {
                let mut bounds = TextBounds::default();
                bounds.add(sorted[min as usize].0);
                bounds.add(sorted[max as usize].0);
                group.statistics.set_text_bounds(bounds);
            }
        }
        column.set_dictionary(ranks.len() as u32);
        column.streams.push((Kind::Data, references.finish()));
        column.streams.push((Kind::DictionaryData, self.data.finish()));
    }
}
