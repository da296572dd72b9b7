//! Logarithms and powers from IEEE 754's exactly rounded operations alone.
//!
//! Their results decide stored bytes, so they must be the same on every platform and in every
//! release. The C library's are not.

use std::f64::consts::{LN_2, SQRT_2};

const MANTISSA_BITS: u32 = 52;
const EXPONENT_BIAS: i64 = 1023;

/// `ln((1 + s) / (1 - s))` for `|s|` up to 0.172.
fn ln_ratio(s: f64) -> f64 {
    let square = s * s;
    let series = (0..12).rev().fold(0.0, |sum, i| sum * square + 1.0 / f64::from(2 * i + 1));
    2.0 * s * series
}

/// The natural logarithm of a finite `x`; minus infinity unless it is positive.
pub(crate) fn ln(x: f64) -> f64 {
    if x <= 0.0 {
        return f64::NEG_INFINITY;
    }
    if x < f64::MIN_POSITIVE {
        return ln(x * power_of_two(64)) - 64.0 * LN_2;
    }
    let mut exponent = (x.to_bits() >> MANTISSA_BITS) as i64 - EXPONENT_BIAS;
    let mut mantissa = x / power_of_two(exponent);
    if mantissa > SQRT_2 {
        mantissa /= 2.0;
        exponent += 1;
    }
    exponent as f64 * LN_2 + ln_ratio((mantissa - 1.0) / (mantissa + 1.0))
}

/// `ln(1 + x)`, accurate for small `x`.
pub(crate) fn ln_1p(x: f64) -> f64 {
    if x.abs() < 0.25 { ln_ratio(x / (2.0 + x)) } else { ln(1.0 + x) }
}

/// `e^x` for `x` up to 700.
pub(crate) fn exp(x: f64) -> f64 {
    if x < -746.0 {
        return 0.0;
    }
    let twos = (x / LN_2).round();
    let rest = x - twos * LN_2;
    let series = (1..15).rev().fold(1.0, |sum, i| 1.0 + sum * rest * (1.0 / f64::from(i)));
    // In two steps, because the result may be subnormal.
    let half = twos as i64 / 2;
    series * power_of_two(half) * power_of_two(twos as i64 - half)
}

/// `base^exponent` by repeated squaring.
pub(crate) fn power(mut base: f64, mut exponent: u64) -> f64 {
    let mut product = 1.0;
    while exponent > 0 {
        if exponent & 1 == 1 {
            product *= base;
        }
        base *= base;
        exponent >>= 1;
    }
    product
}

fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + EXPONENT_BIAS) as u64) << MANTISSA_BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(ours: f64, theirs: f64, tolerance: f64) {
        assert!((ours - theirs).abs() <= tolerance * theirs.abs(), "{ours} against {theirs}");
    }

    #[test]
    fn agrees_with_the_platform() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let x = f64::from_bits(random.u64(1..f64::MAX.to_bits()));
            assert_close(ln(x), x.ln(), 1e-14);
            let small = -random.f64().powi(random.i32(1..20));
            assert_close(ln_1p(small), small.ln_1p(), 1e-14);
            let y = random.f64() * 1400.0 - 700.0;
            assert_close(exp(y), y.exp(), 1e-12);
        }
        assert_close(power(0.9, 300), 0.9_f64.powi(300), 1e-13);
    }

    #[test]
    fn reaches_the_ends_of_the_range() {
        assert_eq!(ln(1.0), 0.0);
        assert_eq!(ln_1p(-1.0), f64::NEG_INFINITY);
        assert_eq!(exp(f64::NEG_INFINITY), 0.0);
        assert_eq!(exp(ln(5e-324)), 5e-324);
    }
}
