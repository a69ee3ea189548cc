//! What a real broker will not show on demand, against a scripted one. These tests need no JVM.

mod aborts;
mod balancers;
mod broker;
mod buffers;
mod discovery;
mod limits;
mod names;
mod relay;
mod shutdown;
