//! Flume 1.11, as a peer that runs the same configuration.

use std::process::Command;

use crate::hdfs::Hdfs;

/// Flume's name in the table.
pub const NAME: &str = "Flume 1.11";

/// What `flume-ng agent` would run, without the flags that name the agent and its file.
///
/// The collector and the compilers are the JVM's defaults. A larger heap would count against it.
pub fn command(hdfs: &Hdfs) -> Command {
    let mut java = Command::new("java");
    let class_path = format!("{}/*:{}", hdfs.flume_jars.display(), hdfs.conf_dir.display());
    java.args(["-Xms100m", "-Xmx512m", "-cp", &class_path, "org.apache.flume.node.Application"]);
    java
}
