//! Reads the usual number without a call to the server's parser, and to the same double.

/// Any integer of this many digits is exact as a double, and so is its power of ten. Their quotient
/// is then the nearest double to the number (Clinger, "How to Read Floating Point Numbers Accurately",
/// 1990).
const DIGITS_MAX: usize = 15;

const POWERS_OF_TEN: [f64; DIGITS_MAX] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];

/// Reads `digits` or `digits.digits`. `None` leaves the word to the server.
#[inline]
pub(crate) fn short_decimal(word: &[u8]) -> Option<f64> {
    if word.len() > DIGITS_MAX {
        return None;
    }
    let mut digits = 0;
    let mut decimals = 0;
    for (at, &byte) in word.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = 10 * digits + i64::from(byte - b'0'),
            b'.' if decimals == 0 && at > 0 && at + 1 < word.len() => {
                decimals = word.len() - 1 - at
            }
            _ => return None,
        }
    }
    (!word.is_empty()).then(|| digits as f64 / POWERS_OF_TEN[decimals])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_gives_the_nearest_double() {
        let mut random = fastrand::Rng::with_seed(61);
        for _ in 0..200_000 {
            let mut word: String =
                (0..random.usize(2..DIGITS_MAX)).map(|_| random.digit(10)).collect();
            word.insert(random.usize(1..word.len()), random.choice(['.', '.', '9']).unwrap());
            assert_eq!(short_decimal(word.as_bytes()), word.parse().ok(), "{word}");
        }
    }

    #[test]
    fn it_leaves_every_other_form_to_the_server() {
        for word in ["", ".", "1.", ".5", "1.2.3", "-1", "1e3", " 1", "inf", "9007199254740993"] {
            assert_eq!(short_decimal(word.as_bytes()), None, "{word}");
        }
    }
}
