//! A sketch in either of its two forms: plain, in RedisBloom's fields, or windowed, in ours.

use std::ffi::CStr;

use super::codec::{Sink, Source};
use super::format::{Format, Stored};
use super::layout::Layout;
use crate::base::budget::Budget;
use crate::base::error::Result;
use crate::base::heap::{Defragmenter, HeapBlocks, Meter};
use crate::base::pace::Pace;
use crate::base::stats::SketchStats;
use crate::base::window::{FORMAT_VERSION, Sketch, SliceClock, Timed};

#[derive(Clone)]
pub enum Either<P, W> {
    Plain(P),
    Windowed(Box<W>),
}

/// Runs the body on whichever form the sketch has.
macro_rules! on_form {
    ($sketch:expr, $form:ident => $body:expr) => {
        match $sketch {
            $crate::storage::Either::Plain($form) => $body,
            $crate::storage::Either::Windowed($form) => $body,
        }
    };
}
pub(crate) use on_form;

/// What each form of each family supplies.
pub trait Form: Clone + Send + 'static {
    /// The server's data type.
    const TYPE_NAME: &'static CStr;
    /// The newest version of a plain form's fields that loads. Version 0 is the one that is
    /// written.
    const NEWEST_VERSION: u32 = 0;

    /// Builds a sketch from stored data. It must check everything that the form's code relies on.
    fn load(version: u32, source: &mut dyn Source, budget: &dyn Budget) -> Result<Self>;
    fn save(&self, sink: &mut dyn Sink);
    fn bytes(&self) -> u64;
    fn reset(&mut self);
    fn total(&self, now_ms: u64) -> u64;
    /// By what share of the total an answer may be off.
    fn error(&self) -> f64;

    fn clock(&self) -> Option<SliceClock> {
        None
    }

    fn pace_mut(&mut self) -> Option<&mut Pace> {
        None
    }

    fn advance(&mut self, _now_ms: u64) {}
}

impl<P: Form, W: Form> Either<P, W> {
    pub fn windowed(form: W) -> Self {
        Self::Windowed(form.into())
    }

    pub(crate) fn as_plain(&self) -> Option<&P> {
        match self {
            Self::Plain(form) => Some(form),
            Self::Windowed(_) => None,
        }
    }

    pub(crate) fn as_windowed(&self) -> Option<&W> {
        match self {
            Self::Plain(_) => None,
            Self::Windowed(form) => Some(form),
        }
    }
}

impl<P: Form, W: Form> Timed for Either<P, W> {
    #[inline]
    fn clock(&self) -> Option<SliceClock> {
        on_form!(self, form => form.clock())
    }

    fn pace_mut(&mut self) -> Option<&mut Pace> {
        on_form!(self, form => form.pace_mut())
    }

    fn reset(&mut self) {
        on_form!(self, form => form.reset());
    }
}

impl<P: Form, W: Form> Sketch for Either<P, W> {
    fn advance(&mut self, now_ms: u64) {
        on_form!(self, form => form.advance(now_ms));
    }

    fn stats(&self, now_ms: u64) -> SketchStats {
        on_form!(self, it => SketchStats::new(it.clock(), it.total(now_ms), it.bytes(), it.error()))
    }
}

impl<P: Form, W: Form> Stored for Either<P, W> {
    const FORMATS: &'static [&'static [Format<Self>]] = &[&[
        Format::peer(
            Layout::RedisBloom,
            (P::TYPE_NAME, 0),
            |version, source, budget| P::load(version, source, budget).map(Self::Plain),
            None,
        )
        .reading_up_to(P::NEWEST_VERSION),
        Format::native_fields(W::TYPE_NAME, FORMAT_VERSION, |version, source, budget| {
            W::load(version, source, budget).map(Self::windowed)
        }),
    ]];

    fn layout(&self) -> Layout {
        match self {
            Self::Plain(_) => Layout::RedisBloom,
            Self::Windowed(_) => Layout::Native,
        }
    }

    fn bytes(&self) -> u64 {
        on_form!(self, form => form.bytes())
    }

    fn save(&self, sink: &mut dyn Sink) {
        on_form!(self, form => form.save(sink));
    }
}

impl<P: HeapBlocks, W: HeapBlocks> HeapBlocks for Either<P, W> {
    #[inline(always)]
    fn measure(&self, meter: &mut impl Meter) {
        on_form!(self, form => form.measure(meter));
    }

    fn defragment(&mut self, mover: &mut impl Defragmenter) {
        on_form!(self, form => form.defragment(mover));
    }
}
