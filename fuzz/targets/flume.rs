//! Flume's properties: whatever converts is a valid configuration, and each diagnostic names a line.
//!
//! Nothing is started, so no address is bound and no path or command in the input is used.

#![no_main]

use std::path::Path;

use logweir::Config;
use logweir::flume::{Launch, translate};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let diagnostics = match translate(&[("flume.conf", bytes)], &Launch::new("/fuzz")) {
        Ok(translation) => {
            let mut messages = translation.warnings.iter().map(|warning| &warning.message);
            if !messages.any(|message| message.starts_with("the environment variable")) {
                Config::parse(&translation.toml, Path::new("/elsewhere/agent.toml")).unwrap();
            }
            translation.warnings
        }
        Err(error) => {
            assert!(!error.errors.is_empty());
            [error.errors, error.warnings].concat()
        }
    };
    let lines = 1 + bytes.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
    for diagnostic in diagnostics {
        assert!((1..=lines).contains(&diagnostic.location.line), "{diagnostic}");
    }
});
