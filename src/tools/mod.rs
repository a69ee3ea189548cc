//! The work behind the commands that need no running proxy.

pub mod policy;
pub mod scan;
