//! The tests that need Chromium.

mod replicas;
mod status_page;
