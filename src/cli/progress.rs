//! One line on a terminal's stderr that says what a long command is doing. A pipe or a log gets nothing.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

const REDRAW_INTERVAL: Duration = Duration::from_millis(200);

static LINE: LazyLock<ProgressBar> = LazyLock::new(|| {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})").expect("the template is valid");
    ProgressBar::new_spinner().with_style(style)
});

pub fn show(doing: impl Into<String>) {
    if !LINE.is_hidden() {
        LINE.set_message(doing.into());
        LINE.enable_steady_tick(REDRAW_INTERVAL);
    }
}

/// Nothing is shown before the first object, since a credential plugin may be asking for a password until then.
pub fn count_object() {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed) + 1;
    if count.is_multiple_of(1000) {
        show(format!("Reading the cluster: {count} objects"));
    }
}

/// To be called before anything else is written.
pub fn clear() {
    LINE.finish_and_clear();
}
