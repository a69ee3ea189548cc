//! Hands libFuzzer's inputs to the checks in `src/sasl.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| fencepost_fuzz::sasl::check(input));
