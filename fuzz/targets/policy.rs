//! Hands libFuzzer's inputs to the checks in `src/policy.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| fencepost_fuzz::policy::check(input));
