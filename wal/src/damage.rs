//! Handles synced events that can no longer be read: keeps their bytes aside and reports the loss.

use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::disk::Access;
use crate::error::Context;
use crate::shared::Shared;
use crate::state::Change;
use crate::{Error, OnDamage, Position, Positions, Result};

const FOLDER: &str = "damaged";

impl Shared {
    /// Marks `positions` as lost for every consumer. `bytes` is what `path` holds in their place.
    pub(crate) fn mark_lost(
        &self,
        positions: Range<Position>,
        path: &Path,
        bytes: &[u8],
    ) -> Result<()> {
        let _alone = self.damage.lock();
        if self.state().lost.gaps(positions.clone()).next().is_none() {
            return Ok(());
        }
        if self.options.on_damage == OnDamage::Stop {
            return Err(Error::Damaged { path: path.into(), positions });
        }
        let (first, last) = (positions.start, positions.end - 1);
        // Only the process that holds the folder's lock may write there.
        let _lock = self.lock.upgrade().ok_or(Error::Closed)?;
        let kept = self.keep_aside(&format!("{first}-{last}.bin"), bytes)?;
        let lost = Positions::from(positions);
        self.update(|_| vec![Change::Lose(lost.clone())])?;
        let remains = kept.map_or("no bytes remain".into(), |kept| {
            format!("the bytes are kept in {}", kept.display())
        });
        tracing::error!(
            "lost {} events, at positions {first} to {last}: they cannot be read from {}; {remains}; check the disk",
            lost.len(),
            path.display(),
        );
        Ok(())
    }

    fn keep_aside(&self, file_name: &str, bytes: &[u8]) -> Result<Option<PathBuf>> {
        let Some(last) = bytes.iter().rposition(|byte| *byte != 0) else { return Ok(None) };
        let (disk, folder) = (&self.options.disk, self.dir.join(FOLDER));
        let path = folder.join(file_name);
        let keep = || {
            disk.create_dirs(&folder, Access::Owner)?;
            disk.remove_if_present(&path)?;
            let file = disk.create(&path)?;
            file.write_at(0, &bytes[..=last])?;
            file.sync()?;
            disk.sync_dir(&folder)?;
            disk.sync_dir(&self.dir)
        };
        keep().or_io("keep damaged bytes in", &path)?;
        Ok(Some(path))
    }
}
