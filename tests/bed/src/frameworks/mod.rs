//! Applications built on real frameworks, each in a process of its own.

mod streams;

pub use streams::WordCount;
