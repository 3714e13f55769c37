//! The keys that the Avro and HTTP sinks share.

use std::path::Path;
use std::sync::Arc;

use logweir_sinks::avro::AvroSinkOptions;
use logweir_sinks::http::HttpSinkOptions;
use logweir_sinks::settings::Document;
use logweir_sinks::{SINK_TYPES, SinkSettings};

fn read(sink_type: &str, keys: &str) -> Arc<dyn SinkSettings> {
    let (_, read) = SINK_TYPES.iter().find(|(name, _)| *name == sink_type).unwrap();
    read(&mut Document::parse(keys, Path::new("test.toml")).unwrap().top()).unwrap()
}

#[test]
fn both_sinks_read_the_backoff() {
    for (keys, expected_millis) in [
        ("", (100, 10_000)),
        ("backoff = { delay = '1s', max_delay = '1m' }", (1000, 60_000)),
        ("backoff = { type = 'constant', delay = '2s' }", (2000, 2000)),
        ("backoff.delay = '30s'", (30_000, 30_000)),
    ] {
        let avro = read("avro", &format!("address = '127.0.0.1:1'\n{keys}"));
        let http = read("http", &format!("url = 'http://127.0.0.1:1'\n{keys}"));
        let backoff = avro.downcast_ref::<AvroSinkOptions>().unwrap().backoff;
        assert_eq!(http.downcast_ref::<HttpSinkOptions>().unwrap().backoff, backoff);
        assert_eq!((backoff.delay.as_millis(), backoff.delay_max.as_millis()), expected_millis);
    }
}
