//! Counts the calling thread's allocations, for tests.

use crate::error::{check, ENODATA};
use crate::library::{self, Library};
use crate::{allocator, Error, Result};
use std::alloc::{self, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

/// What one thread did. A realloc is a free and an allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Counts {
    /// The number of blocks allocated.
    pub allocs: u64,
    /// The bytes that were asked for.
    pub allocated: u64,
    /// The number of blocks freed.
    pub frees: u64,
}

thread_local! {
    /// Where Sonde is not installed, `Alloc` counts here, so that a test passes on any machine.
    static OWN: Cell<Counts> = const { Cell::new(Counts { allocs: 0, allocated: 0, frees: 0 }) };
}

pub fn count_without_library(frees_one: bool, size: usize) {
    OWN.with(|own| {
        let Counts { allocs, allocated, frees } = own.get();
        let allocated = allocated.wrapping_add(size as u64);
        own.set(Counts { allocs: allocs + u64::from(size > 0), allocated, frees: frees + u64::from(frees_one) });
    });
}

const UNSEEN: &str = "the global allocator is not seen; wrap it in sonde::Alloc";

/// Ends the library's count even if the work panics.
struct Counting<'a>(Library, &'a mut Counts);

impl Drop for Counting<'_> {
    fn drop(&mut self) {
        // SAFETY: counts_begin filled these counts in, on this thread.
        unsafe { self.0.counts_end(self.1) };
    }
}

fn count<R>(library: Option<Library>, work: impl FnOnce() -> R) -> Result<(R, Counts)> {
    let mut counts = OWN.with(Cell::get);
    if let Some(library) = library {
        // SAFETY: Counts has the layout of struct sonde_counts.
        check(unsafe { library.counts_begin(&mut counts) }, "count allocations", &[(ENODATA, UNSEEN)])?;
        let counting = Counting(library, &mut counts);
        let result = work();
        drop(counting);
        return Ok((result, counts));
    }
    let result = work();
    let now = OWN.with(Cell::get);
    let allocated = now.allocated.wrapping_sub(counts.allocated);
    Ok((result, Counts { allocs: now.allocs - counts.allocs, allocated, frees: now.frees - counts.frees }))
}

fn allocate_one() {
    let layout = Layout::new::<u8>();
    // SAFETY: the block is freed with its layout. The volatile write keeps the optimizer from removing it.
    unsafe {
        let block = alloc::alloc(layout);
        if !block.is_null() {
            block.write_volatile(0);
            alloc::dealloc(block, layout);
        }
    }
}

/// Makes sure that an allocation is really counted, since a zero for an unseen allocator would pass any test.
fn prepare() -> Result<Option<Library>> {
    static IS_SEEN: AtomicBool = AtomicBool::new(false);
    if IS_SEEN.load(Ordering::Acquire) {
        return Ok(library::present());
    }
    let library = library::require();
    allocator::take_slow_path();
    allocate_one();
    if count(library::present(), allocate_one)?.1.allocs == 0 {
        return Err(match library {
            Ok(_) => Error::new(ENODATA, format!("cannot count allocations: {UNSEEN}")),
            Err(error) => Error::unavailable(format!("{error}, or make sonde::Alloc the global allocator")),
        });
    }
    IS_SEEN.store(true, Ordering::Release);
    Ok(library.ok())
}

/// Like [`count_allocations`], but returns an error instead of panicking. The work has then not run.
pub fn try_count_allocations<R>(work: impl FnOnce() -> R) -> Result<(R, Counts)> {
    count(prepare()?, work)
}

/// Runs `work`, and counts what the calling thread allocates and frees meanwhile. Other threads are left out, so it is
/// exact among the parallel tests of `cargo test`. Calls may nest.
///
/// With [`Alloc`](crate::Alloc) as the global allocator it works where Sonde is not installed, but then misses what C
/// code allocates.
///
/// # Panics
///
/// If the allocations cannot be seen.
#[track_caller]
pub fn count_allocations<R>(work: impl FnOnce() -> R) -> (R, Counts) {
    match try_count_allocations(work) {
        Ok(outcome) => outcome,
        Err(error) => panic!("{error}"),
    }
}
