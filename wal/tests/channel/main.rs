//! The channel as its callers see it, on real files.

mod checkpoints;
mod commits;
mod consumers;
mod copies;
mod damage;
mod failures;
mod fixture;
mod model;
mod opening;
mod routing;
mod space;
mod vanishing;
