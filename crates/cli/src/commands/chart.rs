//! Bar charts for a terminal.

const BAR_CELLS: f64 = 30.0;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

/// An amount's percentage of `total`, and its bar, in columns of fixed width. `most` is the amount
/// that gets the longest bar.
pub fn bar(amount: f64, most: f64, total: f64) -> String {
    let share_of = |whole: f64| if whole > 0.0 { amount / whole } else { 0.0 };
    let eighths = (8.0 * BAR_CELLS * share_of(most)).ceil() as usize;
    let bar = "█".repeat(eighths / 8) + EIGHTHS[eighths % 8];
    format!("{:5.1}% {bar:<cells$}", 100.0 * share_of(total), cells = BAR_CELLS as usize)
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
