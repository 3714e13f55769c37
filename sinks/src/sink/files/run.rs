//! One run of the sink, from a start to a stop or a failure: how events get into drafts.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use logweir_wal::{Batch, Clock, Consumer, Event, Position, Positions};
use rayon::prelude::*;

use super::RollReason;
use super::drafts::draft::{Draft, Schema};
use super::options::Settings;
use super::rounds::{self, Intake, PARALLEL_BYTES_MIN, Pending};
use super::scan::Scanned;
use crate::common::backoff::Backoff;
use crate::dead_letters::DeadLetters;
use crate::event::template::Place;
use crate::format::Rows;
use crate::publish::Publisher;
use crate::table::{Catalog, TABLE_KEYS};
use crate::{Error, Result};

/// With more drafts than this, a new one starts cold: it would soon be frozen anyway.
const WARM_STARTS_MAX: usize = 1024;

pub(super) struct Run {
    pub settings: Arc<Settings>,
    pub clock: Arc<dyn Clock>,
    pub intake: Intake,
    pub publisher: Publisher,
    /// Drafts that still take events.
    pub growing: BTreeMap<Arc<Place>, Draft>,
    /// Drafts to publish now.
    pub sealed: Vec<Draft>,
    /// Drafts to publish at the next retry.
    pub failed: Vec<Draft>,
    pub dead_letters: DeadLetters,
    /// For a format without columns: the folders that were found to be no tables.
    pub plain_folders: HashSet<String>,
    /// The latest failure since the last retry.
    pub stalled: Option<Error>,
    /// Whether that came from a look at the destination, and not from work that must be repeated.
    pub only_watch_failed: bool,
    pub backoff: Backoff,
    pub dead_letters_failed: bool,
    pub has_new_intents: bool,
    /// No draft's timer ends before this.
    pub next_deadline: Option<Duration>,
    /// What the drafts took when that was last added up.
    pub weighed_bytes: usize,
    /// About how much they may have grown since then.
    pub unweighed_bytes: usize,
    /// The batch being written, of which inference has seen what lies below `seen_below`.
    pub in_hand: Positions,
    pub seen_below: Position,
    pub previewed: bool,
    pub memory_per_input_byte: f64,
    /// When the latest event that was taken was received.
    pub latest_received: i64,
    pub next_marker_check: Duration,
    pub next_watch: Duration,
}

type PartsByPlace<'a> = BTreeMap<&'a Arc<Place>, VecDeque<Rows<'a>>>;

/// The rows that one round has for one place.
struct Job<'a> {
    place: Arc<Place>,
    /// Set if a new draft starts warm.
    schema: Option<Schema>,
    parts: VecDeque<Rows<'a>>,
    draft: Option<Draft>,
    full: Vec<(Draft, RollReason)>,
}

impl Job<'_> {
    fn run(&mut self, settings: &Settings, now: Duration) {
        let roll = &settings.options.roll;
        while !self.parts.is_empty() {
            let mut draft = self.draft.take().unwrap_or_else(|| {
                let mut draft = Draft::new(self.place.clone(), roll, now);
                if let Some(schema) = &self.schema {
                    draft.warm_up(&*settings.options.format, schema);
                }
                draft
            });
            match draft.take_from(&mut self.parts, &settings.options, now) {
                Some(reason) => self.full.push((draft, reason)),
                None => self.draft = Some(draft),
            }
        }
    }
}

impl Run {
    pub(super) fn recover(
        settings: Arc<Settings>,
        catalog: Catalog,
        log: &Consumer,
    ) -> Result<Self> {
        let concurrency = settings.store(log.channel().disk().clone()).concurrency();
        let in_use = settings.in_use.clone();
        let mut publisher = Publisher::recover(&settings.stores, concurrency, in_use, log)?;
        let root = settings.template.root();
        publisher.follow_mount(&root, log);
        let store = publisher.store(&root)?;
        let mut intake = Intake::new(catalog, store, settings.budget());
        intake.tables.memos = publisher.remembered(TABLE_KEYS, log);
        Ok(Self {
            settings,
            clock: log.channel().clock().clone(),
            intake,
            publisher,
            growing: BTreeMap::new(),
            sealed: Vec::new(),
            failed: Vec::new(),
            dead_letters: DeadLetters::default(),
            plain_folders: HashSet::new(),
            stalled: None,
            only_watch_failed: false,
            backoff: Backoff::default(),
            dead_letters_failed: false,
            has_new_intents: true,
            next_deadline: None,
            weighed_bytes: 0,
            unweighed_bytes: 0,
            in_hand: Positions::new(),
            seen_below: 0,
            previewed: false,
            memory_per_input_byte: 1.0,
            latest_received: i64::MIN,
            next_marker_check: Duration::ZERO,
            next_watch: Duration::ZERO,
        })
    }

    pub(super) fn now(&self) -> Duration {
        self.clock.elapsed()
    }

    pub(super) fn schema_of(&self, Place { table, .. }: &Place) -> Schema {
        let catalog = &self.intake.catalog;
        let (table, revision) = (catalog.table(table), catalog.revision(table));
        Schema { fields: table.fields.clone(), time_unit: table.time_unit, revision }
    }

    pub(super) fn write(&mut self, batch: &Batch, log: &mut Consumer) -> Result<()> {
        self.in_hand = batch.positions();
        let settings = self.settings.clone();
        let mut events = Vec::with_capacity(batch.len());
        batch.iter().for_each(|event| events.push(event));
        let mut pending = Pending::new(&events);
        while pending.first().is_some() {
            // The round's columns are freed by now, which leaves their room to the blocks.
            for place in self.add_round(&mut pending, &settings, log)? {
                self.spill(&place, log)?;
            }
            self.seal_unadopted();
            self.publish(crate::Due::Timers, log)?;
            self.forget_idle_tables();
            self.keep_to_budget(log)?;
        }
        Ok(())
    }

    /// Gives the first events to their drafts, and returns the places that then have a full block.
    fn add_round<'a>(
        &mut self,
        pending: &mut Pending<'a>,
        settings: &'a Settings,
        log: &mut Consumer,
    ) -> Result<Vec<Arc<Place>>> {
        let mut may_thaw = true;
        loop {
            let round = self.scan(pending, settings, log)?;
            let mut parts_by_place = PartsByPlace::new();
            for scanned in &round {
                for group in &scanned.groups {
                    parts_by_place.entry(&group.place).or_default().push_back(scanned.rows(group));
                }
            }
            let mut thawing = self.follow_schemas(&parts_by_place, may_thaw);
            if thawing.is_empty() {
                pending.advance(&round);
                self.note_round(&round);
                return Ok(self.encode_parts(parts_by_place, rounds::total_bytes(&round)));
            }
            // A replay decodes too, and there is room for only one round at a time.
            drop(parts_by_place);
            drop(round);
            while !thawing.is_empty() {
                let mut group = self.next_group(&mut thawing);
                self.replay(&mut group, log)?;
                group.into_iter().for_each(|draft| self.keep_thawed(draft));
            }
            self.make_room(0, log)?;
            may_thaw = false;
        }
    }

    /// Freezes the drafts whose schemas have changed, and takes out the cold ones that the new rows
    /// might fill.
    fn follow_schemas(&mut self, parts_by_place: &PartsByPlace<'_>, may_thaw: bool) -> Vec<Draft> {
        let mut thawing = Vec::new();
        for (place, parts) in parts_by_place {
            let Some(draft) = self.growing.get_mut(*place) else { continue };
            draft.follow_schema(
                self.intake.catalog.revision(&place.table),
                &self.settings.options.roll,
            );
            let incoming = || {
                let events = parts.iter().flat_map(Rows::selected_events);
                events.map(|event| event.len_bytes() as u64).sum::<u64>()
            };
            if may_thaw && !draft.is_warm() && draft.input_bytes + incoming() >= draft.thaw_at_bytes
            {
                thawing.extend(self.growing.remove(*place));
            }
        }
        thawing
    }

    /// Deals with all that a round has beside its rows.
    fn note_round(&mut self, round: &[Scanned<'_>]) {
        for scanned in round {
            scanned.rejected.iter().for_each(|(event, reason)| self.reject(event, reason));
            self.settings.tally.edit().count_mismatches(&scanned.sheets, &self.settings.remedies);
            self.unweighed_bytes += scanned.memory_bytes;
            if let Some(last) = scanned.chunk.events.last() {
                self.seen_below = self.seen_below.max(last.position() + 1);
                self.latest_received = last.received_unix_nanos();
            }
        }
    }

    fn encode_parts(&mut self, parts_by_place: PartsByPlace<'_>, bytes: usize) -> Vec<Arc<Place>> {
        let mut jobs = self.start_jobs(parts_by_place);
        let (now, settings) = (self.now(), &*self.settings);
        match bytes >= PARALLEL_BYTES_MIN && jobs.len() > 1 {
            true => jobs.par_iter_mut().for_each(|job| job.run(settings, now)),
            false => jobs.iter_mut().for_each(|job| job.run(settings, now)),
        }

        let mut with_full_block = Vec::new();
        for job in jobs {
            job.full.into_iter().for_each(|(draft, reason)| self.seal(draft, reason));
            if let Some(draft) = job.draft {
                with_full_block.extend(draft.is_block_full().then_some(job.place));
                self.keep_growing(draft);
            }
        }
        with_full_block
    }

    /// Takes each place's draft out, and decides which of the new ones start warm.
    fn start_jobs<'a>(&mut self, parts_by_place: PartsByPlace<'a>) -> Vec<Job<'a>> {
        let budget = self.settings.budget();
        let free_bytes = budget.drafts().saturating_sub(self.held_bytes());
        let mut bytes_left = free_bytes.max(budget.encoders());
        let has_small_files =
            self.settings.options.roll.size_bytes.is_some_and(|size| size < 1 << 20);
        let (mut draft_count, mut jobs) = (self.growing.len(), Vec::new());
        for (place, parts) in parts_by_place {
            let draft = self.growing.remove(place);
            draft_count += usize::from(draft.is_none());
            let mut starts_warm = draft_count <= WARM_STARTS_MAX || has_small_files;
            // The successor of a warm draft only takes its place in memory.
            if starts_warm && !draft.as_ref().is_some_and(Draft::is_warm) {
                let bytes = self.new_encoder_bytes(place);
                starts_warm = bytes <= bytes_left;
                if starts_warm {
                    bytes_left -= bytes;
                    self.unweighed_bytes += bytes;
                }
            }
            let schema = starts_warm.then(|| self.schema_of(place));
            jobs.push(Job { place: place.clone(), schema, parts, draft, full: Vec::new() });
        }
        jobs
    }

    pub(super) fn keep_growing(&mut self, draft: Draft) {
        if draft.failure.is_some() {
            return self.seal(draft, RollReason::Failure);
        }
        let deadline = draft.deadline(&self.settings.options.roll).map(|(deadline, _)| deadline);
        self.next_deadline = self.next_deadline.into_iter().chain(deadline).min();
        self.growing.insert(draft.place.clone(), draft);
    }

    pub(super) fn seal(&mut self, draft: Draft, reason: RollReason) {
        tracing::debug!(
            "ending a file of {} events at {}: {reason:?}",
            draft.event_count,
            draft.place.stem
        );
        *self.settings.tally.edit().rolls.entry(reason).or_default() += 1;
        if draft.failure.is_some() { self.postpone(draft) } else { self.sealed.push(draft) }
    }

    pub(super) fn reject(&mut self, event: &Event<'_>, reason: &str) {
        self.settings.tally.edit().sample_dead_letter(event.position(), reason);
        self.dead_letters.add(event, reason, self.now());
    }

    /// Keeps a failed draft for the next retry, while the others go on.
    pub(super) fn postpone(&mut self, mut draft: Draft) {
        if let Some(error) = draft.failure.take() {
            self.stall(*error);
        }
        self.failed.push(draft);
    }

    pub(super) fn stall(&mut self, error: Error) {
        self.only_watch_failed = false;
        if self.stalled.replace(error).is_none() {
            self.backoff.fail(self.now());
        }
    }
}
