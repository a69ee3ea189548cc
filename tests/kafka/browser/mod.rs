//! The tests that need Chromium.

mod finding_things;
mod replicas;
mod status_page;
mod staying_true;
