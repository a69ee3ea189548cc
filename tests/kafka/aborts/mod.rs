//! Aborting stragglers, and leaving every other transaction alone.
//!
//! A test that fails if the proxy is a second late belongs in `deadlines`.

mod by_hand;
mod by_hand_through_proxy;
mod clamp;
mod crashes;
mod cut_connections;
mod deadlines;
mod each_library;
mod hanging;
mod healthy;
mod observe_mode;
mod open_at_start;
mod survivors;
mod trouble;
mod two_proxies;
