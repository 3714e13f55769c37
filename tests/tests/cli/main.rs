//! The real binary, used as its manual says.

mod admin;
mod agent;
mod avro;
mod commands;
mod dead_letters;
mod decode;
mod flume;
mod guards;
mod handlers;
mod http;
mod keys;
mod lines;
mod load;
mod log;
mod reload;
mod routing;
mod scale;
mod schema;
mod service;
mod setup;
mod site;
mod spooldir;
mod tail;
mod tail_rotation;
mod tailing;
mod tiers;
