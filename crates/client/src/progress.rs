//! Progress bars.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Creates a progress bar. It is drawn on standard error, and only if that is a terminal.
pub fn progress(activity: &'static str, total_bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match total_bytes {
        Some(total) => (
            ProgressBar::new(total),
            "{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes} {eta}",
        ),
        None => (ProgressBar::no_length(), "{msg} {decimal_bytes} {decimal_bytes_per_sec}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_message(activity).with_finish(ProgressFinish::AndClear)
}
