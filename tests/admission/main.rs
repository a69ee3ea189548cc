//! The recommended policy, as shipped, between real clients and a real broker: what it must stop,
//! and what it must let through. docs/internals/admission.md holds the figures that these tests print.

mod budgets;
mod churn;
mod duplicates;
mod recovery;
mod replica;
mod restarts;
mod scene;
mod short_lived;
