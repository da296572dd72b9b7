//! `plan`: searches the library's own sizing, so its figures are a server's.

use anyhow::{Result, bail, ensure};
use rustbloom::BloomOptions;

use crate::amounts::{show_bytes, show_rate};
use crate::cli::Plan;
use crate::output::print;

const ITEMS_MAX: u64 = 1 << 40;

/// Rates of two digits, from 0.25 down to 1e-30.
fn rates() -> impl Iterator<Item = f64> {
    let decade = |exponent| {
        (10..100).rev().filter_map(move |digits| format!("{digits}e-{exponent}").parse().ok())
    };
    (2..=31).flat_map(decade).filter(|&rate| rate <= 0.25)
}

pub fn run(plan: &Plan) -> Result<()> {
    print(describe(plan)?.as_bytes())
}

fn describe(plan: &Plan) -> Result<String> {
    let expansion = if plan.nonscaling { 0 } else { 2 };
    let size = |items, rate| BloomOptions::new(items, rate).expansion(expansion).bytes();
    let fits = |items, rate, memory| size(items, rate).is_ok_and(|bytes| bytes <= memory);
    let ensure_fits = |items, rate, memory| {
        let least = size(items, rate)?;
        ensure!(
            least <= memory,
            "that is too little memory: {items} items at a rate of {} take {}",
            show_rate(rate),
            show_bytes(least)
        );
        Ok(())
    };
    let (items, rate) = match (plan.items, plan.error, plan.memory) {
        (Some(items), Some(rate), None) => (items, rate),
        (Some(items), Some(rate), Some(memory)) => {
            ensure_fits(items, rate, memory).map(|()| (items, rate))?
        }
        (Some(items), None, Some(memory)) => {
            ensure_fits(items, 0.25, memory)?;
            (items, rates().take_while(|&rate| fits(items, rate, memory)).last().unwrap_or(0.25))
        }
        (None, Some(rate), Some(memory)) => {
            ensure_fits(1, rate, memory)?;
            let with_bit = |items: u64, bit: u32| {
                if fits(items | 1 << bit, rate, memory) { items | 1 << bit } else { items }
            };
            ((0..=ITEMS_MAX.ilog2()).rev().fold(0, with_bit), rate)
        }
        _ => bail!("give two of --items, --error and --memory"),
    };
    let (bytes, shown_rate) = (size(items, rate)?, show_rate(rate));
    let (bits, option) =
        (8.0 * bytes as f64 / items as f64, if plan.nonscaling { " NONSCALING" } else { "" });
    Ok(format!(
        "items       {items}\n\
         error rate  {shown_rate} (1 in {:.0})\n\
         memory      {}, {bits:.2} bits an item\n\n\
         BF.RESERVE key {shown_rate} {items}{option}\n",
        1.0 / rate,
        show_bytes(bytes),
    ))
}
