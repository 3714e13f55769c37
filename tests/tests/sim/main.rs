//! The simulated disk, the scenarios on it, and proof that they can fail.

mod contract;
mod faults;
mod operator;
mod scenarios;
mod sensitivity;
mod settling;
mod sharing;
mod stores;
