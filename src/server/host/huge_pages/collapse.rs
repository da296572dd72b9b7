//! The thread that moves arrays to huge pages. It moves each 2 MB once that is resident, so no
//! first write has to zero a huge page, and memory does not grow.
//!
//! This is a thread because the kernel may compact memory to find a huge page. While the kernel
//! collapses a page, any page fault of the process may wait.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use super::arrays::{self, Attempt};
use super::{Advice, ONCE_RESIDENT, PAGE_BYTES, Relaxed, advise, page_faults};

const SMALL_PAGE_BYTES: usize = 4 << 10;

/// The jemalloc of Redis 6.2 and 7.0 pads each large block with a small page, which may never be
/// written. A huge page holds up to four of a growing table's chunks.
const PADDING_PAGES_MAX: usize = 4;

/// After each piece of work the thread rests this many times as long, which bounds both its CPU time
/// and the share of time in which the server may wait for it.
const REST_FACTOR: u32 = 9;
/// Time in which the process was stopped looks like work. This cap keeps it from causing a rest
/// nine times as long.
const REST_MAX: Duration = Duration::from_secs(5);

/// In `/proc/self/pagemap`: the page is present, and mapped only here. That rules out the zero page
/// which a mere read maps, and pages that a saving child shares.
const OWN_PAGE: u64 = 1 << 63 | 1 << 56;

pub(super) fn wake() {
    static THREAD: OnceLock<Option<Thread>> = OnceLock::new();
    if let Some(thread) = THREAD.get_or_init(start) {
        thread.unpark();
    }
}

fn start() -> Option<Thread> {
    let system = |name| fs::read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}"));
    // An explicit collapse would override an administrator's `never`, so the setting is checked
    // here.
    let is_allowed = !system("enabled").ok()?.contains("[never]");
    // The code assumes small pages of 4 KiB and huge pages of 2 MiB, which come together.
    if !is_allowed || system("hpage_pmd_size").ok()?.trim().parse() != Ok(PAGE_BYTES) {
        return None;
    }
    let pagemap = File::open("/proc/self/pagemap").ok()?;
    let work = move || {
        loop {
            thread::park();
            move_resident_pages(&pagemap);
        }
    };
    Some(thread::Builder::new().name("bf_huge_pages".into()).spawn(work).ok()?.thread().clone())
}

fn move_resident_pages(pagemap: &File) {
    let faults = page_faults();
    for array in arrays::unsettled().filter(|array| array.is_due(faults)) {
        array.advance(|page| {
            let began = Instant::now();
            let attempt = move_page(pagemap, page);
            thread::sleep(REST_MAX.min(began.elapsed() * REST_FACTOR));
            attempt
        });
    }
}

fn move_page(pagemap: &File, page: usize) -> Attempt {
    if !ONCE_RESIDENT.load(Relaxed) {
        return Attempt::NotReady { before_faults: 0 };
    }
    // A missing page becomes resident only by a page fault. So an idle server, which has no faults,
    // is not scanned again.
    let faults = page_faults();
    match missing_small_pages(pagemap, page).saturating_sub(PADDING_PAGES_MAX) {
        0 if advise(page..page + 1, Advice::Collapse) => Attempt::Moved,
        0 => Attempt::Refused,
        missing => Attempt::NotReady { before_faults: faults + missing },
    }
}

fn missing_small_pages(pagemap: &File, page: usize) -> usize {
    let mut entries = [0_u64; PAGE_BYTES / SMALL_PAGE_BYTES];
    let offset = (page * size_of_val(&entries)) as u64;
    match pagemap.read_exact_at(bytemuck::cast_slice_mut(&mut entries), offset) {
        Ok(()) => entries.iter().filter(|&entry| entry & OWN_PAGE != OWN_PAGE).count(),
        Err(_) => entries.len(),
    }
}
