//! Lets threads process consecutive batches in parallel, while certain steps still run in the order
//! of the batches.
//!
//! One thread takes a batch through all its steps, so that the text stays in that core's cache.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustbloom_core::bloom::stripes::{InOrder, Stripes};
use rustbloom_sets::interrupt::lock;

/// A batch's ordered steps are giving warnings, changing a filter, and printing.
const STEPS_MAX: usize = Stripes::STEPS_MAX + 2;

/// How long a thread spins before it sleeps: about as long as one step of a batch takes. A sleeping
/// thread starts its own step late, and that delays all the other threads.
const SPIN_TIME: Duration = Duration::from_micros(500);

pub struct Turns {
    /// How many batches have been through each step.
    passed: [AtomicU64; STEPS_MAX],
    first_failed: AtomicU64,
    sleep: Mutex<()>,
    /// One for each thread. Batches use them in rotation, so that finishing a step wakes only the
    /// thread that has the next batch.
    alarms: Vec<Condvar>,
}

impl Turns {
    pub fn new(threads: usize) -> Self {
        Self {
            passed: Default::default(),
            first_failed: AtomicU64::new(u64::MAX),
            sleep: Mutex::default(),
            alarms: (0..threads).map(|_| Condvar::new()).collect(),
        }
    }

    /// Batches are numbered from 0.
    pub fn of_batch(&self, batch: u64) -> Turn<'_> {
        Turn { turns: self, batch, step: 0 }
    }

    /// Records that `batch` has failed. Earlier batches still run to their end, and later ones fail
    /// at their next ordered step.
    pub fn fail(&self, batch: u64) {
        self.first_failed.fetch_min(batch, SeqCst);
        let _asleep = lock(&self.sleep);
        self.alarms.iter().for_each(Condvar::notify_all);
    }

    pub fn has_failed(&self) -> bool {
        self.first_failed.load(SeqCst) != u64::MAX
    }

    fn alarm(&self, batch: u64) -> &Condvar {
        &self.alarms[(batch % self.alarms.len() as u64) as usize]
    }
}

pub struct Turn<'a> {
    turns: &'a Turns,
    batch: u64,
    step: usize,
}

impl InOrder for Turn<'_> {
    type Error = anyhow::Error;

    fn in_order<T, R>(
        &mut self,
        shared: &Mutex<T>,
        step: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<R> {
        let turns = self.turns;
        let batch = self.batch;
        let passed = &turns.passed[self.step];
        let is_cancelled = || turns.first_failed.load(SeqCst) < batch;
        let must_wait = || passed.load(SeqCst) != batch && !is_cancelled();
        let began = Instant::now();
        while must_wait() && began.elapsed() < SPIN_TIME {
            thread::yield_now();
        }
        drop(turns.alarm(batch).wait_while(lock(&turns.sleep), |()| must_wait()));
        ensure!(!is_cancelled(), "an earlier batch has failed");

        let result = step(&mut lock(shared))?;
        self.step += 1;
        passed.store(batch + 1, SeqCst);
        let _asleep = lock(&turns.sleep);
        turns.alarm(batch + 1).notify_all();
        Ok(result)
    }
}
