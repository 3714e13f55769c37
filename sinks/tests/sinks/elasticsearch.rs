//! The Elasticsearch sink against a scripted server, for replies that a real one gives only by chance.

mod blame;
mod documents;
mod ids;
mod model;
mod outcomes;
mod pace;
mod rig;
mod server;
