//! Configurations whose parts would store an event again and again.

use crate::site::{SOURCE, Site};

fn sink(name: &str, path: &str, keys: &str) -> String {
    format!("[sinks.{name}]\ntype = 'files'\npath = '{path}'\n{keys}\n")
}

#[track_caller]
fn check(config: &str, refusal: Option<&str>) {
    let site = Site::with_config(config);
    std::fs::create_dir(site.path("out")).unwrap();
    std::os::unix::fs::symlink("out", site.path("link")).unwrap();
    let ran = site.run("check agent.toml");
    let is_expected =
        refusal.map_or(ran.code == 0, |words| ran.code == 1 && ran.err.contains(words));
    assert!(is_expected, "{config}\n{}", ran.err);
}

#[test]
fn two_sinks_may_share_a_table_only_if_no_event_goes_to_both() {
    let twice = Some("sinks.b.path: the sink `a` would put the same events into this table");
    let (errors, rest) = ("filter.equals.level = 'error'", "filter.differs.level = 'error'");
    for ((path, keys), (other_path, other_keys), refusal) in [
        (("out", ""), ("out", ""), twice),
        (("out/%{service}", ""), ("./x/../out/%{service}/", "file_prefix = 'b'"), twice),
        (("out/dt=%Y", ""), ("link/dt=%Y/hour=%H", ""), twice),
        (("out/%{service}/dt=%Y", ""), ("out/%{service}/dt=%Y/hour=%H", ""), twice),
        (("out", errors), ("out", ""), twice),
        (("out", "filter.equals.level = ['error', 'warn']"), ("out", rest), twice),
        (("out", "group = 'g'"), ("out", "group = 'h'"), twice),
        (("out", errors), ("out", rest), None),
        (("out", "group = 'g'"), ("out", "group = 'g'"), None),
        (("out/a/dt=%Y", ""), ("out/b/dt=%Y", ""), None),
        (("out/a-%Y", ""), ("out/b-%Y", ""), None),
    ] {
        check(&format!("{}{}", sink("a", path, keys), sink("b", other_path, other_keys)), refusal);
    }
}

#[test]
fn no_source_may_read_files_that_hold_its_own_events() {
    let circle = Some("sources.lines: it would read what the sink `a` writes");
    let text = "format = 'text'\nfile_suffix = '.txt'";
    for (source, path, refusal) in [
        ("type = 'tail'\npaths = ['out/*']", "out", circle),
        ("type = 'tail'\npaths = ['link/**/*.txt']", "out/dt=%Y-%m-%d", circle),
        ("type = 'tail'\npaths = ['out/api/*/part-*']", "out/%{service}/%Y", circle),
        ("type = 'tail'\npaths = ['**/*.log']", "out", Some("the agent's own log in data/main")),
        ("type = 'tail'\npaths = ['out/at-2???/*']", "out/at-%Y", circle),
        ("type = 'spooldir'\ndir = 'out'", "out", circle),
        ("type = 'spooldir'\ndir = 'out'\nrecursive = true", "out/%Y", circle),
        ("type = 'spooldir'\ndir = 'out'", "out/%Y", None),
        ("type = 'tail'\npaths = ['out/*.log']", "out", None),
        ("type = 'tail'\npaths = ['out/*']\nexclude = ['part-*', 'part.*']", "out", None),
        ("type = 'tail'\npaths = ['out/*']", "out/%Y", None),
    ] {
        check(&format!("[sources.lines]\n{source}\n{}", sink("a", path, text)), refusal);
    }
}

#[test]
fn one_channel_may_read_anothers_files_unless_that_closes_a_circle() {
    let tail = |name: &str, folder: &str| {
        format!(
            "[channels.{name}]\n[sources.{name}]\ntype = 'tail'\npaths = ['{folder}/*']\nchannel = '{name}'\n"
        )
    };
    let sinks = sink("a", "middle", "channel = 'a'") + &sink("b", "out", "channel = 'b'");
    check(&format!("{}{}{sinks}", tail("a", "in"), tail("b", "middle")), None);
    check(&format!("{}{}{sinks}", tail("a", "out"), tail("b", "middle")), Some("without end"));

    let filtered = sink("a", "out", "filter.source = 'web'");
    check(&format!("{SOURCE}{}{filtered}", tail("main", "out")), None);
}
