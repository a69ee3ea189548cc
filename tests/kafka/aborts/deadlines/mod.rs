//! The tests that need a quiet machine. They are in one module so that they start in a row, and the
//! other tests have to pause only once.

mod balancers;
mod crashes;
mod frozen;
mod races;
mod rate_limit;
mod triggers;
