//! What a real broker will not show on demand, against a scripted one.

mod aborts;
mod broker;
mod buffers;
mod discovery;
mod limits;
mod relay;
mod shutdown;
