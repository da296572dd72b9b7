//! A file that is mapped for reading, and that another program may overwrite in place.
//!
//! `cp` and `curl -o` first cut a file to nothing. Reading a mapping beyond its file's end raises
//! `SIGBUS`, which would end the process. So a handler turns the whole mapping into zeros, and the
//! reader asks [`Mapping::is_unchanged`] before it trusts what it has read.
#![allow(unsafe_code)]

use std::fs::File;
use std::sync::atomic::{Ordering, fence};

use memmap2::Mmap;

/// The words at the file's start that are compared. They cover a dump's stamp.
const START_WORDS: usize = 6;

pub(crate) struct Mapping {
    /// Dropped first, so that the handler never touches a range that has been unmapped.
    #[cfg(unix)]
    _guard: bus_errors::Guard,
    map: Mmap,
    edges: ([u64; START_WORDS], u64),
}

impl Mapping {
    /// `None` if the system cannot map the file, or the file is too short to have both edges.
    pub(crate) fn new(file: &File) -> Option<Self> {
        // SAFETY: any bytes are valid for every reader, all of which check their bounds. If the file
        // changes, `is_unchanged` discards their results.
        let map = unsafe { Mmap::map(file) }.ok().filter(|map| map.len() >= 8 * START_WORDS)?;
        let mut mapping = Self {
            #[cfg(unix)]
            _guard: bus_errors::Guard::new(&map),
            map,
            edges: Default::default(),
        };
        mapping.edges = mapping.read_edges();
        Some(mapping)
    }

    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Were all earlier reads of the file as it was when it was mapped? A writer begins at the start
    /// or by cutting off the end, and a filter file ends with a hash of all its content.
    #[inline]
    pub(crate) fn is_unchanged(&self) -> bool {
        fence(Ordering::Acquire);
        self.read_edges() == self.edges
    }

    #[inline]
    fn read_edges(&self) -> ([u64; START_WORDS], u64) {
        let words = self.map.as_ptr().cast::<u64>();
        // SAFETY: a mapping starts on a page, and `new` has checked its length.
        let word = |index| unsafe { words.add(index).read_volatile() };
        (std::array::from_fn(word), word(self.map.len() / 8 - 1))
    }
}

#[cfg(unix)]
mod bus_errors {
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::sync::{Mutex, OnceLock, PoisonError};

    /// The range of one mapping. The handler can take no lock, so slots form a list that only grows.
    struct Slot {
        start: AtomicUsize,
        /// 0 in a vacant slot.
        len: AtomicUsize,
        next: OnceLock<&'static Slot>,
    }

    static FIRST: Slot = Slot::vacant();
    /// The last slot, and the vacant ones.
    static SLOTS: Mutex<(&Slot, Vec<&Slot>)> = Mutex::new((&FIRST, Vec::new()));
    static FORMER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

    impl Slot {
        const fn vacant() -> Self {
            Self { start: AtomicUsize::new(0), len: AtomicUsize::new(0), next: OnceLock::new() }
        }

        fn range_around(&self, address: usize) -> Option<(usize, usize)> {
            let start = self.start.load(SeqCst);
            let len = self.len.load(SeqCst);
            // Another thread may have given the slot to another mapping between the two loads.
            let is_whole = self.start.load(SeqCst) == start;
            (is_whole && address.wrapping_sub(start) < len).then_some((start, len))
        }
    }

    pub(super) struct Guard(&'static Slot);

    impl Guard {
        pub(super) fn new(bytes: &[u8]) -> Self {
            FORMER_ACTION.get_or_init(install);
            let (last, vacant) = &mut *SLOTS.lock().unwrap_or_else(PoisonError::into_inner);
            let slot = vacant.pop().unwrap_or_else(|| {
                *last = last.next.get_or_init(|| Box::leak(Slot::vacant().into()));
                last
            });
            slot.start.store(bytes.as_ptr().addr(), SeqCst);
            slot.len.store(bytes.len(), SeqCst);
            Self(slot)
        }
    }

    impl Drop for Guard {
        fn drop(&mut self) {
            self.0.len.store(0, SeqCst);
            SLOTS.lock().unwrap_or_else(PoisonError::into_inner).1.push(self.0);
        }
    }

    type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

    fn install() -> libc::sigaction {
        // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that
        // `SA_SIGINFO` calls for.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            let mut former = action;
            action.sa_sigaction = on_bus_error as Handler as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGBUS, &action, &mut former);
            former
        }
    }

    extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
        // SAFETY: the system passes a valid `siginfo_t`.
        let address = unsafe { (*info).si_addr() }.addr();
        let mut slots = std::iter::successors(Some(&FIRST), |slot| slot.next.get().copied());
        if let Some((start, len)) = slots.find_map(|slot| slot.range_around(address)) {
            let start = std::ptr::without_provenance_mut(start);
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANON;
            // SAFETY: the range is a mapping of ours, which the faulting read keeps alive.
            if unsafe { libc::mmap(start, len, libc::PROT_READ, flags, -1, 0) } == start {
                return;
            }
        }
        let former = FORMER_ACTION.get().map(|it| (it.sa_sigaction, it.sa_flags));
        // SAFETY: the former handler is called with the signature that its flags name.
        unsafe {
            match former {
                None | Some((libc::SIG_DFL | libc::SIG_IGN, _)) => {
                    libc::signal(signal, libc::SIG_DFL);
                    libc::raise(signal);
                }
                Some((handler, flags)) if flags & libc::SA_SIGINFO != 0 => {
                    std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
                }
                Some((handler, _)) => {
                    std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal);
                }
            }
        }
    }
}
