//! Applications built on real frameworks, each in a process of its own.

mod application;
mod connect;
mod flink;
mod spring;
mod streams;

pub use application::{Application, Point, Route};
pub use connect::Worker;
pub use flink::{FlinkJob, Naming};
pub use spring::{SpringListener, Suffixes};
pub use streams::{StreamsCopy, WordCount};
