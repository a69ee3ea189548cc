//! Shows on standard error how far a long command has got.

use std::cell::Cell;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// How often a line of progress is printed when there is no terminal for a bar.
const LINE_INTERVAL: Duration = Duration::from_secs(5);

/// A bar that is cleared when it is dropped.
pub(super) struct Progress {
    bar: ProgressBar,
    last_line: Cell<Instant>,
}

impl Progress {
    /// `total` is `None` if it is not known, as for standard input.
    pub fn new(message: &'static str, total: Option<u64>) -> Self {
        let template = match total {
            Some(_) => "{msg} {bar:30} {percent}%",
            None => "{msg} {spinner} {decimal_bytes}",
        };
        let progress = Self::with_template(template, total);
        progress.bar.set_message(message);
        progress
    }

    /// A bar for [`Self::set_step`].
    pub fn of_steps() -> Self {
        Self::with_template("reading {msg} {bar:30} {pos}/{len}", Some(0))
    }

    pub fn advance(&self, amount: u64) {
        self.bar.inc(amount);
        if !self.takes_line(false) {
            return;
        }
        let (message, done) = (self.bar.message(), self.bar.position());
        match self.bar.length() {
            Some(total) => eprintln!("{message}: {}%", done * 100 / total.max(done).max(1)),
            None => eprintln!("{message}: {} MB", done / 1_000_000),
        }
    }

    pub fn set_step(&self, step: &'static str, done: usize, total: usize) {
        let is_new_step = self.bar.message() != step;
        self.bar.set_message(step);
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
        if self.takes_line(is_new_step) {
            match done {
                0 => eprintln!("reading {step}"),
                _ => eprintln!("reading {step}: {done} of {total}"),
            }
        }
    }

    fn with_template(template: &str, total: Option<u64>) -> Self {
        let style = ProgressStyle::with_template(template).expect("a valid template");
        let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
        Self {
            bar: bar.with_style(style).with_finish(ProgressFinish::AndClear),
            last_line: Cell::new(Instant::now()),
        }
    }

    /// Says whether to print a line in place of the bar now, and if so starts the next interval.
    fn takes_line(&self, at_once: bool) -> bool {
        let is_due =
            self.bar.is_hidden() && (at_once || self.last_line.get().elapsed() >= LINE_INTERVAL);
        if is_due {
            self.last_line.set(Instant::now());
        }
        is_due
    }
}
