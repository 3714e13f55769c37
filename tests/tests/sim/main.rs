//! The simulated disk, the scenarios on it, and proof that they can fail.

mod contract;
mod faults;
mod folder_catalog;
mod iceberg;
mod operator;
mod own_state;
mod scenarios;
mod sensitivity;
mod settling;
mod sharing;
mod stores;
