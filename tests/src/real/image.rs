//! A real file system, in an image file, that can lose power.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::ioctl::{self, Opcode, Setter};

/// `FS_IOC_SHUTDOWN`, which ext4 and XFS share.
const SHUTDOWN: Opcode = ioctl::opcode::read::<u32>(b'X', 125);
/// Flushes neither the journal nor any data.
const NO_LOG_FLUSH: u32 = 2;
const BUSY_TIME_MAX: Duration = Duration::from_secs(10);

/// A kind of file system.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum FileSystem {
    /// Needs `mkfs.ext4`
    Ext4,
    /// Needs `mkfs.xfs`
    Xfs,
}

impl FileSystem {
    /// The name that `mount` knows it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ext4 => "ext4",
            Self::Xfs => "xfs",
        }
    }
}

/// A mounted image. Dropping it unmounts it and frees its loop device, and leaves its file.
#[derive(Debug)]
pub struct Image {
    device: PathBuf,
    dir: PathBuf,
    kind: FileSystem,
    is_mounted: bool,
}

impl Image {
    /// Makes the folder `dir` and the sparse file `dir.img`, neither of which may exist, and mounts
    /// one on the other. Needs Linux and root. XFS needs at least 300 MiB.
    pub fn create(dir: &Path, kind: FileSystem, bytes: u64) -> Result<Self> {
        Self::check_privileges()?;
        let (dir, file) =
            (std::path::absolute(dir)?, std::path::absolute(dir)?.with_extension("img"));
        fs::create_dir(&dir)
            .and_then(|()| File::create_new(&file)?.set_len(bytes))
            .with_context(|| format!("cannot create {} and its folder", file.display()))?;
        // Blocks that only root may use would keep a full disk from being full.
        let flags: &[&str] = if kind == FileSystem::Ext4 { &["-q", "-m0"] } else { &["-q"] };
        run(Command::new(format!("mkfs.{}", kind.name())).args(flags).arg(&file))?;
        let device = run(Command::new("losetup").args(["--find", "--show"]).arg(&file))?;
        let mut image = Self { device: device.trim().into(), dir, kind, is_mounted: false };
        image.mount()?;
        Ok(image)
    }

    /// Fails unless this process runs as root on Linux, as mounting an image needs.
    pub fn check_privileges() -> Result<()> {
        ensure!(
            cfg!(target_os = "linux") && rustix::process::geteuid().is_root(),
            "a power cut needs Linux and root, to mount an image on a loop device; run it with sudo"
        );
        Ok(())
    }

    /// The folder on which the image is mounted.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Stops the file system at once. Whatever was not synced may be gone after [`Self::remount`].
    pub fn cut_power(&self) -> Result<()> {
        // On any other file system this ioctl would shut down a real disk. So check the very
        // descriptor that gets the call, and not a path, which could change.
        let root = File::open(&self.dir)?;
        let found = root.metadata()?.dev();
        ensure!(
            self.is_mounted
                && found == fs::metadata(&self.device)?.rdev()
                && found != fs::metadata(self.dir.join(".."))?.dev(),
            "{} is not the mount of {}, so its power was not cut",
            self.dir.display(),
            self.device.display()
        );
        #[allow(unsafe_code)]
        // SAFETY: This opcode reads one `u32` through its pointer, which is what `Setter` passes.
        let cut = unsafe { ioctl::ioctl(&root, Setter::<SHUTDOWN, u32>::new(NO_LOG_FLUSH)) };
        cut.with_context(|| format!("cannot shut {} down", self.dir.display()))
    }

    /// Mounts the image again, which recovers from its journal. No file in it may be open.
    pub fn remount(&mut self) -> Result<()> {
        self.unmount()?;
        self.mount()
    }

    fn mount(&mut self) -> Result<()> {
        run(Command::new("mount").args(["-t", self.kind.name()]).args([&self.device, &self.dir]))?;
        self.is_mounted = true;
        Ok(())
    }

    fn unmount(&mut self) -> Result<()> {
        let started = Instant::now();
        while self.is_mounted {
            match run(Command::new("umount").arg(&self.dir)) {
                Ok(_) => self.is_mounted = false,
                // A process that is being started holds its parent's descriptors for a moment.
                Err(_) if started.elapsed() < BUSY_TIME_MAX => {
                    std::thread::sleep(Duration::from_millis(50));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // A lazy unmount and a detach both complete by themselves once the last user is gone.
        let unmounted = self
            .unmount()
            .or_else(|_| run(Command::new("umount").arg("--lazy").arg(&self.dir)).map(drop));
        let detached = run(Command::new("losetup").arg("--detach").arg(&self.device));
        if let Err(error) = unmounted.and(detached) {
            eprintln!("{error:#}");
        }
    }
}

fn run(command: &mut Command) -> Result<String> {
    // In a process group of its own, the command cannot be stopped halfway by Ctrl-C.
    let output = command.process_group(0).output();
    let output = output.with_context(|| {
        format!("cannot run {}; is it installed?", command.get_program().display())
    })?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {}", stderr.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
