//! One pass over one file, on several threads. The threads take turns to read a chunk, and then
//! split their chunks into records in parallel.

use std::io::{PipeWriter, Read};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Error, Result};
use rustbloom_sets::interrupt::lock;

use super::advice::{Advisor, suspects};
use super::faults::Faults;
use super::lines::{Buffer, Lines};
use super::list::refuse_rules;
use super::records::{Cursor, Splitter};
use super::selection::Purpose;
use super::turns::{Turn, Turns};
use super::{Batch, InOrder, Selection};

pub type Job<'a> = dyn Fn(&Batch<'_>, &mut Turn<'_>) -> Result<()> + Sync + 'a;

pub struct Reading<'a> {
    pub name: &'a str,
    pub selection: &'a Selection,
    pub advisor: Option<Mutex<Advisor<'a>>>,
    /// Closing this pipe wakes a thread that is waiting for more input.
    pub stop: Mutex<Option<PipeWriter>>,
    pub job: &'a Job<'a>,
}

/// The unread part of the file, which the threads share.
struct Unread<'a> {
    lines: Lines<Box<dyn Read + Send + 'a>>,
    cursor: Cursor<'a>,
    batches: u64,
}

/// What one thread keeps from batch to batch.
struct Worker<'a> {
    buffer: Buffer,
    splitter: Splitter<'a>,
    batch: u64,
    items: u64,
}

impl<'a> Reading<'a> {
    /// Returns the number of items and the faults found. If several batches fail, the error is that
    /// of the earliest batch, as it would be on a single thread.
    pub fn run(self, text: Box<dyn Read + Send + 'a>, threads: usize) -> Result<(u64, Faults)> {
        let unread =
            Mutex::new(Unread { lines: Lines::new(text), cursor: Cursor::start(), batches: 0 });
        let turns = Turns::new(threads);
        let work = || self.work(&unread, &turns);
        let mut items = 0;
        let mut faults = Faults::default();
        let mut errors = Vec::new();
        thread::scope(|scope| {
            // If a thread cannot be started, the remaining threads do its share.
            let helpers: Vec<_> = (1..threads)
                .flat_map(|_| thread::Builder::new().spawn_scoped(scope, work))
                .collect();
            let own = work();
            let joined = helpers
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|it| panic::resume_unwind(it)));
            for outcome in joined.chain([own]) {
                match outcome {
                    Ok(worker) => {
                        items += worker.items;
                        faults.merge(worker.splitter.items.faults);
                    }
                    Err(error) => errors.push(error),
                }
            }
        });
        if let Some((_, error)) = errors.into_iter().min_by_key(|&(batch, _)| batch) {
            return Err(error);
        }
        self.advisor.iter().for_each(|advisor| lock(advisor).judge_sample());
        Ok((items, faults))
    }

    fn work(&self, unread: &Mutex<Unread<'a>>, turns: &Turns) -> Result<Worker<'a>, (u64, Error)> {
        let splitter = Splitter::new(self.selection);
        let mut worker = Worker { buffer: Buffer::default(), splitter, batch: 0, items: 0 };
        // Catch a panic too, or the other threads would wait forever for this thread's batch.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
            while !turns.has_failed() && self.take_batch(&mut worker, unread, turns)? {}
            Ok(())
        }));
        if !matches!(outcome, Ok(Ok(()))) {
            turns.fail(worker.batch);
            lock(&self.stop).take();
        }
        match outcome.unwrap_or_else(|panic| panic::resume_unwind(panic)) {
            Ok(()) => Ok(worker),
            Err(error) => Err((worker.batch, error)),
        }
    }

    /// Reads, splits and processes one batch. Returns false at the end of the input.
    fn take_batch(
        &self,
        Worker { buffer, splitter, batch, items }: &mut Worker<'a>,
        unread: &Mutex<Unread<'a>>,
        turns: &Turns,
    ) -> Result<bool> {
        let context = || format!("cannot read {}", self.name);
        let mut unread = lock(unread);
        *batch = unread.batches;
        unread.batches += 1;
        unread.lines.resume(buffer);
        let split = loop {
            if !unread.lines.read_on(buffer).with_context(context)? {
                return Ok(false);
            }
            let chunk = buffer.chunk();
            if let Some(mut cursor) = unread.cursor.pass_over(chunk, self.selection) {
                unread.lines.leave(buffer, chunk.text.len());
                drop(unread);
                break splitter.split(chunk, &mut cursor).with_context(context)?;
            }
            let split = splitter.split(chunk, &mut unread.cursor).with_context(context)?;
            if split.used > 0 {
                unread.lines.leave(buffer, split.used);
                drop(unread);
                break split;
            }
        };
        let mut turn = turns.of_batch(*batch);
        let is_first = *batch == 0;
        let records = &split.records;
        let batch = Batch {
            header: split.header.as_ref(),
            numbers: split.numbers,
            records,
            items: split.items.as_deref().unwrap_or(records),
        };
        let refuses_rules =
            self.selection.purpose == Purpose::PlainEntries && !self.selection.whole_lines;
        let suspects = if refuses_rules || self.advisor.is_some() {
            suspects(batch.items)
        } else {
            Vec::new()
        };
        if refuses_rules {
            let items = if is_first { batch.items } else { &suspects };
            refuse_rules(items, is_first).with_context(context)?;
        }
        if let Some(advisor) = &self.advisor {
            turn.in_order(advisor, |advisor| {
                advisor.inspect(buffer.chunk().text, batch.items, &suspects);
                Ok(())
            })?;
        }
        (self.job)(&batch, &mut turn)?;
        *items += batch.items.len() as u64;
        Ok(true)
    }
}
