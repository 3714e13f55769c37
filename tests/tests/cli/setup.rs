//! What a new user meets first: `--help`, `init`, completions, and the crates' dependencies.

use std::path::Path;
use std::process::Command;

use logweir_crashtest::real::logweir_binary;

use crate::site::{Site, events, eventually, post};

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", output.stderr.escape_ascii());
    String::from_utf8(output.stdout).unwrap()
}

/// Checks a command and all those under it, and returns how many that is.
fn check_help(program: &Path, words: &[&str]) -> usize {
    let help = output(Command::new(program).args(words).arg("--help"));
    let call = format!("{} {}", program.file_name().unwrap().display(), words.join(" "));
    let example = help.split_once("\nExample").map_or("", |(_, example)| example);
    assert!(example.contains(&call), "`{call} --help` has no example");

    let listed = help.split_once("Commands:\n").map_or("", |(_, listed)| listed);
    let lines = listed.lines().take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.split_whitespace().next());
    let names = names.filter(|name| *name != "help");
    1 + names.map(|name| check_help(program, &[words, &[name]].concat())).sum::<usize>()
}

#[test]
fn every_help_has_an_example() {
    assert!(check_help(&logweir_binary().unwrap(), &[]) >= 15);
    assert!(check_help(env!("CARGO_BIN_EXE_logweir-crashtest").as_ref(), &[]) >= 4);
}

#[test]
fn the_starting_configuration_runs_quietly() {
    let site = Site::new();
    site.run("init").says(0, "logweir run logweir.toml");
    let starter = std::fs::read_to_string(site.path("logweir.toml")).unwrap();
    site.write("agent.toml", starter.replace(":8080", ":0"));
    let (mut agent, address) = site.start();
    assert_eq!(post(address, &[], events(0..2)), 200);
    std::fs::create_dir(site.path("logs")).unwrap();
    site.write("logs/app.log", events(2..4));
    eventually(|| !site.files("out", ".orc").is_empty() && site.ids("out").len() == 4);
    agent.stop().unwrap();
    assert_eq!(site.ids("out"), [0, 1, 2, 3]);
    let said = agent.stderr();
    assert!(said.lines().count() <= 5 && said.lines().all(|line| line.contains("INFO")), "{said}");
}

#[test]
fn the_settings_that_are_commented_out_are_valid() {
    let packaged = include_str!("../../../engine/packaging/logweir.toml");
    for config in [&Site::new().run("init -").says(0, "").out, packaged] {
        let lines = config.lines().filter(|line| !line.starts_with("# "));
        let enabled: String = lines.flat_map(|line| [line.trim_start_matches('#'), "\n"]).collect();
        Site::with_config(&enabled).run("check agent.toml").says(0, "is valid");
    }
}

#[test]
fn init_overwrites_nothing_and_follows_no_link() {
    let site = Site::with_config("mine");
    site.run("init agent.toml").says(1, "agent.toml exists");
    assert_eq!(std::fs::read(site.path("agent.toml")).unwrap(), b"mine");
    std::os::unix::fs::symlink("elsewhere", site.path("link")).unwrap();
    site.run("init link").says(1, "link exists");
    site.run("init no/folder.toml").says(1, "cannot write no/folder.toml");
}

#[test]
fn bash_completes_commands_and_flags() {
    let complete = |words: &str| {
        let script = format!(
            r#"source <("$0" completions bash); COMP_WORDS=({words})
            COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _logweir logweir "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        output(Command::new("bash").args(["-c", &script]).arg(logweir_binary().unwrap()))
    };
    assert_eq!(complete("logweir dead"), "dead-letters\n");
    assert_eq!(complete("logweir load --dry"), "--dry-run\n");
}

#[test]
fn the_channel_alone_needs_no_tokio_arrow_or_c() {
    let tree = "tree --frozen --package logweir-wal --edges normal,build --prefix none";
    let tree = output(Command::new(env!("CARGO")).args(tree.split(' ')));
    assert!(tree.contains("memmap2"));
    for name in tree.lines().filter_map(|line| line.split(' ').next()) {
        let builds_c = ["cc", "cmake", "pkg-config", "bindgen"].contains(&name);
        assert!(!builds_c && !name.starts_with("tokio") && !name.starts_with("arrow"), "{name}");
    }
}
