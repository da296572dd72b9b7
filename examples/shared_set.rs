//! A program that shares a set's files with the command and with Python.
//!
//! `shared_set add SET` adds the lines of standard input, and creates a missing set with four shards.
//! `shared_set filter SET` prints the lines that are probably in the set.

use std::error::Error;
use std::io::{self, BufRead, Write};
use std::path::Path;

use rustbloom::{BloomOptions, FilterSet, MappedSet};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().collect();
    let lines = io::stdin().lock().split(b'\n').collect::<Result<Vec<_>, _>>()?;
    match &arguments[1..] {
        [job, path] if job == "add" => {
            if !Path::new(path).exists() {
                FilterSet::bloom(BloomOptions::new(100_000, 0.01).lowercase(true), 4)?
                    .save(path)?;
            }
            FilterSet::update(path, |set| set.insert_all(&lines, drop))?;
        }
        [job, path] if job == "filter" => {
            let mut answers = Vec::new();
            MappedSet::open(path)?.contains_all(&lines, |found| answers.push(found))?;
            for (line, _) in lines.iter().zip(answers).filter(|(_, found)| *found) {
                io::stdout().write_all(&[line, &b"\n"[..]].concat())?;
            }
        }
        _ => return Err("usage: shared_set add|filter SET".into()),
    }
    Ok(())
}
