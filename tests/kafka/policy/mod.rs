//! Reloading a policy, and writing one from the audit log.

mod audit;
mod reload;
