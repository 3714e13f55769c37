//! Folders and their entries, both as the page cache shows them and as the disk holds them.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Component, Path};

use fastrand::Rng;

use super::content::Content;

const ROOT: usize = 0;

#[derive(Clone, Copy)]
enum Node {
    Folder(usize),
    File(usize),
}

#[derive(Default)]
struct Folder {
    cached: BTreeMap<String, Node>,
    durable: BTreeMap<String, Node>,
    /// Entries that were set or removed. A rename is two, so power loss can leave both names or
    /// neither.
    unsynced: Vec<(String, Option<Node>)>,
}

impl Folder {
    fn set(&mut self, name: &str, node: Option<Node>) {
        assign(&mut self.cached, name.into(), node);
        self.unsynced.push((name.into(), node));
    }

    fn write_back(&mut self, mut is_kept: impl FnMut() -> bool) {
        for (name, node) in self.unsynced.drain(..).filter(|_| is_kept()) {
            assign(&mut self.durable, name, node);
        }
    }
}

fn assign(names: &mut BTreeMap<String, Node>, name: String, node: Option<Node>) {
    match node {
        Some(node) => names.insert(name, node),
        None => names.remove(&name),
    };
}

/// Decides which unsynced changes of one file or folder survive. The odds are drawn first, since a
/// fair coin for each sector would seldom keep or drop a long write whole.
pub(super) fn random_survival(random: &mut Rng) -> impl FnMut() -> bool {
    let eighths = [0, 0, 1, 4, 7, 8][random.usize(..6)];
    move || random.u8(..8) < eighths
}

pub(super) struct Tree {
    folders: Vec<Folder>,
    files: Vec<Content>,
    /// The length of all files that have a name.
    pub used_bytes: u64,
}

impl Tree {
    pub(super) fn new() -> Self {
        Self { folders: vec![Folder::default()], files: Vec::new(), used_bytes: 0 }
    }

    fn find(&self, path: &Path) -> io::Result<Node> {
        names(path).try_fold(Node::Folder(ROOT), |node, name| match node {
            Node::Folder(folder) => {
                self.folders[folder].cached.get(name).copied().ok_or(ErrorKind::NotFound.into())
            }
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        })
    }

    pub(super) fn folder(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::Folder(folder) => Ok(folder),
            Node::File(_) => Err(ErrorKind::NotADirectory.into()),
        }
    }

    pub(super) fn file(&self, path: &Path) -> io::Result<usize> {
        match self.find(path)? {
            Node::File(file) => Ok(file),
            Node::Folder(_) => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn entry<'a>(&self, path: &'a Path) -> io::Result<(usize, &'a str)> {
        let name = path.file_name().and_then(|name| name.to_str());
        let (parent, name) = path.parent().zip(name).ok_or(ErrorKind::InvalidInput)?;
        Ok((self.folder(parent)?, name))
    }

    fn vacant_entry<'a>(&self, path: &'a Path) -> io::Result<(usize, &'a str)> {
        let (folder, name) = self.entry(path)?;
        if self.folders[folder].cached.contains_key(name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        Ok((folder, name))
    }

    pub(super) fn content(&self, file: usize) -> &Content {
        &self.files[file]
    }

    pub(super) fn edit(&mut self, file: usize, change: impl FnOnce(&mut Content)) {
        let used = |content: &Content| if content.links > 0 { content.len() as u64 } else { 0 };
        let content = &mut self.files[file];
        self.used_bytes -= used(content);
        change(content);
        self.used_bytes += used(content);
    }

    pub(super) fn create_dirs(&mut self, path: &Path) -> io::Result<()> {
        let mut folder = ROOT;
        for name in names(path) {
            folder = match self.folders[folder].cached.get(name) {
                Some(Node::Folder(child)) => *child,
                Some(Node::File(_)) => return Err(ErrorKind::NotADirectory.into()),
                None => {
                    let child = self.folders.len();
                    self.folders.push(Folder::default());
                    self.folders[folder].set(name, Some(Node::Folder(child)));
                    child
                }
            };
        }
        Ok(())
    }

    pub(super) fn create(&mut self, path: &Path) -> io::Result<usize> {
        let ((folder, name), file) = (self.vacant_entry(path)?, self.files.len());
        self.files.push(Content::default());
        self.files[file].links = 1;
        self.folders[folder].set(name, Some(Node::File(file)));
        Ok(file)
    }

    pub(super) fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        Ok(self.folders[self.folder(path)?].cached.keys().cloned().collect())
    }

    pub(super) fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let (file, from, to) = (self.file(from)?, self.entry(from)?, self.vacant_entry(to)?);
        self.folders[to.0].set(to.1, Some(Node::File(file)));
        self.folders[from.0].set(from.1, None);
        Ok(())
    }

    pub(super) fn remove(&mut self, path: &Path) -> io::Result<()> {
        let (file, (folder, name)) = (self.file(path)?, self.entry(path)?);
        self.folders[folder].set(name, None);
        self.edit(file, |content| content.links -= 1);
        Ok(())
    }

    /// Leaves the folder's other names as unsynced as they were.
    pub(super) fn remove_durably(&mut self, path: &Path) -> io::Result<()> {
        self.remove(path)?;
        let (folder, name) = self.entry(path)?;
        self.folders[folder].unsynced.retain(|(other, _)| other != name);
        self.folders[folder].durable.remove(name);
        Ok(())
    }

    pub(super) fn sync_dir(&mut self, path: &Path) -> io::Result<()> {
        let folder = self.folder(path)?;
        self.folders[folder].write_back(|| true);
        Ok(())
    }

    pub(super) fn lose_power(&mut self, random: &mut Rng) {
        let mut links = vec![0; self.files.len()];
        let mut reached = vec![ROOT];
        while let Some(folder) = reached.pop() {
            let folder = &mut self.folders[folder];
            if !folder.unsynced.is_empty() {
                folder.write_back(random_survival(random));
                folder.cached.clone_from(&folder.durable);
            }
            for node in folder.cached.values() {
                match *node {
                    Node::Folder(child) => reached.push(child),
                    Node::File(file) => links[file] += 1,
                }
            }
        }
        self.used_bytes = 0;
        for (content, links) in self.files.iter_mut().zip(links) {
            match links {
                0 => *content = Content::default(),
                _ => content.lose_power(random_survival(random)),
            }
            content.links = links;
            self.used_bytes += content.len() as u64;
        }
    }
}

fn names(path: &Path) -> impl Iterator<Item = &str> {
    path.components().filter_map(|component| match component {
        Component::Normal(name) => name.to_str(),
        _ => None,
    })
}
