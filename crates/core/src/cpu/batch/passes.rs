//! A batch that hashes many items, then answers them all, and then hands the answers on.
//!
//! Printing a reply branches on the answer. If that is known by then, a wrong guess by the CPU throws
//! away no other item's work.

pub(crate) const PASS_ITEMS: usize = 32;

/// Its room is not initialised, so a short batch does not pay for it.
pub(crate) type Pass<T> = arrayvec::ArrayVec<T, PASS_ITEMS>;

/// `prepare` must not depend on anything that `answer` changes. Both may use the kernel.
macro_rules! answer_in_passes {
    ($items:expr, |$kernel:ident, $item:pat_param| $prepare:expr, |$prepared:pat_param| $answer:expr, $each:expr $(,)?) => {{
        use $crate::cpu::batch::{PASS_ITEMS, Pass};
        let mut items = $items;
        $crate::cpu::with_kernel!(|$kernel| loop {
            let mut prepared = Pass::new();
            let mut answers = Pass::new();
            for $item in items.by_ref().take(PASS_ITEMS) {
                prepared.push($prepare);
            }
            for &$prepared in &prepared {
                answers.push($answer);
            }
            for &answer in &answers {
                $each(answer);
            }
            if !prepared.is_full() {
                break;
            }
        })
    }};
}
pub(crate) use answer_in_passes;
