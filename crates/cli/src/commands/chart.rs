//! Bar charts for a terminal.

const BAR_CELLS: f64 = 30.0;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

/// Formats a count, its percentage of `total` and its bar, in aligned columns. `most` is the count
/// that gets the longest bar.
pub fn row(count: u64, most: u64, total: u64) -> String {
    let eighths = (8.0 * BAR_CELLS * count as f64 / most.max(1) as f64).ceil() as usize;
    let bar = "█".repeat(eighths / 8) + EIGHTHS[eighths % 8];
    let share = 100.0 * count as f64 / total.max(1) as f64;
    format!(
        "{count:>digits$} {share:5.1}% {bar:<cells$}",
        digits = most.to_string().len(),
        cells = BAR_CELLS as usize
    )
}

/// Escapes control characters and invalid UTF-8, so that printing an item cannot send commands to
/// the terminal.
pub fn harmless(item: &[u8]) -> String {
    let mut text = String::new();
    for chunk in item.utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_control() {
                text.extend(letter.escape_default())
            } else {
                text.push(letter)
            }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}
