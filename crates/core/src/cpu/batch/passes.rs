//! A batch that hashes many items, then answers them all, and then hands the answers on.
//!
//! Writing a reply branches on the answer. Once all answers are known, a mispredicted branch no
//! longer discards the work on other items.

pub(crate) const PASS_ITEMS: usize = 32;

/// Its spare capacity is not initialised, so a short batch does not pay for it.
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
