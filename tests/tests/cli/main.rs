//! The real binary, used as its manual says.

mod agent;
mod dead_letters;
mod decode;
mod http;
mod keys;
mod load;
mod log;
mod routing;
mod scale;
mod schema;
mod site;
