//! The verdict on each InitProducerId.

mod budgets;
mod checks;
mod clamps;
mod duplicates;
mod fairness;
mod fixed_names;
mod frameworks;
mod members;
mod recoveries;
mod refused_runs;
