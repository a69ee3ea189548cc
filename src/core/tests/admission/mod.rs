//! The verdict on each InitProducerId.

mod budgets;
mod checks;
mod clamps;
mod duplicates;
mod recoveries;
