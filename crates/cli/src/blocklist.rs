//! The options that make a set a blocklist, and the steps that put exceptions into one.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rustbloom_core::rules::{Match, Rules};
use rustbloom_sets::Set;

use crate::input::{Input, Selection, Warnings, is_stdin};

#[derive(Args)]
#[command(next_help_heading = "Blocklists")]
pub struct BlocklistOptions {
    /// Entries are domains, URLs, e-mail addresses and IP ranges, and cover what lies within them. Hosts files and ad-block, dnsmasq, unbound and RPZ lists are read as they are. The set remembers this
    #[arg(long = "match", value_name = "KIND", ignore_case = true, value_parser = match_parser(), conflicts_with = "window")]
    matching: Option<Match>,
    /// An allow-list: the set says no to the items on this file's lines. It may be given several times
    #[arg(long, value_name = "FILE")]
    except: Vec<PathBuf>,
}

pub fn match_parser() -> impl TypedValueParser<Value = Match> {
    PossibleValuesParser::new([Match::Address.name()])
        .map(|word| Match::parse(word.as_bytes()).expect("clap accepts only these words"))
}

impl BlocklistOptions {
    /// The rules that the command line asks for.
    pub fn rules(&self, selection: &Selection) -> Rules {
        Rules { normalization: selection.normalization.get(), matching: self.matching }
    }

    /// The files of `--except`. They hold plain lines, whatever picks the items of the main input,
    /// which is `files`.
    pub fn allow_list(&self, files: &[PathBuf], selection: &Selection) -> Result<Option<Input>> {
        let has_stdin = |files: &[PathBuf]| files.iter().any(|it| is_stdin(it));
        ensure!(
            !(has_stdin(&self.except) && (files.is_empty() || has_stdin(files))),
            "only one of the lines and --except can be standard input"
        );
        let open = || Input::new(&self.except, &selection.of_whole_lines());
        (!self.except.is_empty()).then(open).transpose()
    }
}

/// Makes exceptions of the `@@` rules and their like that `input` has met.
pub fn except_its_exceptions(set: &mut dyn Set, input: &Input) -> Result<()> {
    let exceptions = input.take_exceptions();
    let exceptions: Vec<&[u8]> = exceptions.iter().map(String::as_bytes).collect();
    if exceptions.is_empty() { Ok(()) } else { set.except(&exceptions) }
}

/// Makes exceptions of everything that `input` names, and returns the number of its items.
pub fn except_all(set: &mut dyn Set, input: &Input) -> Result<u64> {
    let items = input.each_batch("excepting", Warnings::Items, |batch| set.except(batch.items))?;
    except_its_exceptions(set, input).map(|()| items)
}
