//! The Elasticsearch sink against a scripted server, for replies that a real one gives only by chance.

mod documents;
mod model;
mod outcomes;
mod pace;
mod rig;
mod server;
