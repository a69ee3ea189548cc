//! Measures the random-id detector. `--nocapture` prints the figures in docs/internals/random-ids.md.

mod caught;
mod debian;
mod hostile;
mod shapes;
mod spared;
mod styles;
