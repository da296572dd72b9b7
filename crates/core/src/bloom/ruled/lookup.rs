//! Lookups under rules and exceptions.

use super::exact::State;
use super::{Ruled, ShapesInUse};
use crate::bloom::membership::Membership;
use crate::bloom::{Bloom, Variant};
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

/// Enough questions for the inner filter's batch loop to reach its full speed.
const QUESTIONS_MAX: usize = 128;

/// Some questions to a filter that matches addresses.
struct Questions {
    /// `None` for a question that is no address.
    addresses: Vec<Option<Address>>,
    /// For each question, the specificity of its most specific entry, or 0 if it has none.
    best: Vec<u16>,
    /// The buffer has all keys, and the ranges are those that the inner filter is asked for.
    probes: Run,
    /// For each probe, its question and its specificity.
    owners: Vec<(u16, u16)>,
}

impl Questions {
    fn with_capacity(count: usize) -> Self {
        let probes = Run {
            bytes: Vec::with_capacity(64 * count + 256),
            ranges: Vec::with_capacity(8 * count),
        };
        Self {
            addresses: Vec::with_capacity(count),
            best: Vec::with_capacity(count),
            probes,
            owners: Vec::with_capacity(8 * count),
        }
    }

    fn clear(&mut self) {
        self.addresses.clear();
        self.best.clear();
        self.probes.clear();
        self.owners.clear();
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
        let expected = items.size_hint().1.map_or(QUESTIONS_MAX, |it| it.min(QUESTIONS_MAX));
        let mut questions = Questions::with_capacity(expected);
        let paths = self.paths(shapes);
        let has_exceptions = self.count(State::Exception) > 0;
        loop {
            while questions.best.len() < QUESTIONS_MAX
                && !questions.probes.has_enough_bytes()
                && let Some(item) = items.next()
            {
                self.push(&mut questions, item.as_ref(), paths, shapes);
            }
            if questions.best.is_empty() {
                return;
            }
            self.probe(&mut questions);
            let keys = &mut questions.probes.bytes;
            for (address, &best) in questions.addresses.iter().zip(&questions.best) {
                // Exceptions are searched only where an entry has been found.
                let address = address.as_ref().filter(|_| has_exceptions && best > 0);
                each(best > address.map_or(0, |it| self.best_exception(it, keys, shapes)));
            }
            questions.clear();
        }
    }

    fn paths(&self, shapes: &ShapesInUse) -> Paths {
        if shapes.any.has_urls() {
            self.rules.normalization.lowercase.into()
        } else {
            Paths::Ignored
        }
    }

    /// Parses a question, looks for its exact entries, and notes its probes.
    #[inline(never)]
    fn push(&self, questions: &mut Questions, text: &[u8], paths: Paths, shapes: &ShapesInUse) {
        let Questions { addresses, probes: Run { bytes, ranges }, owners, .. } = questions;
        let number = addresses.len() as u16;
        let mut best = 0;
        let address = Address::of_question(text, paths, bytes);
        if let Some(address) = &address {
            address.candidates(
                &shapes.exact,
                bytes,
                #[inline(always)]
                |shape, key, keys| {
                    if shapes.exact.has(shape) && self.is(State::Entry, shape, &keys[key.clone()]) {
                        best = best.max(shape.specificity());
                    }
                    if shapes.hashed.has(shape) {
                        ranges.push(key);
                        owners.push((number, shape.specificity()));
                    }
                },
            );
        }
        addresses.push(address);
        questions.best.push(best);
    }

    /// Most probes miss, even those of a question that an entry covers. So a cheap test drops most
    /// of them, and only the rest get a whole lookup.
    fn probe(&self, Questions { best, probes, owners, .. }: &mut Questions) {
        let mut kept = 0;
        let mut may_hit = Vec::with_capacity(owners.len());
        on_layout!(&self.inner.0, filter => filter.screen(probes.items(), &mut may_hit));
        for (index, may_hit) in may_hit.into_iter().enumerate() {
            probes.ranges[kept] = probes.ranges[index].clone();
            owners[kept] = owners[index];
            kept += usize::from(may_hit);
        }
        probes.ranges.truncate(kept);
        let mut owners = owners.iter();
        self.ask_inner(probes, 0, &mut |is_hit| {
            let &(number, specificity) = owners.next().expect("each probe has one");
            let best = &mut best[usize::from(number)];
            *best = (specificity * u16::from(is_hit)).max(*best);
        });
    }

    /// The specificity of the most specific exception, or 0 if none covers the address.
    #[inline(never)]
    fn best_exception(&self, address: &Address, keys: &mut Vec<u8>, shapes: &ShapesInUse) -> u16 {
        let mut best = 0;
        address.candidates(&shapes.excepted, keys, |shape, key, keys| {
            if shapes.excepted.has(shape) && self.is(State::Exception, shape, &keys[key]) {
                best = best.max(shape.specificity());
            }
        });
        best
    }

    fn explain(&self, item: &[u8], now_ms: u64) -> Option<Reason> {
        let Some(shapes) = self.shapes.as_deref() else {
            let item = self.rules.normalization.apply(item);
            return match self.is(State::Exception, Shape::BYTES, &item) {
                true => Some(Reason::Exception(item.into())),
                false => self.inner.explain(&item, now_ms),
            };
        };
        let mut keys = Vec::new();
        let mut reasons = Vec::new();
        let address = Address::parse(item, Role::Question, self.paths(shapes), &mut keys)?;
        address.candidates(&shapes.any, &mut keys, |shape, key, keys| {
            let key = &keys[key];
            let is_hashed = || shapes.hashed.has(shape) && self.inner.contains(key, now_ms);
            if self.is(State::Exception, shape, key) {
                reasons.push((shape.specificity(), Reason::Exception(shape.spell(key).into())));
            } else if self.is(State::Entry, shape, key) || is_hashed() {
                reasons.push((shape.specificity(), Reason::Entry(shape.spell(key).into())));
            }
        });
        reasons.into_iter().max_by_key(|&(specificity, _)| specificity).map(|(_, reason)| reason)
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
