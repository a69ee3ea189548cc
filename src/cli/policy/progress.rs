//! Shows on standard error how far `replay` and `suggest` have got.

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
        let style = ProgressStyle::with_template(template).expect("a valid template");
        let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = bar.with_style(style).with_message(message);
        Self {
            bar: bar.with_finish(ProgressFinish::AndClear),
            last_line: Cell::new(Instant::now()),
        }
    }

    pub fn advance(&self, amount: u64) {
        self.bar.inc(amount);
        if !self.bar.is_hidden() || self.last_line.get().elapsed() < LINE_INTERVAL {
            return;
        }
        self.last_line.set(Instant::now());
        let (message, done) = (self.bar.message(), self.bar.position());
        match self.bar.length() {
            Some(total) => eprintln!("{message}: {}%", done * 100 / total.max(done).max(1)),
            None => eprintln!("{message}: {} MB", done / 1_000_000),
        }
    }
}
