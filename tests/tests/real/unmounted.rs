//! A sink whose folder is on a file system that is unmounted.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use logweir_crashtest::real::{Agent, Client, PATIENCE, logweir_binary};
use tempfile::TempDir;

const NOT_MOUNTED: &str = "is not mounted; mount it, or else create the file";

/// The folder `disk` is bound to `mnt`, so that its files outlast an unmount.
struct Rig {
    root: &'static str,
    scratch: TempDir,
}

impl Rig {
    fn mounted(root: &'static str) -> Self {
        let rig = Self { root, scratch: tempfile::tempdir().unwrap() };
        let config = format!(
            "sources.web = {{ type = \"http\", listen = \"127.0.0.1:0\" }}\n\
             sinks.lake = {{ type = \"files\", path = \"{root}\", roll.count = 1 }}"
        );
        fs::write(rig.path("agent.toml"), config).unwrap();
        fs::create_dir(rig.path("disk")).unwrap();
        fs::create_dir(rig.path("mnt")).unwrap();
        rig.mount();
        rig
    }

    fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    fn mount(&self) {
        let folders = [self.path("disk"), self.path("mnt")];
        assert!(Command::new("mount").arg("--bind").args(folders).status().unwrap().success());
    }

    fn unmount(&self) -> bool {
        let output = Command::new("umount").arg("--lazy").arg(self.path("mnt")).output();
        output.is_ok_and(|output| output.status.success())
    }

    fn start(&self) -> Agent {
        Agent::start(&logweir_binary().unwrap(), &self.path("agent.toml")).unwrap()
    }

    fn wait_for_files(&self, count: usize) {
        let deadline = Instant::now() + PATIENCE;
        while names(&self.path(self.root)).iter().filter(|name| name.ends_with(".orc")).count()
            != count
        {
            assert!(Instant::now() < deadline, "{:?}", names(&self.path(self.root)));
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.unmount();
    }
}

fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn post(agent: &mut Agent) {
    let mut client = Client::connect(agent.address().unwrap()).unwrap();
    assert_eq!(client.post(&[], r#"{"id":1}"#).unwrap().status, 200);
}

#[test]
#[ignore = "needs root"]
fn events_wait_while_the_mount_is_missing_and_across_a_restart() {
    for root in ["mnt/lake/out", "mnt"] {
        let rig = Rig::mounted(root);
        let mut agent = rig.start();
        post(&mut agent);
        rig.wait_for_files(1);

        assert!(rig.unmount());
        post(&mut agent);
        agent.wait_for_words(NOT_MOUNTED).unwrap();
        agent.kill().unwrap();
        let mut agent = rig.start();
        agent.wait_for_words(NOT_MOUNTED).unwrap();
        assert_eq!(names(&rig.path("mnt")), [""; 0]);

        rig.mount();
        rig.wait_for_files(2);
        agent.stop().unwrap();
    }
}

#[test]
#[ignore = "needs root"]
fn a_start_without_the_mount_reports_it_at_once_and_the_remedy_works() {
    let rig = Rig::mounted("mnt/out");
    let mut agent = rig.start();
    agent.address().unwrap();
    agent.stop().unwrap();
    assert!(rig.unmount());

    let mut agent = rig.start();
    agent.wait_for_words(NOT_MOUNTED).unwrap();
    fs::create_dir(rig.path("mnt/out")).unwrap();
    fs::write(rig.path("mnt/out/.logweir-no-mount"), "").unwrap();
    post(&mut agent);
    rig.wait_for_files(1);
}

#[test]
#[ignore = "needs root"]
fn a_root_that_was_only_deleted_is_created_again() {
    let rig = Rig::mounted("mnt/lake/out");
    for _ in 0..2 {
        let mut agent = rig.start();
        post(&mut agent);
        rig.wait_for_files(1);
        agent.stop().unwrap();
        fs::remove_dir_all(rig.path("mnt/lake")).unwrap();
    }
}

/// systemd's `ReadWritePaths` makes such a mount, which a run outside the service does not have.
#[test]
#[ignore = "needs root"]
fn a_folder_that_was_bound_to_itself_needs_no_mount() {
    let rig = Rig::mounted("mnt/out");
    assert!(rig.unmount());
    fs::remove_dir(rig.path("disk")).unwrap();
    std::os::unix::fs::symlink("mnt", rig.path("disk")).unwrap();
    rig.mount();
    for count in [1, 2] {
        let mut agent = rig.start();
        post(&mut agent);
        rig.wait_for_files(count);
        agent.stop().unwrap();
        assert_eq!(rig.unmount(), count == 1);
    }
}
