//! Turns sealed drafts into staged files, a group at a time.

use std::cmp::Reverse;

use logweir_wal::{Consumer, Positions};

use super::{Draft, Drafts};
use crate::Result;
use crate::publish::StagedFile;
use crate::sink::files::catalog::FileMetrics;
use crate::sink::files::context::RunContext;

/// A draft's file, which is ready for its intent.
pub(crate) struct StagedDraft {
    pub file: StagedFile,
    pub positions: Positions,
    /// For a table in a catalog.
    pub metrics: Option<Box<dyn FileMetrics>>,
    pub draft: Draft,
}

impl Drafts {
    /// Freezes the sealed drafts whose schemas have changed. Groups are taken from the end, so it
    /// puts there the drafts that hold a file or memory.
    pub(crate) fn order_sealed(&mut self, cx: &RunContext) {
        for draft in &mut self.sealed {
            draft.follow_schema(cx);
        }
        self.sealed.sort_by_cached_key(|draft| {
            (draft.file.is_some(), draft.is_warm(), Reverse(draft.positions.first()))
        });
    }

    pub(crate) fn take_sealed_group(&mut self, cx: &RunContext) -> Vec<Draft> {
        self.memory.take_group(&mut self.sealed, cx)
    }

    /// Writes and stages the files of these drafts, and postpones the drafts that fail.
    pub(crate) fn stage(
        &mut self,
        mut group: Vec<Draft>,
        cx: &mut RunContext,
        log: &mut Consumer,
    ) -> Result<Vec<StagedDraft>> {
        create_files(&mut group, cx, log)?;
        self.reread(&mut group, cx, log)?;
        // Other threads finish the files, and cannot reuse the memory that this thread has freed.
        let warm = group.iter().filter(|draft| draft.is_warm());
        let bytes = warm.map(|draft| self.memory.needed_for(draft, cx)).sum();
        cx.decoder.freed.add(bytes);

        // A draft is empty if all of its events became dead letters, were lost to damage, or went
        // to another draft.
        group.retain(|draft| draft.event_count > 0 || draft.failure.is_some());
        let publisher = &cx.outbox.publisher;
        let finished = publisher.for_each(group, |mut draft| {
            let file = draft.finish().map(|(file, metrics)| Ok((publisher.stage(file)?, metrics)));
            (file, draft.positions.to_set(), draft)
        });
        let mut staged = Vec::new();
        for (file, positions, mut draft) in finished {
            match (file, draft.failure.take()) {
                (Some(Ok((file, metrics))), _) => {
                    staged.push(StagedDraft { file, positions, metrics, draft })
                }
                (Some(Err(error)), _) => self.postpone(draft, error, &mut cx.outbox.retry),
                (None, Some(error)) => self.postpone(draft, *error, &mut cx.outbox.retry),
                (None, None) => self.failed.push(draft),
            }
        }
        Ok(staged)
    }
}

/// Gives a file to each draft that has none, or else fails that draft. It skips a draft whose table has
/// no folder yet, which it gets when a draft of it is sealed.
pub(super) fn create_files(
    drafts: &mut [Draft],
    cx: &mut RunContext,
    log: &mut Consumer,
) -> Result<()> {
    let lacks_file = |draft: &&mut Draft| draft.file.is_none() && draft.failure.is_none();
    let (stems, lacking): (Vec<_>, Vec<_>) = drafts
        .iter_mut()
        .filter(lacks_file)
        .filter_map(|draft| Some((cx.decoder.stem(&draft.place)?, draft)))
        .unzip();
    if lacking.is_empty() {
        return Ok(());
    }
    let (settings, publisher) = (&cx.settings, &mut cx.outbox.publisher);
    // The root may have been given a mount since the sink started.
    publisher.follow_mount(&settings.template.root(), log);
    let mut paths = Vec::new();
    for (draft, stem) in lacking.iter().zip(&stems) {
        let plan = cx.decoder.plan(&draft.place.table);
        let suffix = plan.as_ref().map_or(&*settings.suffix, |plan| plan.format().extension());
        let (style, first) = (settings.options.file_names, draft.positions.first().unwrap_or(0));
        paths.push(match &draft.path {
            Some(path) if publisher.may_reuse(path) => path.to_string(),
            _ => publisher.new_path(style, stem, suffix, first, log),
        });
    }
    for (draft, file) in lacking.into_iter().zip(publisher.create(paths, log)?) {
        match file {
            Ok(file) => draft.file = Some(file.into()),
            Err(error) => draft.fail(error),
        }
    }
    Ok(())
}
