//! Lookups under rules and exceptions.

use std::ops::Range;

use super::exact::State;
use super::{Ruled, ShapesInUse};
use crate::bloom::Bloom;
use crate::rules::Run;
use crate::rules::address::{Address, Paths, Role, Shape};

/// What decided a filter's answer to a question.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The answer is yes, because the filter probably has this entry.
    Entry(Vec<u8>),
    /// The answer is no, because of this exception.
    Exception(Vec<u8>),
}

struct Candidate {
    shape: Shape,
    key: Range<usize>,
    /// Has the inner filter said yes to it?
    is_hit: bool,
}

/// Some questions to a filter that matches addresses.
#[derive(Default)]
struct Questions {
    /// The buffer has all keys, and the ranges are those that the inner filter is asked for.
    probes: Run,
    /// For each probe, its index in `candidates`.
    probed: Vec<usize>,
    candidates: Vec<Candidate>,
    /// For each question, where its candidates end.
    ends: Vec<usize>,
}

impl Questions {
    fn clear(&mut self) {
        self.probes.clear();
        self.probed.clear();
        self.candidates.clear();
        self.ends.clear();
    }

    /// Questions that cause no probe must end a run too.
    fn is_full(&self) -> bool {
        self.probes.is_full() || self.ends.len() >= 256
    }

    #[inline]
    fn push(&mut self, question: &[u8], paths: Paths, shapes: &ShapesInUse) {
        let Run { bytes, ranges } = &mut self.probes;
        if let Some(address) = Address::parse(question, Role::Question, paths, bytes) {
            address.candidates(&shapes.any, bytes, |shape, key| {
                if shapes.hashed.has(shape) {
                    ranges.push(key.clone());
                    self.probed.push(self.candidates.len());
                }
                self.candidates.push(Candidate { shape, key, is_hit: false });
            });
        }
        self.ends.push(self.candidates.len());
    }
}

impl Ruled {
    #[inline]
    fn is(&self, state: State, shape: Shape, key: &[u8]) -> bool {
        self.exact.as_ref().is_some_and(|exact| exact.state(shape, key) == Some(state))
    }

    fn ask_inner(&self, run: &Run, now_ms: u64, each: &mut dyn FnMut(bool)) {
        self.inner.contains_each(run.items(), now_ms, each);
    }

    pub(super) fn holds(&self, item: &[u8], now_ms: u64) -> bool {
        if self.shapes.is_some() {
            let mut answer = false;
            self.look_up([item].iter(), now_ms, |found| answer = found);
            return answer;
        }
        let item = self.rules.normalization.apply(item);
        self.inner.contains(&item, now_ms) && !self.is(State::Exception, Shape::BYTES, &item)
    }

    pub(super) fn look_up(
        &self,
        items: impl Iterator<Item: AsRef<[u8]>>,
        now_ms: u64,
        mut each: impl FnMut(bool),
    ) {
        let mut items = items.fuse();
        let Some(shapes) = self.shapes.as_deref() else {
            let mut run = Run::default();
            while run.refill(&mut items, self.rules.normalization) {
                let mut asked = run.items();
                self.ask_inner(&run, now_ms, &mut |is_hit| {
                    let item = asked.next().unwrap_or_default();
                    each(is_hit && !self.is(State::Exception, Shape::BYTES, item));
                });
            }
            return;
        };
        let mut questions = Questions::default();
        while self.refill(&mut questions, &mut items, shapes, now_ms) {
            let keys = &questions.probes.bytes;
            let mut start = 0;
            for &end in &questions.ends {
                let candidates = &questions.candidates[std::mem::replace(&mut start, end)..end];
                // Exceptions are searched only where an entry has been found.
                let entry = self.first_entry(candidates, keys, shapes);
                each(entry.is_some_and(|at| {
                    self.first_exception(&candidates[..=at], keys, shapes).is_none()
                }));
            }
        }
    }

    /// Takes the next questions and probes the inner filter for them. Says whether there were any.
    fn refill(
        &self,
        questions: &mut Questions,
        items: &mut impl Iterator<Item: AsRef<[u8]>>,
        shapes: &ShapesInUse,
        now_ms: u64,
    ) -> bool {
        let lowercase = self.rules.normalization.lowercase;
        let paths = if shapes.any.has_urls() { lowercase.into() } else { Paths::Ignored };
        questions.clear();
        while !questions.is_full()
            && let Some(item) = items.next()
        {
            questions.push(item.as_ref(), paths, shapes);
        }
        let Questions { probes, probed, candidates, ends } = questions;
        let mut probed = probed.iter();
        self.ask_inner(probes, now_ms, &mut |is_hit| {
            probed.next().into_iter().for_each(|&index| candidates[index].is_hit = is_hit);
        });
        !ends.is_empty()
    }

    #[inline]
    fn first_entry(
        &self,
        candidates: &[Candidate],
        keys: &[u8],
        shapes: &ShapesInUse,
    ) -> Option<usize> {
        candidates.iter().position(|&Candidate { shape, ref key, is_hit }| {
            is_hit || shapes.exact.has(shape) && self.is(State::Entry, shape, &keys[key.clone()])
        })
    }

    #[inline]
    fn first_exception(
        &self,
        candidates: &[Candidate],
        keys: &[u8],
        shapes: &ShapesInUse,
    ) -> Option<usize> {
        candidates.iter().position(|&Candidate { shape, ref key, .. }| {
            shapes.excepted.has(shape) && self.is(State::Exception, shape, &keys[key.clone()])
        })
    }

    fn explain(&self, item: &[u8], now_ms: u64) -> Option<Reason> {
        let Some(shapes) = self.shapes.as_deref() else {
            let item = self.rules.normalization.apply(item);
            return match self.is(State::Exception, Shape::BYTES, &item) {
                true => Some(Reason::Exception(item.into())),
                false => self.inner.explain(&item, now_ms),
            };
        };
        let mut question = Questions::default();
        self.refill(&mut question, &mut [item].iter(), shapes, now_ms);
        let Questions { probes: Run { bytes: keys, .. }, candidates, .. } = &question;
        let spell =
            |at: usize| candidates[at].shape.spell(&keys[candidates[at].key.clone()]).into();
        let entry = self.first_entry(candidates, keys, shapes);
        let contenders = entry.map_or(&candidates[..], |at| &candidates[..=at]);
        let exception = self.first_exception(contenders, keys, shapes);
        exception.map(spell).map(Reason::Exception).or(entry.map(spell).map(Reason::Entry))
    }
}

impl Bloom {
    /// `None` if no entry and no exception covers the item.
    pub fn explain(&self, item: &[u8], now_ms: u64) -> Option<Reason> {
        match self.ruled() {
            Some(filter) => filter.explain(item, now_ms),
            None => self.contains(item, now_ms).then(|| Reason::Entry(item.into())),
        }
    }
}
