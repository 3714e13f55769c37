//! Flume's properties: whatever converts is a valid configuration, and every remark names a line.
//!
//! Nothing is started, so no address is bound and no path or command in the input is used.

#![no_main]

use std::path::Path;

use logweir::Config;
use logweir::flume::{Launch, translate};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let remarks = match translate(&[("flume.conf", bytes)], &Launch::new("/fuzz")) {
        Ok(translation) => {
            let mut messages = translation.warnings.iter().map(|warning| &warning.message);
            if !messages.any(|message| message.starts_with("the environment variable")) {
                Config::parse(&translation.toml, Path::new("/elsewhere/agent.toml")).unwrap();
            }
            translation.warnings
        }
        Err(refusal) => {
            assert!(!refusal.errors.is_empty());
            [refusal.errors, refusal.warnings].concat()
        }
    };
    let lines = 1 + bytes.iter().filter(|byte| matches!(byte, b'\n' | b'\r')).count();
    for remark in remarks {
        assert!((1..=lines).contains(&remark.place.line), "{remark}");
    }
});
