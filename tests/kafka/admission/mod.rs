//! Refusing and delaying a producer's start.

mod budgets;
mod duplicates;
mod recommended;
mod recoveries;
mod refusals;
