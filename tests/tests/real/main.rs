//! Crashes the real `logweir` binary. `cargo test --workspace` builds it; `-- --ignored` adds the
//! tests that need root.

mod agent;
mod command;
mod dead_letters;
mod files;
mod full_disk;
mod kill;
mod load;
mod outcome;
mod power_cut;
mod unmounted;
