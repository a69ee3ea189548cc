//! Real frameworks through the recommended policy, undeclared and with the one rule that declares
//! each, and under rules that abort.

/// Makes tests as `cases!` does, but only `scripts/test --slow` runs them.
macro_rules! slow_cases {
    ($test:ident: $($case:ident($($argument:expr),*)),+) => {
        $(#[test]
        #[ignore = "slow: scripts/test --slow frameworks:: runs it"]
        fn $case() { super::$test($($argument),*) })+
    };
}

mod connect;
mod flink;
pub mod late_commits;
pub mod pipeline;
mod spring;
mod streams;
mod survivors;
mod together;
