//! `plan`: works out items, error rate or memory from the other two. It searches with the library's
//! own sizing functions, so its figures match what a server allocates.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::ArgGroup;
use rustbloom_core::exhaustive::FilterFamily;
use rustbloom_core::rules::{Match, Rules};
use rustbloom_sets::{Parameters, SHARDS_MAX, show_rate};

use crate::amounts::{self, show_bytes};
use crate::blocklist::match_parser;
use crate::output::print;
use crate::target::Shards;

const ITEMS_MAX: u64 = 1 << 40;
/// The server's default `max-key-bytes`.
const KEY_BYTES_MAX: u64 = 16 << 30;

#[derive(clap::Args)]
#[command(group(ArgGroup::new("known").args(["items", "error", "memory"]).multiple(true).required(true)))]
pub struct Args {
    /// How many distinct items, such as 100M
    #[arg(long, value_name = "N", value_parser = amounts::count)]
    items: Option<u64>,
    /// The share of absent items that may seem present, such as 0.001 or 0.1%
    #[arg(long, value_name = "RATE", value_parser = amounts::rate)]
    error: Option<f64>,
    /// The filter's size, such as 200MB or 1GiB
    #[arg(long, value_name = "SIZE", value_parser = amounts::bytes)]
    memory: Option<u64>,
    /// Plan a slightly smaller filter that refuses items beyond its capacity
    #[arg(long)]
    nonscaling: bool,
    /// Plan a filter whose items expire after this long, such as 7d. --items counts those of one window
    #[arg(long, value_name = "TIME", value_parser = amounts::window)]
    window: Option<Duration>,
    /// Plan a cuckoo filter, which can remove items
    #[arg(long, conflicts_with_all = ["nonscaling", "window"])]
    cuckoo: bool,
    /// Plan a static filter, which is built from all its items at once
    #[arg(long = "static", conflicts_with_all = ["cuckoo", "window"])]
    is_static: bool,
    /// Plan a blocklist of domains, URLs, e-mail addresses and IP addresses. Ranges come on top
    #[arg(long = "match", value_name = "KIND", ignore_case = true, value_parser = match_parser(), conflicts_with_all = ["cuckoo", "window"])]
    matching: Option<Match>,
    #[command(flatten)]
    shards: Shards,
}

/// All rates with two significant digits, from 0.25 down to 1e-30.
fn rates() -> impl Iterator<Item = f64> {
    let decade = |exponent| {
        (10..100).rev().filter_map(move |digits| format!("{digits}e-{exponent}").parse().ok())
    };
    (2..=31).flat_map(decade).filter(|&rate| rate <= 0.25)
}

impl Args {
    /// The size of one shard, or of the only filter.
    fn key_bytes(&self, whole: Parameters, shards: Option<u32>) -> Result<u64> {
        if self.is_static {
            let share = whole.capacity.div_ceil(shards.unwrap_or(1).into());
            return Ok(whole.static_options().bytes(share)?);
        }
        whole.for_shard(shards).bytes()
    }

    fn parameters(&self, capacity: u64, error_rate: f64) -> Parameters {
        let family = if self.cuckoo { FilterFamily::Cuckoo } else { FilterFamily::Bloom };
        let Self { nonscaling, window, .. } = *self;
        let rules = Rules { matching: self.matching, ..Rules::NONE };
        Parameters {
            family,
            error_rate,
            capacity,
            nonscaling,
            window,
            seed: None,
            layout: None,
            rules,
        }
    }

    fn bytes(&self, items: u64, rate: f64) -> Result<u64> {
        let shards = self.shards.shards;
        Ok(self
            .key_bytes(self.parameters(items, rate), shards)?
            .saturating_mul(shards.unwrap_or(1).into()))
    }

    /// Returns the number of items and the error rate, working out whichever was not given.
    fn solve(&self) -> Result<(u64, f64)> {
        let fits = |items, rate, memory| self.bytes(items, rate).is_ok_and(|bytes| bytes <= memory);
        let ensure_fits = |items, rate, memory| {
            let least = self.bytes(items, rate)?;
            ensure!(
                least <= memory,
                "that is too little memory: {items} items at a rate of {} take {}",
                show_rate(rate),
                show_bytes(least)
            );
            Ok(())
        };
        Ok(match (self.items, self.error, self.memory) {
            (Some(items), Some(rate), None) => (items, rate),
            (Some(items), Some(rate), Some(memory)) => {
                ensure_fits(items, rate, memory).map(|()| (items, rate))?
            }
            (Some(items), None, Some(memory)) => {
                ensure_fits(items, 0.25, memory)?;
                (
                    items,
                    rates().take_while(|&rate| fits(items, rate, memory)).last().unwrap_or(0.25),
                )
            }
            (None, Some(rate), Some(memory)) => {
                ensure_fits(1, rate, memory)?;
                let with_bit = |items: u64, bit: u32| {
                    if fits(items | 1 << bit, rate, memory) { items | 1 << bit } else { items }
                };
                ((0..=ITEMS_MAX.ilog2()).rev().fold(0, with_bit), rate)
            }
            _ => bail!("give two of --items, --error and --memory"),
        })
    }
}

pub fn run(args: &Args) -> Result<()> {
    let (items, rate) = args.solve()?;
    let whole = args.parameters(items, rate);
    let shards = args.shards.shards;
    let bytes = args.bytes(items, rate)?;
    let key_bytes = args.key_bytes(whole, shards)?;
    let bits = 8.0 * bytes as f64 / items as f64;
    let mut text = format!(
        "items       {items}\n\
         error rate  {} (1 in {:.0})\n\
         memory      {}, {bits:.2} bits an item\n",
        show_rate(rate),
        1.0 / rate,
        show_bytes(bytes),
    );
    if let Some(count) = shards {
        text += &format!("shards      {count} of {}\n", show_bytes(key_bytes));
    }
    text += "\n";
    if key_bytes > KEY_BYTES_MAX {
        text += &over_limit(args, whole, key_bytes);
    }
    text += &match (args.is_static, shards) {
        (false, None) => reserve_line(whole),
        _ => build_line(whole, shards, args.is_static),
    };
    print(text.as_bytes())
}

fn over_limit(args: &Args, whole: Parameters, bytes: u64) -> String {
    let fits =
        |&count: &u32| args.key_bytes(whole, Some(count)).is_ok_and(|it| it <= KEY_BYTES_MAX);
    let shards =
        (2..=SHARDS_MAX).find(fits).map(|count| format!(" take --shards {count} or more, or"));
    format!(
        "By default a server refuses a key above 16 GiB. So{} load the module with:\nmax-key-bytes {}gb\n\n",
        shards.unwrap_or_default(),
        bytes.div_ceil(1 << 30)
    )
}

fn reserve_line(
    Parameters { family, error_rate, capacity, nonscaling, window, rules, .. }: Parameters,
) -> String {
    let rate = show_rate(error_rate);
    let nonscaling = if nonscaling { " NONSCALING" } else { "" };
    let window = window.map(|it| format!(" WINDOW {}", it.as_secs())).unwrap_or_default();
    let rules: String = rules.options().flat_map(|word| [" ", word]).collect();
    match family {
        FilterFamily::Bloom => {
            format!("BF.RESERVE key {rate} {capacity}{nonscaling}{window}{rules}\n")
        }
        // `CF.RESERVE` refuses a capacity below 2.
        FilterFamily::Cuckoo => format!("CF.RESERVE key {} ERROR {rate}\n", capacity.max(2)),
    }
}

fn build_line(
    Parameters { family, error_rate, capacity, nonscaling, window, rules, .. }: Parameters,
    shards: Option<u32>,
    is_static: bool,
) -> String {
    let options = [
        shards.map(|count| format!("--shards {count}")),
        Some(if is_static { "--static".into() } else { format!("--capacity {capacity}") }),
        Some(format!("--error {}", show_rate(error_rate))),
        match family {
            FilterFamily::Bloom => None,
            FilterFamily::Cuckoo => Some("--cuckoo".into()),
        },
        nonscaling.then(|| "--nonscaling".into()),
        rules.matching.map(|it| format!("--match {}", it.name())),
        window.map(|it| format!("--window {}s", it.as_secs())),
    ];
    format!(
        "rustbloom build -o FILTER {}\n",
        options.into_iter().flatten().collect::<Vec<_>>().join(" ")
    )
}
