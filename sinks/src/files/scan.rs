//! Takes a chunk of events through one parse to their places and their columns, on one thread.

use std::sync::Arc;

use foldhash::HashMap;
use logweir_wal::Event;

use super::options::Settings;
use crate::decode::{Decode, Reader};
use crate::format::Rows;
use crate::json::Value;
use crate::table::{Catalog, Sheet};
use crate::template::Place;

const CACHED_PLACES_MAX: usize = 1 << 14;
/// A key holds partition values whole, however long they are.
const CACHED_KEY_BYTES_MAX: usize = 4 << 20;

/// Some events to scan.
#[derive(Clone, Copy)]
pub(super) struct Chunk<'a> {
    pub events: &'a [Event<'a>],
    /// Set for events that were routed and learned from before.
    pub place: Option<&'a Arc<Place>>,
}

/// The rows of one sheet that go to one place.
pub(super) struct Group {
    pub place: Arc<Place>,
    sheet: usize,
    rows: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Scanned<'a> {
    pub sheets: Vec<Sheet<'a>>,
    pub groups: Vec<Group>,
    /// Dead letters, with their reasons.
    pub rejected: Vec<(Event<'a>, String)>,
    sheet_by_table: HashMap<String, usize>,
    group_by_place: HashMap<Arc<Place>, usize>,
}

impl<'a> Scanned<'a> {
    pub(super) fn rows(&self, group: &'a Group) -> Rows<'_> {
        let sheet = &self.sheets[group.sheet];
        Rows { columns: &sheet.columns, events: &sheet.events, selected: &group.rows }
    }

    fn group_for(
        &mut self,
        place: &Arc<Place>,
        settings: &'a Settings,
        catalog: &Catalog,
        may_learn: bool,
    ) -> Result<usize, String> {
        if let Some(group) = self.group_by_place.get(place) {
            return Ok(*group);
        }
        let path = &place.table;
        let sheet = match self.sheet_by_table.get(path) {
            Some(sheet) => *sheet,
            None => {
                catalog.refusal(path).filter(|_| may_learn).map_or(Ok(()), Err)?;
                self.sheets.push(Sheet::new(path.clone(), catalog, &settings.rules, may_learn));
                self.sheet_by_table.insert(path.clone(), self.sheets.len() - 1);
                self.sheets.len() - 1
            }
        };
        self.groups.push(Group { place: place.clone(), sheet, rows: Vec::new() });
        self.group_by_place.insert(place.clone(), self.groups.len() - 1);
        Ok(self.groups.len() - 1)
    }
}

struct CachedPlace {
    place: Arc<Place>,
    /// The place's group, and the scan for which that holds.
    group: Option<(u64, usize)>,
}

/// Spares formatting a folder's name for every event.
#[derive(Default)]
struct PlaceCache {
    key: Vec<u8>,
    index_by_key: HashMap<Vec<u8>, usize>,
    places: Vec<CachedPlace>,
    key_bytes: usize,
}

impl PlaceCache {
    #[inline]
    fn look_up(
        &mut self,
        event: &Event<'_>,
        fields: Option<Value<'_>>,
        settings: &Settings,
    ) -> Result<&mut CachedPlace, String> {
        let unix_nanos = settings.time.of(event, fields)?;
        self.key.clear();
        settings.template.write_key(event, fields, unix_nanos, &mut self.key);
        if let Some(index) = self.index_by_key.get(&self.key) {
            return Ok(&mut self.places[*index]);
        }
        // A missing value has a key of its own, so the first event with a value always gets here.
        let presence = settings.template.presence(event, fields);
        settings.tally.edit().note_fields(&presence);
        self.key_bytes += self.key.len();
        self.index_by_key.insert(self.key.clone(), self.places.len());
        let place = settings.template.place(event, fields, unix_nanos).into();
        Ok(self.places.push_mut(CachedPlace { place, group: None }))
    }
}

/// Buffers and a cache that outlast a chunk.
#[derive(Default)]
pub(super) struct Scanner {
    reader: Reader,
    places: PlaceCache,
    scans: u64,
}

impl Scanner {
    pub(super) fn scan<'a>(
        &mut self,
        chunk: Chunk<'a>,
        settings: &'a Settings,
        catalog: &Catalog,
    ) -> Scanned<'a> {
        self.scans += 1;
        if self.places.places.len() > CACHED_PLACES_MAX
            || self.places.key_bytes > CACHED_KEY_BYTES_MAX
        {
            self.places = PlaceCache::default();
        }
        let has_fields = settings.options.decode != Decode::Text;
        let needs_fields = has_fields && settings.options.format.is_columnar();
        let routes_by_fields = settings.template.uses_fields() || settings.time.uses_fields();
        let parses = needs_fields || (has_fields && routes_by_fields && chunk.place.is_none());

        let mut scanned = Scanned::default();
        let fixed_group =
            chunk.place.and_then(|place| scanned.group_for(place, settings, catalog, false).ok());
        for event in chunk.events {
            let mut add = || {
                // A format that stores bodies as they are takes any body, and routes by headers then.
                let fields = match parses
                    .then(|| settings.rules.decoder.read(&mut self.reader, event.body()))
                {
                    Some(Err(reason)) if needs_fields => return Err(reason),
                    parsed => parsed.and_then(Result::ok),
                };
                let group = match fixed_group {
                    Some(group) => group,
                    None => {
                        let cached = self.places.look_up(event, fields, settings)?;
                        let known = cached.group.filter(|(scan, _)| *scan == self.scans);
                        let group = match known {
                            Some((_, group)) => group,
                            None => scanned.group_for(&cached.place, settings, catalog, true)?,
                        };
                        cached.group = Some((self.scans, group));
                        group
                    }
                };
                let group = &mut scanned.groups[group];
                group.rows.push(scanned.sheets[group.sheet].add(
                    *event,
                    fields,
                    group.place.lossy,
                )?);
                Ok(())
            };
            if let Err(reason) = add() {
                scanned.rejected.push((*event, reason));
            }
        }
        scanned.sheets.iter_mut().for_each(Sheet::finish);
        scanned.groups.retain(|group| !group.rows.is_empty());
        scanned
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FileSinkOptions;

    #[test]
    fn long_partition_values_do_not_pile_up_in_the_cache() {
        let settings = Settings::new(FileSinkOptions::new("/out/k=%{k}")).unwrap();
        let catalog = Catalog::new(&settings.options, settings.rules.clone()).unwrap();
        let mut scanner = Scanner::default();
        for number in 0..40 {
            let body = format!(r#"{{"k":"{number}{}"}}"#, "x".repeat(1 << 18));
            let events = &[Event::detached(body.as_bytes(), 0)];
            scanner.scan(Chunk { events, place: None }, &settings, &catalog);
        }
        assert!(
            scanner.places.index_by_key.keys().map(Vec::len).sum::<usize>()
                < 2 * CACHED_KEY_BYTES_MAX
        );
    }
}
