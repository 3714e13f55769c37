//! Each format's encoder against its reader. Other people's readers judge in `tests/readers`.

#[cfg(feature = "parquet")]
mod columns;
mod damage;
mod events;
#[cfg(feature = "parquet")]
mod foreign;
#[cfg(feature = "parquet")]
mod parquet;

use std::io;

use logweir_sinks::BoxError;
use logweir_sinks::format::{Contents, Field, Format, Rows};
use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() }
}

/// A file with a flush after every `block_rows` rows.
fn encode(
    format: &dyn Format,
    fields: &[Field],
    rows: Rows<'_>,
    block_rows: usize,
) -> Result<Vec<u8>, BoxError> {
    let (mut encoder, mut file) = (format.encoder(fields)?, Vec::new());
    for selected in rows.selected.chunks(block_rows) {
        encoder.append(&[Rows { selected, ..rows }])?;
        if selected.len() == block_rows {
            encoder.flush_block(&mut file)?;
        }
    }
    encoder.finish(&mut file)?;
    Ok(file)
}

fn print(file: &[u8]) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    Contents::from_bytes(file.to_vec()).print(&mut out).map(|()| out)
}

/// Numbers that follow from a seed.
struct Dice(u64);

impl Dice {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(1);
        xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes())
    }

    fn bytes(&mut self, count: usize) -> Vec<u8> {
        (0..count).map(|_| self.next() as u8).collect()
    }
}
