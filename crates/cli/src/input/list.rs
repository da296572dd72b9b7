//! Keeps count of the lines of a blocklist, and refuses rules where a set could not match them.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use rustbloom_core::{ListLine, ListReader};

use super::advice::is_range_or_rule;
use super::tally::Tally;

/// The starts and ends of the lines that block a name in dnsmasq, in unbound and in a zone.
const RULE_STARTS: [&str; 5] = ["address=/", "server=/", "local=/", "local-zone:", "local-data:"];
const RULE_END: &str = "CNAME .";

/// What one file's lines have said, beside its entries.
#[derive(Default)]
pub struct ListCounts {
    usable: u64,
    pub unusable: Tally,
    pub exceptions: BTreeSet<String>,
}

impl ListCounts {
    /// Counts a line, and returns its entries.
    pub fn take(&mut self, line: ListLine, number: u64) -> Vec<String> {
        self.usable += u64::from(matches!(line, ListLine::Entries(_) | ListLine::Exceptions(_)));
        match line {
            ListLine::Entries(entries) => return entries,
            ListLine::Exceptions(exceptions) => self.exceptions.extend(exceptions),
            ListLine::Unusable => self.unusable.add(number),
            ListLine::Nothing => {}
        }
        Vec::new()
    }

    pub fn merge(&mut self, mut other: Self) {
        self.usable += other.usable;
        self.unusable.merge(other.unusable);
        self.exceptions.append(&mut other.exceptions);
    }

    /// Refuses a file that is mostly something else, such as a server's error page.
    pub fn check(&self) -> Result<()> {
        let Tally { count, first_line } = self.unusable;
        ensure!(
            count <= self.usable,
            "it does not look like a blocklist: {count} of its {} lines cannot be used, the first on \
             line {first_line}; if it is a table, --column or --field picks the entries",
            count + self.usable
        );
        Ok(())
    }
}

/// Refuses items that a set without `--match` would take, and then never match. A rule that is not
/// alone on its line is slower to recognize, so only a file's first batch is searched for those.
pub fn refuse_rules(items: &[&[u8]], is_first_batch: bool) -> Result<()> {
    let has_rule = |item: &[u8]| {
        let item = item.trim_ascii();
        RULE_STARTS.iter().any(|it| item.starts_with(it.as_bytes()))
            || item.ends_with(RULE_END.as_bytes())
            || item.split(u8::is_ascii_whitespace).next().is_some_and(is_range_or_rule)
    };
    let suspects =
        items.iter().filter(|item| is_range_or_rule(item) || is_first_batch && has_rule(item));
    for item in suspects {
        if let ListLine::Entries(_) | ListLine::Exceptions(_) = ListReader::new().read(item) {
            bail!(
                "it has address ranges, wildcards or rules, such as {:?}, and only a set that is made with \
                 --match address finds what they cover (--whole-lines if they are meant as plain items)",
                String::from_utf8_lossy(item)
            );
        }
    }
    Ok(())
}
