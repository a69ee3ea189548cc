//! Hands libFuzzer's inputs to the checks in `src/requests.rs`.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| fencepost_fuzz::requests::check(input));
