//! Flume's HTTP monitoring, which is configured by system properties on its command line.

use super::agent::Agent;
use super::table::Table;

const PORT_DEFAULT: u16 = 41414;

/// The table `[admin]`.
pub(super) fn translate(agent: &Agent) -> Option<Table> {
    let kind = agent.launch.property("flume.monitoring.type")?;
    if !kind.eq_ignore_ascii_case("http") {
        let warning =
            format!("-Dflume.monitoring.type={kind} is ignored; only `http` is supported");
        agent.warn(&agent.start, warning);
        return None;
    }
    let port = agent.launch.property("flume.monitoring.port");
    let Ok(port) = port.map_or(Ok(PORT_DEFAULT), |port| port.trim().parse()) else {
        agent.error(&agent.start, "-Dflume.monitoring.port: give a port, such as 41414");
        return None;
    };
    let mut table = Table::new(&agent.start);
    // Flume listens on every interface too. Without a token, other machines get only counts.
    table.set("listen", format!("0.0.0.0:{port}"));
    table.set("metrics", "flume");
    Some(table)
}
